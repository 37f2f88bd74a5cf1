#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "io/bytes.h"

namespace sculler {

/// Files in one folder up to a total size, of which the least recently used goes first. Safe from any thread.
/// Processes may share the folder: each takes over what it finds there, and keeps to the size by its own
/// count.
class DiskCache {
 public:
  /// With no `capacity`: half of what the cache and the free space take together.
  DiskCache(std::string folder, std::optional<int64_t> capacity);

  bool contains(const std::string& key);

  /// Part of an entry. Nothing when it is not there, or not whole.
  std::optional<Array> read(const std::string& key, int64_t offset, int64_t count);

  /// Of what the disk does not take, the latest stays in memory, so that the many reads of one entry do not
  /// each fetch it.
  void put(const std::string& key, const Array& contents);

 private:
  struct Entry {
    std::string key;
    int64_t size;
  };

  /// False when it is too large, or the disk fails, of which this warns once.
  bool write(const std::string& key, Bytes contents);

  // These are called with the mutex held.
  void note(const std::string& key, int64_t size);
  void drop(const std::string& key);
  void make_room(int64_t size);

  std::string folder_;
  int64_t capacity_ = 0;
  std::mutex mutex_;
  std::list<Entry> oldest_first_;
  std::unordered_map<std::string, std::list<Entry>::iterator> entries_;
  int64_t used_ = 0;
  std::once_flag warned_;

  std::unordered_map<std::string, Array> in_memory_;
  std::list<std::string> oldest_in_memory_;
  int64_t memory_used_ = 0;
};

}  // namespace sculler
