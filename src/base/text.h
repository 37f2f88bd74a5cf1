#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sculler/base/dict.h"

namespace sculler {

/// "; did you mean a or b?" for the names of `known` that are close to `name`, or nothing.
std::string did_you_mean(Name name, const std::vector<std::string>& known);

/// "a, b, c and 7 more".
std::string abridged(const std::vector<std::string>& names, size_t shown = 3);

/// The bytes in a size such as "512M", which is the value of an `option`.
int64_t parse_size(const std::string& text, std::string_view option);

/// "1.5 GiB".
std::string format_bytes(double bytes);

/// The nearest number that is written with so many significant digits.
double with_digits(int digits, double value);

/// The pieces of `text` between the letters of `separators`, empty ones left out.
std::vector<std::string_view> pieces_of(std::string_view text, std::string_view separators);

/// A word as any POSIX shell reads it back unchanged.
std::string shell_word(const std::string& word);

/// The whole number that all of `text` spells.
std::optional<int64_t> integer_in(std::string_view text);

}  // namespace sculler
