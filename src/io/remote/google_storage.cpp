// gs://BUCKET/PATH, through Cloud Storage's JSON API.

#include "io/remote/google_storage.h"

#include <mutex>
#include <nlohmann/json.hpp>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "io/remote/google_auth.h"
#include "io/remote/service.h"
#include "io/unicode.h"

namespace sculler {
namespace {

using nlohmann::json;

RemoteFile bucket_file(const std::string& bucket, const json& item) {
  // The API writes 64-bit numbers as strings.
  const json& size = item.at("size");
  return {
      .location = fmt::format("gs://{}/{}", bucket, item.at("name").get<std::string>()),
      .size = size.is_string() ? json::parse(size.get<std::string>()).get<int64_t>() : size.get<int64_t>(),
      .version = item.at("generation"),
      .checksum = item.value("md5Hash", item.value("crc32c", ""))};
}

/// Runs `work` on an answer's JSON.
template <class Work>
auto with_answer(const HttpResponse& response, const std::string& location, Work work) {
  try {
    return work(json::parse(response.body));
  } catch (const json::exception&) {
    // The parser's own message would quote the answer, and a proxy's page may quote the token.
    fail("{}: the answer is not Cloud Storage's; check any proxy", location);
  }
}

/// Once for each bucket.
void warn_of_distant_bucket(const BucketPath& where) {
  static std::mutex mutex;
  static std::set<std::string> seen;
  const std::lock_guard lock(mutex);
  const HttpRequest question = google_request(where, "storage", "?fields=location");
  if (!seen.insert(question.url).second) return;
  const std::optional<std::string> region = google_region();
  if (!region) return;
  // Reading a bucket's objects does not need the right to ask this.
  const HttpResponse response = send_request(question);
  if (!response.ok()) return;
  const std::string place = with_answer(
      response, where.bucket, [](const json& bucket) { return lower_case(bucket.value("location", "")); });
  if (place.empty() || place == *region) return;
  logging::warn(
      "gs://{} lies in {}, and this machine in {}. Google bills for each byte that crosses regions, which "
      "can "
      "cost more than the machine: copy the data to a bucket in {}",
      where.bucket, place, *region, *region);
}

class GoogleStorage : public RemoteService {
 public:
  HttpRequest request(const RemoteFile& file) const override {
    const BucketPath where(file.location);
    warn_of_distant_bucket(where);
    // With its generation named, a file that is replaced meanwhile cannot be read half old and half new.
    return google_request(where, "download/storage",
                          fmt::format("/o/{}?alt=media{}{}", url_escaped(where.object),
                                      file.version.empty() ? "" : "&generation=", file.version));
  }

  std::optional<RemoteFile> find(const std::string& location) const override {
    const BucketPath where(location);
    if (where.object.empty()) return std::nullopt;
    const HttpResponse response =
        send_request(google_request(where, "storage", "/o/" + url_escaped(where.object)));
    if (response.status == 404) return std::nullopt;
    expect_success(response, location);
    return with_answer(response, location, [&](const json& item) { return bucket_file(where.bucket, item); });
  }

  std::vector<RemoteFile> list(const std::string& folder) const override {
    const BucketPath where(folder);
    std::vector<RemoteFile> files;
    std::string page;
    do {
      const HttpResponse response = send_request(google_request(
          where, "storage",
          fmt::format("/o?prefix={}&fields=items(name,size,generation,md5Hash,crc32c),nextPageToken{}{}",
                      url_escaped(where.object), page.empty() ? "" : "&pageToken=", url_escaped(page))));
      expect_success(response, folder);
      page = with_answer(response, folder, [&](const json& listing) {
        for (const json& item : listing.value("items", json::array()))
          files.push_back(bucket_file(where.bucket, item));
        return listing.value("nextPageToken", "");
      });
    } while (!page.empty());
    return files;
  }

  void upload(const std::string& location, std::string_view contents) const override {
    upload_object(location, contents);
  }

  void upload_over(const std::string& location, std::string_view contents,
                   const std::string& version) const override {
    upload_object(location, contents, version.empty() ? "0" : version);
  }

  // No object has the generation 1, so a server that permits the upload still stores nothing.
  void expect_writable(const std::string& location) const override {
    if (BucketPath(location).object.empty())
      refuse("cannot write {}: it names a bucket; name a file in it", location);
    const std::string trial = location + ".trial-by-sculler";
    try {
      if (upload_object(trial, "trial", "1")) remove(trial, "");  // An emulator ignores the condition.
    } catch (const Error& error) {
      // The user knows the file by its own name.
      std::string text = error.what();
      if (const size_t place = text.find(trial); place != std::string::npos)
        text.replace(place, trial.size(), location);
      throw Error(error.kind(), text);
    }
  }

  // A large object may take several requests.
  void copy(const std::string& from, const std::string& to) const override {
    const BucketPath source(from);
    const BucketPath target(to);
    std::string token;
    do {
      HttpRequest request = google_request(
          source, "storage",
          fmt::format("/o/{}/rewriteTo/b/{}/o/{}{}{}", url_escaped(source.object), url_escaped(target.bucket),
                      url_escaped(target.object), token.empty() ? "" : "?rewriteToken=", url_escaped(token)));
      request.method = "POST";
      request.headers.emplace_back("Content-Type: application/json");
      request.body = "{}";
      const HttpResponse response = send_request(request);
      expect_success(response, to);
      token = with_answer(response, to, [](const json& answer) {
        return answer.at("done") ? "" : answer.at("rewriteToken").get<std::string>();
      });
    } while (!token.empty());
  }

  void remove(const std::string& location, const std::string& generation) const override {
    const BucketPath where(location);
    HttpRequest request =
        google_request(where, "storage",
                       fmt::format("/o/{}{}{}", url_escaped(where.object),
                                   generation.empty() ? "" : "?ifGenerationMatch=", generation));
    request.method = "DELETE";
    const HttpResponse response = send_request(request);
    if (response.status != 404 && response.status != 412) expect_success(response, location);
  }

 private:
  std::string access_advice() const override {
    return "run `gcloud auth application-default login`, set GOOGLE_APPLICATION_CREDENTIALS, or give this "
           "machine's service account a role on the bucket";
  }
};

}  // namespace

HttpRequest google_request(const BucketPath& where, std::string_view api, std::string_view rest) {
  const std::string other_endpoint = environment("CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE");
  const std::string emulator = other_endpoint.empty() ? environment("STORAGE_EMULATOR_HOST") : "";
  std::string origin = other_endpoint.empty() ? "https://storage.googleapis.com" : origin_of(other_endpoint);
  if (!emulator.empty()) origin = origin_of(emulator.starts_with("http") ? emulator : "http://" + emulator);

  HttpRequest result{.url = fmt::format("{}/{}/v1/b/{}{}", origin, api, url_escaped(where.bucket), rest)};
  // As with Google's own clients, an emulator is given no credentials.
  if (emulator.empty())
    result.token = [](const std::string& refused) { return google_access_token(refused).value_or(""); };
  return result;
}

const RemoteService& google_storage() {
  static const GoogleStorage service;
  return service;
}

}  // namespace sculler
