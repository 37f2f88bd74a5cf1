// Cloud Storage takes a small object in one request beside its description, and a large one in parts, through
// a session that outlasts a broken connection. The description holds the checksum, and no object appears
// unless its bytes have that.

#include <isa-l/crc.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "base/errors.h"
#include "base/text.h"
#include "io/base64.h"
#include "io/remote/google_storage.h"
#include "io/remote/retries.h"
#include "io/remote/service.h"

namespace sculler {
namespace {

constexpr size_t kUploadPartBytes = 16 << 20;  // A multiple of 256 KiB, as Google requires.
constexpr int kUploadTries = 3;
constexpr int kUploadIncomplete = 308;

std::string description_of(std::string_view contents) {
  uint32_t crc = ~0U;
  for (size_t done = 0; done < contents.size(); done += kUploadPartBytes) {
    const std::string_view part = contents.substr(done, kUploadPartBytes);
    crc = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(part.data())),
                      static_cast<int>(part.size()), crc);
  }
  std::string high_first;
  for (const int shift : {24, 16, 8, 0}) high_first += static_cast<char>(~crc >> shift);
  return nlohmann::json{{"crc32c", base64(high_first)}}.dump();
}

HttpResponse upload_at_once(HttpRequest request, std::string_view description, std::string_view contents) {
  std::random_device random;
  const std::string boundary =
      fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  const std::string body = fmt::format(
      "--{0}\r\nContent-Type: application/json\r\n\r\n{1}\r\n"
      "--{0}\r\nContent-Type: application/octet-stream\r\n\r\n{2}\r\n--{0}--",
      boundary, description, contents);
  request.headers.push_back("Content-Type: multipart/related; boundary=" + boundary);
  request.body = body;
  return send_request(request);
}

/// From "Range: bytes=0-LAST", which is absent while the server has nothing.
size_t bytes_kept(const HttpResponse& response) {
  const std::string range = response.header("range");
  return std::max<int64_t>(integer_in(range.substr(range.find('-') + 1)).value_or(-1), -1) + 1;
}

HttpResponse upload_in_parts(HttpRequest opening, std::string_view description, std::string_view contents) {
  opening.headers.emplace_back("Content-Type: application/json");
  opening.headers.push_back(fmt::format("X-Upload-Content-Length: {}", contents.size()));
  opening.body = description;
  HttpResponse session = send_request(opening);
  if (!session.ok()) return session;

  Retries retries;
  size_t kept = 0;
  // A request with no bytes asks how many have arrived, which nobody knows after a fault.
  bool must_ask = false;
  while (true) {
    const std::string_view part = must_ask ? "" : contents.substr(kept, kUploadPartBytes);
    const std::string range = part.empty() ? "*" : fmt::format("{}-{}", kept, kept + part.size() - 1);
    // The session's address is a credential in itself, and needs no token.
    std::optional<HttpResponse> response =
        retries.attempt({.url = session.header("location"),
                         .method = "PUT",
                         .headers = {fmt::format("Content-Range: bytes {}/{}", range, contents.size()),
                                     "Content-Type: application/octet-stream"},
                         .body = part,
                         .follow_redirects = false});
    const bool has_asked = std::exchange(must_ask, !response);
    if (!response) continue;
    if (response->status != kUploadIncomplete) return *std::move(response);
    const size_t before = std::exchange(kept, std::min(bytes_kept(*response), contents.size()));
    if (kept > before) retries.note_progress();
    if (kept < before || (kept == before && !has_asked)) return *std::move(response);
  }
}

}  // namespace

bool upload_object(const std::string& location, std::string_view contents, const std::string& generation) {
  const BucketPath where(location);
  const bool is_large = contents.size() > kUploadPartBytes;
  HttpRequest request = google_request(
      where, "upload/storage",
      fmt::format("/o?uploadType={}&name={}{}{}", is_large ? "resumable" : "multipart",
                  url_escaped(where.object), generation.empty() ? "" : "&ifGenerationMatch=", generation));
  request.method = "POST";
  const std::string description = description_of(contents);
  for (int tries = 1;; ++tries) {
    const HttpResponse response =
        (is_large ? upload_in_parts : upload_at_once)(request, description, contents);
    const int status = response.status;
    if (status == 412 && !generation.empty()) return false;
    // A wrong checksum, and a session that is lost or stuck, call for a new beginning.
    const bool is_spoilt = status == 400 || status == 410 || status == kUploadIncomplete;
    if ((is_spoilt || (is_large && status == 404)) && tries < kUploadTries) continue;
    if (is_spoilt) {
      fail(
          "cannot write {}: the server rejects the upload or its checksum (HTTP {}); check the name and any "
          "proxy",
          location, status);
    }
    google_storage().expect_success(response, location);
    return true;
  }
}

}  // namespace sculler
