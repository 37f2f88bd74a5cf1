#include "runtime/compile_cache.h"

#include <xxhash.h>

#include <cstring>
#include <filesystem>
#include <map>

#include "base/errors.h"
#include "base/log.h"
#include "io/file.h"
#include "io/hashed_name.h"

namespace sculler {
namespace {

// An entry is the checksum of the program, then the program. Its key includes this version of that layout.
constexpr int kEntryVersion = 1;

uint64_t checksum(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace

CompileCache::CompileCache(std::string folder, uintmax_t capacity)
    : folder_(std::move(folder)), capacity_(capacity) {}

std::string CompileCache::key(const std::vector<std::string>& ingredients) {
  std::string all = std::to_string(kEntryVersion);
  for (const std::string& ingredient : ingredients)
    all += fmt::format(" {} {}", ingredient.size(), ingredient);
  return hashed_name(all);
}

std::optional<Array> CompileCache::find(const std::string& key) const {
  const std::string path = folder_ + "/" + key;
  try {
    const Array entry = read_file(path);
    uint64_t expected = 0;
    Array program = entry.rows(sizeof(expected), entry.size() - sizeof(expected));
    std::memcpy(&expected, entry.bytes().data(), sizeof(expected));
    if (checksum(program.bytes()) != expected) return std::nullopt;
    std::error_code read_only;
    std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), read_only);
    return program;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void CompileCache::store(const std::string& key, std::span<const std::byte> program) const {
  try {
    std::filesystem::create_directories(folder_);
    std::filesystem::permissions(folder_, std::filesystem::perms::owner_all);
    const uint64_t sum = checksum(program);
    write_file(folder_ + "/" + key, {std::as_bytes(std::span(&sum, 1)), program});
    evict();
  } catch (const std::exception& error) {
    logging::warn("the compiled program was not cached, so the next run compiles again: {}", error.what());
  }
}

void CompileCache::evict() const {
  std::multimap<std::filesystem::file_time_type, std::filesystem::path, std::greater<>> newest_first;
  std::error_code gone;  // Another process may be evicting too.
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    newest_first.emplace(entry.last_write_time(gone), entry.path());
  }
  uintmax_t total = 0;
  for (const auto& [time, path] : newest_first) {
    const uintmax_t size = std::filesystem::file_size(path, gone);
    if (!gone) total += size;
    if (total > capacity_) std::filesystem::remove(path, gone);
  }
}

}  // namespace sculler
