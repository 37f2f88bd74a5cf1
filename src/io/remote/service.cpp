#include "io/remote/service.h"

#include <re2/re2.h>

#include <cstdlib>

#include "base/errors.h"
#include "base/secrets.h"
#include "io/bytes.h"

namespace sculler {
namespace {

[[noreturn]] void refuse_to_write(const std::string& location) {
  refuse("cannot write to {}; choose a folder, or a bucket at gs:// or s3://", shown_location(location));
}

}  // namespace

BucketPath::BucketPath(const std::string& location) {
  static const RE2 parts(R"((?s)\w+://([\w.-]+)(?:/(.*))?)", RE2::Latin1);
  if (!RE2::FullMatch(location, parts, &bucket, &object))
    refuse("{} names no bucket; write {}BUCKET/PATH", without_secrets(location),
           location.substr(0, location.find("//") + 2));
}

HttpRequest RemoteService::request(const RemoteFile& file) const { return {.url = file.location}; }

std::optional<RemoteFile> RemoteService::find(const std::string& location) const {
  static constexpr int kPartial = 206;
  static constexpr int kEmptyFile = 416;
  // A GET of one byte, because a signed address does not allow HEAD.
  HttpRequest probe = request({location});
  probe.headers.emplace_back("Range: bytes=0-0");
  probe.max_body_bytes = 1;
  const HttpResponse response = send_request(probe);
  if (response.status == 404) return std::nullopt;
  if (response.status == kEmptyFile) return RemoteFile{location};
  expect_success(response, location);

  RemoteFile file{
      .location = location, .version = version_in(response), .is_redirected = !response.redirect.empty()};
  const std::string range = response.header("content-range");
  file.size = std::strtoll(range.c_str() + range.rfind('/') + 1, nullptr, 10);
  file.has_ranges = response.status == kPartial && file.size > 0;
  return file;
}

std::vector<RemoteFile> RemoteService::list(const std::string& folder) const {
  refuse(
      "{} is not a file, and a web server's folder cannot be listed; name a file, shards by a pattern such "
      "as train-{{000..127}}.tar, or a pack's folder",
      shown_location(folder));
}

void RemoteService::upload(const std::string& location, std::string_view /*contents*/) const {
  refuse_to_write(location);
}

void RemoteService::upload_over(const std::string& location, std::string_view /*contents*/,
                                const std::string& /*version*/) const {
  refuse_to_write(location);
}

void RemoteService::expect_writable(const std::string& location) const { refuse_to_write(location); }

void RemoteService::copy(const std::string& /*from*/, const std::string& to) const { refuse_to_write(to); }

void RemoteService::remove(const std::string& location, const std::string& /*version*/) const {
  refuse_to_write(location);
}

std::string RemoteService::version_in(const HttpResponse& response) const {
  return response.header("etag") + response.header("last-modified");
}

std::string RemoteService::access_advice() const { return "check the address, and that it has not expired"; }

void RemoteService::expect_success(const HttpResponse& response, const std::string& location) const {
  if (response.ok()) return;
  if (response.status == 403 || response.refuses_credentials()) {
    refuse("access to {} is denied ({}); {}", shown_location(location), response.outcome(), access_advice());
  }
  refuse("{}: the server answers {}; check the name", shown_location(location), response.outcome());
}

const RemoteService& service_for(const std::string& location) {
  static const RemoteService web;
  if (had_secrets(location)) {
    refuse("{} was saved without its credentials; pass the whole address again", without_secrets(location));
  }
  if (location.starts_with("gs://")) return google_storage();
  if (location.starts_with("s3://")) return s3();
  if (location.starts_with("hf://datasets/")) return hub_datasets();
  if (is_web_address(location)) return web;
  refuse(
      "cannot reach {}; a location is a path, gs://BUCKET/PATH, s3://BUCKET/PATH, hf://datasets/OWNER/NAME "
      "or https://...",
      without_secrets(location));
}

std::optional<Array> fetch_remote_file(const std::string& location) {
  const RemoteService& service = service_for(location);
  HttpResponse response = send_request(service.request({location}));
  if (response.status == 404) return std::nullopt;
  service.expect_success(response, location);
  return array_of(std::move(response.body));
}

std::string shown_location(const std::string& location) {
  return is_web_address(location) ? shown_url(location) : location;
}

}  // namespace sculler
