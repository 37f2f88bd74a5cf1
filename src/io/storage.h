#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/blob.h"
#include "io/bytes.h"

namespace sculler {

class DiskCache;
class RemoteReader;

/// The files under a folder.
struct FileTree {
  std::string location{};
  std::vector<std::string> paths{};  ///< From that folder, with slashes, in no particular order.

  /// The file at a place in `paths`: whole, or opened to read parts of it.
  std::function<Array(size_t)> read{};
  std::function<Blob(size_t)> open{};

  /// Says that a file will be read soon. Only remote trees have it.
  std::function<void(size_t)> prefetch{};

  bool is_folder = true;  ///< False for one file, or those that a pattern names.

  /// What is known of a file without reading it: its size (0 if it has gone), and a checksum of its contents
  /// from a server's listing (0 where there is none). Each may be empty.
  std::function<int64_t(size_t)> byte_count{};
  std::function<uint64_t(size_t)> checksum{};

  /// Some of a file's bytes, or fewer where it ends first. Only local trees have it.
  std::function<Array(size_t, int64_t offset, int64_t count)> read_part{};

  /// Where what is unpacked from the files may be kept. The tree of an archive has none.
  std::function<DiskCache&()> cache{};
};

/// Whether a path passes through something that tools leave behind: a hidden entry, or `__MACOSX`.
bool is_clutter(std::string_view path);

bool is_remote(std::string_view location);

/// Whether it is a remote location that can be listed and written to.
bool is_bucket(std::string_view location);

/// Remote data up to this size may be read before training: the first epoch then finds it in the disk cache.
inline constexpr int64_t kSmallRemoteBytes = 256 << 20;

/// A location as messages show it.
std::string shown_location(const std::string& location);

/// Files by their location: a path, gs://BUCKET/PATH, s3://BUCKET/PATH, hf://datasets/OWNER/NAME/PATH, or a
/// web address.
class Storage {
 public:
  /// Remote files are read through a cache of this size on the local disk. None: half of the room there.
  explicit Storage(std::optional<int64_t> disk_cache_bytes = {});

  /// Lists a folder and those below it, through links, without clutter. A file is listed as itself, and a
  /// pattern such as `train-{000..127}.tar` or `train-*.tar` as the files that it names.
  FileTree list(const std::string& location) const;

  Blob open(const std::string& location) const;

  /// A whole file as it is now, past the cache. Nothing when it is absent.
  std::optional<Array> fetch(const std::string& location) const;

  /// Whether there is nothing at a location, or a folder with nothing but clutter.
  bool is_vacant(const std::string& location) const;

  /// Replaces a file all at once, on a disk or in a bucket.
  void store(const std::string& location, const std::vector<Bytes>& parts) const;

  /// Refuses a file's location that `store` could not write. It leaves nothing behind, and replaces nothing.
  void expect_writable(const std::string& location) const;

  /// As `store`, with the contents of another file there, which are shared where they can be and never sent
  /// again.
  void duplicate(const std::string& from, const std::string& to) const;

  /// A file that is absent is no failure.
  void remove(const std::string& location) const;

  bool has_file(const std::string& location) const;

  /// The files directly in a folder, which may be absent.
  std::vector<std::string> names_in(const std::string& folder) const;

 private:
  std::optional<FileTree> list_remote(const std::string& location) const;
  FileTree list_pattern(const std::string& pattern) const;

  std::shared_ptr<RemoteReader> remote_;
};

}  // namespace sculler
