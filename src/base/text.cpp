#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <utility>

#include "base/errors.h"

#include "base/errors.h"

namespace sculler {
namespace {

size_t edit_distance(Name a, Name b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string did_you_mean(Name name, const std::vector<std::string>& known) {
  size_t best = std::max<size_t>(2, name.size() / 3);
  std::vector<Name> nearest;
  for (const std::string& candidate : known) {
    const size_t distance = candidate.starts_with(name) ? 1 : edit_distance(name, candidate);
    if (distance < best) nearest.clear();
    best = std::min(best, distance);
    if (distance == best && nearest.size() < 3) nearest.push_back(candidate);
  }
  return nearest.empty() ? "" : fmt::format("; did you mean {}?", fmt::join(nearest, " or "));
}

std::string abridged(const std::vector<std::string>& names, size_t shown) {
  if (names.size() <= shown) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.begin(), names.begin() + shown, ", "),
                     names.size() - shown);
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit ? 1 : 0, kUnits[unit]);
}

void detail::throw_missing_name(Name name, const std::vector<std::string>& known) {
  const std::string hint = did_you_mean(name, known);
  if (!hint.empty() || known.empty()) refuse("nothing is named '{}'{}", name, hint);
  refuse("nothing is named '{}'; there are {}", name, abridged(known, 6));
}

double with_digits(int digits, double value) { return std::stod(fmt::format("{:.{}g}", value, digits)); }

std::vector<std::string_view> pieces_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, begin), text.size());
    if (end > begin) pieces.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return pieces;
}

std::optional<int64_t> integer_in(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) || std::string_view("-_./:,@%+=").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

int64_t parse_size(const std::string& text, std::string_view option) {
  std::string lower = text;
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  char* end = nullptr;
  double bytes = std::strtod(lower.c_str(), &end);
  const std::vector<std::string_view> units = pieces_of(end, " ");
  const std::string_view unit = units.size() == 1 ? units[0] : "";
  if (end != lower.c_str() && bytes == 0) return 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    bytes *= 1024;
    const bool named = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
    if (named && bytes > 0 && bytes < 0x1p62) return static_cast<int64_t>(bytes);
  }
  refuse("{} takes a size with its unit, such as 512M or 8G, and not '{}'", option, text);
}

}  // namespace sculler
