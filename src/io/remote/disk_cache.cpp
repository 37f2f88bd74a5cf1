#include "io/remote/disk_cache.h"

#include <filesystem>
#include <map>

#include "base/log.h"
#include "io/file.h"

namespace sculler {

DiskCache::DiskCache(std::string folder, std::optional<int64_t> capacity) : folder_(std::move(folder)) {
  namespace fs = std::filesystem;
  std::error_code error;
  std::multimap<fs::file_time_type, Entry> found;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_, error)) {
    const auto size = static_cast<int64_t>(file.file_size(error));
    if (!error) found.emplace(file.last_write_time(error), Entry{file.path().filename(), size});
  }
  for (const auto& [time, entry] : found) note(entry.key, entry.size);

  const fs::space_info space = fs::space(folder_, error);
  // Where there is no folder, the first write says why.
  capacity_ = capacity.value_or(error ? 1 << 30 : (static_cast<int64_t>(space.available) + used_) / 2);
  make_room(0);
}

void DiskCache::note(const std::string& key, int64_t size) {
  if (entries_.contains(key)) return;
  entries_[key] = oldest_first_.insert(oldest_first_.end(), {key, size});
  used_ += size;
}

void DiskCache::drop(const std::string& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return;
  std::error_code ignored;
  std::filesystem::remove(folder_ + "/" + key, ignored);
  const auto entry = found->second;
  used_ -= entry->size;
  entries_.erase(found);
  oldest_first_.erase(entry);
}

void DiskCache::make_room(int64_t size) {
  while (!oldest_first_.empty() && used_ + size > capacity_) drop(oldest_first_.front().key);
}

bool DiskCache::contains(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return entries_.contains(key) || in_memory_.contains(key);
}

std::optional<Array> DiskCache::read(const std::string& key, int64_t offset, int64_t count) {
  std::unique_lock lock(mutex_);
  if (const auto kept = in_memory_.find(key); kept != in_memory_.end())
    return array_of(std::string(text_of(kept->second.bytes().subspan(offset, count))));
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  oldest_first_.splice(oldest_first_.end(), oldest_first_, found->second);
  lock.unlock();

  std::optional<Array> part;
  try {
    part = read_file_part(folder_ + "/" + key, offset, count);
  } catch (const Error&) {
    part.reset();  // Another thread or process has dropped it.
  }
  if (part && part->size() == count) return part;
  lock.lock();
  drop(key);
  return std::nullopt;
}

void DiskCache::put(const std::string& key, const Array& contents) {
  static constexpr int64_t kMemoryBytes = 128 << 20;
  if (write(key, contents.bytes())) return;
  const std::lock_guard lock(mutex_);
  if (!in_memory_.emplace(key, contents).second) return;
  oldest_in_memory_.push_back(key);
  memory_used_ += contents.size();
  for (; memory_used_ > kMemoryBytes; oldest_in_memory_.pop_front())
    memory_used_ -= in_memory_.extract(oldest_in_memory_.front()).mapped().size();
}

bool DiskCache::write(const std::string& key, Bytes contents) {
  if (std::ssize(contents) > capacity_) return false;
  try {
    NewFile file(folder_ + "/" + key, NewFile::Readers::owner);
    file.append(contents);
    const std::lock_guard lock(mutex_);
    make_room(std::ssize(contents));
    file.commit_lazily();
    note(key, std::ssize(contents));
    return true;
  } catch (const Error& error) {
    std::call_once(warned_, [&] {
      logging::warn("data will be fetched or unpacked again and again, because its cache is failing: {}",
                    error.what());
    });
    return false;
  }
}

}  // namespace sculler
