// s3://BUCKET/PATH, on Amazon's S3 or on a store that speaks its protocol.

#include <fmt/format.h>
#include <openssl/sha.h>
#include <re2/re2.h>

#include <array>
#include <map>
#include <mutex>
#include <numeric>
#include <pugixml.hpp>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "io/remote/aws_auth.h"
#include "io/remote/service.h"

namespace sculler {
namespace {

constexpr int64_t kS3PartBytes = 16 << 20;
constexpr int kPartsAtOnce = 4;
constexpr int kS3UploadTries = 3;
constexpr int64_t kLargestCopyBytes = 5'000'000'000;

struct S3Bucket {
  std::string url;
  std::string region;
};

/// Any region's server names a bucket's own, even to a stranger.
S3Bucket locate_bucket(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, S3Bucket> known;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(name); found != known.end()) return found->second;

  const std::string endpoint = aws_endpoint("S3");
  const auto in_region = [&](const std::string& region) -> S3Bucket {
    if (!endpoint.empty()) return {endpoint + "/" + name, region};
    // Amazon's certificate covers only one more level of names.
    if (name.find_first_of("._") != std::string::npos)
      return {"https://" + aws_host("s3", region) + "/" + name, region};
    return {"https://" + name + "." + aws_host("s3", region), region};
  };
  const S3Bucket guess = in_region(aws_region());
  const std::string region = send_request({.url = guess.url, .method = "HEAD", .follow_redirects = false})
                                 .header("x-amz-bucket-region");
  return known[name] = RE2::FullMatch(region, "[a-z0-9-]+") ? in_region(region) : guess;
}

/// libcurl 7 signs a query as it stands, so that must be escaped and sorted, with "=" after every name.
HttpRequest s3_request(const char* method, const BucketPath& where, const std::string& query = "",
                       std::string_view body = {}) {
  const S3Bucket bucket = locate_bucket(where.bucket);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(body.data()), body.size(), digest.data());
  return {.url = fmt::format("{}/{}{}{}", bucket.url, url_escaped(where.object, "/"),
                             query.empty() ? "" : "?", query),
          .method = method,
          .headers = {fmt::format("x-amz-content-sha256: {:02x}", fmt::join(digest, "")),
                      "Content-Type: application/octet-stream"},
          .aws_region = bucket.region,
          .body = body,
          .follow_redirects = false};
}

pugi::xml_document xml_of(const HttpResponse& response, const char* root, const std::string& location) {
  s3().expect_success(response, location);
  pugi::xml_document answer;
  if (!answer.load_buffer(response.body.data(), response.body.size()) || !answer.child(root))
    fail("{}: the answer is not S3's; check AWS_ENDPOINT_URL and any proxy", location);
  return answer;
}

/// An object that is sent in parts, and appears only when it is completed.
class PartedUpload {
 public:
  explicit PartedUpload(std::string location) : location_(std::move(location)), where_(location_) {
    const char* root = "InitiateMultipartUploadResult";
    const pugi::xml_document answer =
        xml_of(send_request(s3_request("POST", where_, "uploads=")), root, location_);
    query_ = "uploadId=" + url_escaped(answer.child(root).child_value("UploadId"));
  }
  PartedUpload(const PartedUpload&) = delete;
  PartedUpload& operator=(const PartedUpload&) = delete;

  ~PartedUpload() {
    if (is_complete_) return;
    try {
      HttpRequest request = s3_request("DELETE", where_, query_);
      request.retry = false;
      send_request(request);
    } catch (const Error& error) {
      logging::warn("an unfinished upload of {} stays in the bucket: {}", location_, error.what());
    }
  }

  /// False when the server no longer knows the upload, as after an answer to its completion was lost.
  bool send(std::string_view contents) {
    std::vector<HttpResponse> parts(ceil_div(std::ssize(contents), kS3PartBytes));
    parallel_for(std::ssize(parts), kPartsAtOnce, [&](int64_t part) {
      parts[part] = send_request(s3_request("PUT", where_, fmt::format("partNumber={}&{}", part + 1, query_),
                                            contents.substr(part * kS3PartBytes, kS3PartBytes)));
      if (parts[part].status != 404) s3().expect_success(parts[part], location_);
    });
    std::string list = "<CompleteMultipartUpload>";
    for (size_t part = 0; part < parts.size(); ++part) {
      if (!parts[part].ok()) return false;
      list += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", part + 1,
                          parts[part].header("etag"));
    }
    list += "</CompleteMultipartUpload>";
    const HttpResponse response = send_request(s3_request("POST", where_, query_, list));
    if (response.status == 404) return false;
    xml_of(response, "CompleteMultipartUploadResult", location_);
    return is_complete_ = true;
  }

 private:
  std::string location_;
  BucketPath where_;
  std::string query_;
  bool is_complete_ = false;
};

/// Equal files have other tags when they were sent in other parts, or are encrypted with their owner's key.
/// So tags stand for checksums only where the files are too large to compare.
void take_tags_for_checksums(std::vector<RemoteFile>& files) {
  const auto add = [](int64_t sum, const RemoteFile& file) { return sum + file.size; };
  if (std::accumulate(files.begin(), files.end(), int64_t{0}, add) <= kSmallRemoteBytes) return;
  for (RemoteFile& file : files) file.checksum = file.version;
}

class S3 : public RemoteService {
 public:
  HttpRequest request(const RemoteFile& file) const override {
    HttpRequest request = s3_request("GET", BucketPath(file.location));
    // So that a file that is replaced meanwhile cannot be read half old and half new.
    if (!file.version.empty()) request.headers.push_back("If-Match: " + file.version);
    return request;
  }

  std::optional<RemoteFile> find(const std::string& location) const override {
    const std::string object = BucketPath(location).object;
    return object.empty() || object.ends_with('/') ? std::nullopt : RemoteService::find(location);
  }

  std::vector<RemoteFile> list(const std::string& folder) const override {
    BucketPath where(folder);
    const std::string prefix = url_escaped(std::exchange(where.object, ""));
    std::vector<RemoteFile> files;
    for (std::string page;;) {
      const HttpResponse response =
          send_request(s3_request("GET", where, fmt::format("{}list-type=2&prefix={}", page, prefix)));
      const pugi::xml_document answer = xml_of(response, "ListBucketResult", folder);
      const pugi::xml_node listing = answer.child("ListBucketResult");
      for (const pugi::xml_node item : listing.children("Contents")) {
        files.push_back({.location = fmt::format("s3://{}/{}", where.bucket, item.child_value("Key")),
                         .size = item.child("Size").text().as_llong(),
                         .version = item.child_value("ETag")});
      }
      if (!listing.child("IsTruncated").text().as_bool()) break;
      const std::string next =
          "continuation-token=" + url_escaped(listing.child_value("NextContinuationToken")) + "&";
      if (std::exchange(page, next) == next)
        fail("{}: the server's listing does not end; it must support ListObjectsV2", folder);
    }
    take_tags_for_checksums(files);
    return files;
  }

  void upload(const std::string& location, std::string_view contents) const override {
    if (std::ssize(contents) <= kS3PartBytes)
      return expect_success(send_request(s3_request("PUT", BucketPath(location), "", contents)), location);
    for (int tries = 0; tries < kS3UploadTries; ++tries) {
      if (PartedUpload(location).send(contents)) return;
    }
    fail("cannot write {}: the server keeps losing the upload; check the bucket's lifecycle rules", location);
  }

  void upload_over(const std::string& location, std::string_view contents,
                   const std::string& version) const override {
    HttpRequest request = s3_request("PUT", BucketPath(location), "", contents);
    request.headers.push_back(version.empty() ? "If-None-Match: *" : "If-Match: " + version);
    const HttpResponse response = send_request(request);
    if (response.status == 501) return upload(location, contents);  // Some stores have no conditions.
    const bool has_lost =
        response.status == 412 || response.status == 409 || response.error_code == "NoSuchKey";
    if (!has_lost) expect_success(response, location);
  }

  void expect_writable(const std::string& location) const override {
    if (BucketPath(location).object.empty())
      refuse("cannot write {}: it names a bucket; name a file in it", location);
    const PartedUpload abandoned(location);
  }

  void copy(const std::string& from, const std::string& to) const override {
    if (find(from).value_or(RemoteFile()).size > kLargestCopyBytes)
      return upload(to, text_of(Storage().open(from).read_all().bytes()));
    const BucketPath source(from);
    HttpRequest request = s3_request("PUT", BucketPath(to));
    request.headers.push_back(
        fmt::format("x-amz-copy-source: {}/{}", source.bucket, url_escaped(source.object, "/")));
    xml_of(send_request(request), "CopyObjectResult", to);
  }

  // Few stores take a condition here.
  void remove(const std::string& location, const std::string& /*version*/) const override {
    const HttpResponse response = send_request(s3_request("DELETE", BucketPath(location)));
    if (response.status != 404) expect_success(response, location);
  }

 private:
  std::string version_in(const HttpResponse& response) const override { return response.header("etag"); }

  std::string access_advice() const override {
    return aws_keys()
               ? "check the AWS keys, this machine's clock, and the bucket's policy (s3:ListBucket too)"
               : "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, run `aws configure`, or give this machine "
                 "a role";
  }
};

}  // namespace

const RemoteService& s3() {
  static const S3 service;
  return service;
}

}  // namespace sculler
