#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <set>
#include <thread>

#include "io/blob.h"
#include "io/remote/disk_cache.h"
#include "io/remote/redirects.h"
#include "io/remote/service.h"

namespace sculler {

/// Reads remote files in chunks, through the disk cache, and fetches ahead on threads of its own. It touches
/// no disk and starts no thread before it is used.
class RemoteReader : public std::enable_shared_from_this<RemoteReader> {
 public:
  explicit RemoteReader(std::optional<int64_t> cache_bytes) : cache_bytes_(cache_bytes) {}
  RemoteReader(const RemoteReader&) = delete;
  RemoteReader& operator=(const RemoteReader&) = delete;
  ~RemoteReader();

  DiskCache& cache();
  Blob open(const RemoteFile& file);
  void prefetch(const RemoteFile& file, int64_t offset, int64_t count);

 private:
  struct Chunk {
    RemoteFile file;
    int64_t offset;
    int64_t size;
    std::string key;
  };

  std::vector<Chunk> chunks_of(const RemoteFile& file, int64_t offset, int64_t count) const;
  Array read(const RemoteFile& file, int64_t offset, int64_t count);
  Array read_chunk(const Chunk& chunk, int64_t offset, int64_t count);

  /// Downloads a chunk into the cache. Nothing if it is there, or another thread was fetching it and is done.
  std::optional<Array> fetch(const Chunk& chunk, bool retry);

  void fetch_ahead(const std::stop_token& stop);

  std::optional<int64_t> cache_bytes_;
  std::once_flag cache_opened_;
  std::optional<DiskCache> cache_;
  Redirects redirects_;

  std::mutex mutex_;
  std::set<std::string> under_way_;
  std::condition_variable fetch_ended_;
  std::deque<Chunk> wanted_;
  std::set<std::string> wanted_keys_;
  std::condition_variable_any chunk_wanted_;

  std::vector<std::jthread> threads_;  // Last, so that they stop before anything else is destroyed.
};

}  // namespace sculler
