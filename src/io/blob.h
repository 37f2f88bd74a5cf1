#pragma once

#include <functional>
#include <string>

#include "sculler/base/array.h"

namespace sculler {

/// A file whose parts can be read in any order, from any thread.
struct Blob {
  std::string name{};  ///< Where the file is.
  int64_t size = 0;

  /// Gives u8 [count], for a range that lies inside the file.
  std::function<Array(int64_t offset, int64_t count)> fetch{};

  /// Says that a range will be read soon. Only remote files have it.
  std::function<void(int64_t offset, int64_t count)> prefetch{};

  /// Differs between files, and changes when the file does. Empty when nothing tells.
  std::string identity{};

  /// As `fetch`, where that would download more than the range, or keep it mapped.
  std::function<Array(int64_t offset, int64_t count)> fetch_alone{};

  /// Read-only u8 [count]. Refuses a range that passes the end, as a file that was cut short.
  Array read(int64_t offset, int64_t count) const;
  Array read_alone(int64_t offset, int64_t count) const;
  Array read_all() const { return read(0, size); }

  bool starts_with(std::string_view magic) const;

  /// A range of this file, as a file.
  Blob part(const std::string& part_name, int64_t offset, int64_t count) const;
};

/// The same file, for a reader that goes through it from its beginning. A remote one is fetched ahead.
Blob read_in_order(Blob file);

/// A file that is in memory, or mapped into it, as u8 [size].
Blob blob_of(std::string name, Array contents);

}  // namespace sculler
