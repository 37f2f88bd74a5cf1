#include "io/remote/reader.h"

#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "io/file.h"
#include "io/hashed_name.h"

namespace sculler {
namespace {

/// Large enough that a request's latency is small beside its transfer.
constexpr int64_t kChunkBytes = 2 << 20;

constexpr size_t kFetchThreads = 16;
constexpr size_t kMaxWantedChunks = 65536;

/// Stands in for the version of a file that has none, so that nothing cached outlasts this process's trust.
const std::string& process_mark() {
  static const std::string mark = fmt::format("{:x}{:x}", std::random_device()(), std::random_device()());
  return mark;
}

/// A location without its signature, which may be renewed. The rest of a query may say which file is meant,
/// or be a secret of an unknown kind, so it counts by its hash.
std::string lasting_name(const std::string& location) {
  if (!is_web_address(location)) return location;
  const std::string_view asked = std::string_view(location).substr(0, location.find('#'));
  std::string choice;
  for (const std::string_view parameter :
       pieces_of(asked.substr(std::min(asked.find('?'), asked.size())), "?&")) {
    if (!is_signing_parameter(parameter)) choice.append(parameter).append("&");
  }
  return shown_url(location) +
         (choice.empty() ? "" : fmt::format(" {:016x}", XXH3_64bits(choice.data(), choice.size())));
}

std::string identity_of(const RemoteFile& file) {
  // With no version to tell two files apart, even a token may be what does.
  const XXH64_hash_t whole = XXH3_64bits(file.location.data(), file.location.size());
  return fmt::format("{} {} {}", lasting_name(file.location), file.size,
                     file.version.empty() ? fmt::format("{} {:x}", process_mark(), whole) : file.version);
}

/// Every error is of the kind `failure`: a server that stops serving must not pass for a run of bad pictures.
Array fetch_range(const RemoteFile& file, int64_t offset, int64_t count, bool retry, Redirects& redirects) {
  const RemoteService& service = service_for(file.location);
  HttpResponse response;
  try {
    HttpRequest request = service.request(file);
    request.headers.push_back(fmt::format("Range: bytes={}-{}", offset, offset + count - 1));
    request.retry = retry;
    request.max_body_bytes = count;
    response = file.is_redirected && count < file.size ? redirects.send(request) : send_request(request);
    if (response.status != 412) service.expect_success(response, file.location);
  } catch (const Error& error) {
    fail("{}", error.what());
  }
  const bool is_range = response.header("content-range") ==
                        fmt::format("bytes {}-{}/{}", offset, offset + count - 1, file.size);
  const bool is_whole = response.status == 200 && count == file.size;
  const std::string version = response.header("etag") + response.header("last-modified");
  const bool changed = is_web_address(file.location) && version != file.version;
  if ((!is_range && !is_whole) || std::ssize(response.body) != count || changed) {
    fail("{} has changed since it was opened, or is stored compressed; start again once it is settled",
         shown_location(file.location));
  }
  return array_of(std::move(response.body));
}

/// For a server that has no ranges.
Blob download_whole(const RemoteFile& file) {
  const std::string path =
      fmt::format("{}/whole-{:x}", private_cache_folder("downloads"), std::random_device()());
  download(service_for(file.location).request(file), path);
  Blob blob = blob_of(shown_location(file.location), map_file(path));
  std::filesystem::remove(path);
  return blob;
}

}  // namespace

RemoteReader::~RemoteReader() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

Blob RemoteReader::open(const RemoteFile& file) {
  if (!file.has_ranges) return download_whole(file);
  const std::shared_ptr<RemoteReader> self = shared_from_this();
  return {.name = shown_location(file.location),
          .size = file.size,
          .fetch = [self, file](int64_t offset, int64_t count) { return self->read(file, offset, count); },
          .prefetch = [self, file](int64_t offset, int64_t count) { self->prefetch(file, offset, count); },
          .identity = file.version.empty() ? "" : identity_of(file),
          .fetch_alone =
              [self, file](int64_t offset, int64_t count) {
                const std::string key =
                    fmt::format("{}-{}-{}", hashed_name(identity_of(file)), offset, count);
                return self->read_chunk({file, offset, count, key}, 0, count);
              }};
}

DiskCache& RemoteReader::cache() {
  std::call_once(cache_opened_, [&] {
    cache_.emplace(private_cache_folder("remote"), cache_bytes_);
    private_cache_folder("shards");  // Their indexes hold the names and labels of the same data.
  });
  return *cache_;
}

std::vector<RemoteReader::Chunk> RemoteReader::chunks_of(const RemoteFile& file, int64_t offset,
                                                         int64_t count) const {
  const std::string key = hashed_name(identity_of(file));
  std::vector<Chunk> chunks;
  for (int64_t begin = offset / kChunkBytes * kChunkBytes; count > 0 && begin < offset + count;
       begin += kChunkBytes) {
    chunks.push_back(
        {file, begin, std::min(kChunkBytes, file.size - begin), fmt::format("{}-{}", key, begin)});
  }
  return chunks;
}

Array RemoteReader::read(const RemoteFile& file, int64_t offset, int64_t count) {
  const std::vector<Chunk> chunks = chunks_of(file, offset, count);
  if (chunks.size() == 1) return read_chunk(chunks[0], offset - chunks[0].offset, count);
  prefetch(file, offset, count);
  std::string contents;
  contents.reserve(count);
  for (const Chunk& chunk : chunks) {
    const int64_t begin = std::max(offset, chunk.offset);
    const int64_t end = std::min(offset + count, chunk.offset + chunk.size);
    contents += text_of(read_chunk(chunk, begin - chunk.offset, end - begin).bytes());
  }
  return array_of(std::move(contents));
}

Array RemoteReader::read_chunk(const Chunk& chunk, int64_t offset, int64_t count) {
  while (true) {
    if (std::optional<Array> cached = cache().read(chunk.key, offset, count)) return *cached;
    // A copy, so that a picture that is kept does not keep its whole chunk.
    if (const std::optional<Array> whole = fetch(chunk, true)) {
      return array_of(std::string(text_of(whole->bytes().subspan(offset, count))));
    }
  }
}

std::optional<Array> RemoteReader::fetch(const Chunk& chunk, bool retry) {
  {
    std::unique_lock lock(mutex_);
    wanted_keys_.erase(chunk.key);  // If it still waits its turn, that would come too late.
    if (cache().contains(chunk.key)) return std::nullopt;
    if (!under_way_.insert(chunk.key).second) {
      if (retry) fetch_ended_.wait(lock, [&] { return !under_way_.contains(chunk.key); });
      return std::nullopt;
    }
  }
  const std::shared_ptr<void> at_end(nullptr, [&](void*) {
    const std::lock_guard lock(mutex_);
    under_way_.erase(chunk.key);
    fetch_ended_.notify_all();
  });
  Array contents = fetch_range(chunk.file, chunk.offset, chunk.size, retry, redirects_);
  cache().put(chunk.key, contents);
  return contents;
}

void RemoteReader::prefetch(const RemoteFile& file, int64_t offset, int64_t count) {
  if (!file.has_ranges) return;
  for (Chunk& chunk : chunks_of(file, offset, count)) {
    const std::lock_guard lock(mutex_);
    if (wanted_.size() >= kMaxWantedChunks || under_way_.contains(chunk.key) || cache().contains(chunk.key))
      continue;
    if (!wanted_keys_.insert(chunk.key).second) continue;
    wanted_.push_back(std::move(chunk));
    if (threads_.size() < kFetchThreads)
      threads_.emplace_back([this](const std::stop_token& stop) { fetch_ahead(stop); });
    chunk_wanted_.notify_one();
  }
}

void RemoteReader::fetch_ahead(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (chunk_wanted_.wait(lock, stop, [&] { return !wanted_.empty(); }) && !stop.stop_requested()) {
    const Chunk chunk = std::move(wanted_.front());
    wanted_.pop_front();
    const bool still_wanted = wanted_keys_.erase(chunk.key) > 0;
    lock.unlock();
    try {
      if (still_wanted) fetch(chunk, false);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // Whoever reads the chunk tries again, and reports.
    }
    lock.lock();
  }
}

}  // namespace sculler
