#pragma once

#include <fmt/core.h>
#include <xxhash.h>

#include <string>

namespace sculler {

/// A hash of any text, which can name a file.
inline std::string hashed_name(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace sculler
