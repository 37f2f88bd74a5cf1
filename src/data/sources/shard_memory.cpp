// Scanning ImageNet's shards takes minutes, and from a bucket all of their bytes, so what it finds is kept.

#include <xxhash.h>

#include <filesystem>
#include <mutex>

#include "base/errors.h"
#include "base/log.h"
#include "data/sources/shards.h"
#include "io/file.h"
#include "io/gzip.h"
#include "io/hashed_name.h"

namespace sculler {
namespace {

constexpr int64_t kWorthRemembering = 16 << 20;

/// A scanner that comes to find other records, or this file another layout, needs another number here.
constexpr int kScanVersion = 2;

void append_text(std::string& out, const std::string& text) {
  append_number<uint32_t>(out, text.size());
  out += text;
}

std::string take_text(FieldReader& in) { return std::string(text_of(in.take(in.number<uint32_t>()))); }

void save_records(const std::string& path, const std::vector<ShardRecord>& records) {
  std::string bytes;
  for (const ShardRecord& record : records) {
    append_number(bytes, record.offset);
    append_number(bytes, record.size);
    append_number<uint8_t>(bytes, record.number.has_value());
    append_number(bytes, record.number.value_or(0));
    append_text(bytes, record.name);
    append_text(bytes, record.class_name);
    append_number(bytes, record.checksum);
  }
  append_number(bytes, XXH3_64bits(bytes.data(), bytes.size()));
  try {
    NewFile file(path, NewFile::Readers::owner);
    file.append(bytes_of(bytes));
    file.commit();
  } catch (const Error& error) {
    static std::once_flag warned;
    std::call_once(warned,
                   [&] { logging::warn("the shards will have to be indexed again: {}", error.what()); });
  }
}

/// Nothing when the file is absent or damaged.
std::optional<std::vector<ShardRecord>> load_records(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return std::nullopt;
  const Array file = read_file(path);
  if (file.size() < 8) return std::nullopt;
  const Bytes bytes = file.bytes().first(file.size() - 8);
  if (XXH3_64bits(bytes.data(), bytes.size()) != load_number<uint64_t>(file.bytes().last(8)))
    return std::nullopt;

  std::vector<ShardRecord> records;
  for (FieldReader in(bytes); !in.done();) {
    ShardRecord& record = records.emplace_back();
    record.offset = in.number<int64_t>();
    record.size = in.number<int64_t>();
    const bool has_number = in.number<uint8_t>();
    record.number = in.number<int64_t>();
    if (!has_number) record.number.reset();
    record.name = take_text(in);
    record.class_name = take_text(in);
    record.checksum = in.number<uint64_t>();
  }
  return records;
}

}  // namespace

ShardScanner remembering(const std::function<std::vector<ShardRecord>(const Blob&)>& scan,
                         const std::string& format, const DataOptions& options) {
  std::string settings =
      fmt::format("{} {} {}\n{}", format, kScanVersion, options.ignores_labels, options.input_key);
  for (const std::string& key : options.target_keys) settings += "\n" + key;
  return [scan, settings, folder = private_cache_folder("shards")](Blob& file) {
    const std::string path = folder + "/" + hashed_name(settings + "\n" + file.identity);
    if (auto remembered = load_records(path)) return *std::move(remembered);
    file = gunzip_to_disk(file);  // A scratch file has no identity.
    std::vector<ShardRecord> records = scan(file);
    if (!file.identity.empty() && (file.prefetch || file.size >= kWorthRemembering))
      save_records(path, records);
    return records;
  };
}

}  // namespace sculler
