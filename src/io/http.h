#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sculler/base/dict.h"

namespace sculler {

struct HttpRequest {
  std::string url{};
  std::string method = "GET";

  std::vector<std::string> headers{};  ///< "Name: value".

  /// Gives the bearer token for each try, or "". After a 401 it is told which was refused, and gets one more
  /// try. A token never follows a redirect to another server.
  std::function<std::string(const std::string& refused)> token{};

  std::string
      aws_region{};  ///< If there is one, each try is signed for S3 there, with any keys that are found.

  std::string_view body{};
  bool follow_redirects = true;
  bool use_proxy = true;  ///< That of the environment, if any.
  bool retry = true;
  std::optional<size_t> max_body_bytes{};  ///< A successful answer's body is cut off once it is longer.
  std::optional<double> stall_seconds{};   ///< The silence that ends a try. None: longer with each try.
};

struct HttpResponse {
  int status = 0;
  Dict<std::string> headers{};  ///< By their names in lower case.
  std::string body{};           ///< Of a successful answer only.
  std::string redirect{};       ///< Where the redirects led, or where one that was not followed leads.
  std::string error_code{};     ///< S3's word for a refusal, such as "NoSuchBucket".

  bool ok() const { return status >= 200 && status < 300; }

  /// Whether new ones might do, as when they have expired.
  bool refuses_credentials() const {
    return status == 401 || error_code == "InvalidAccessKeyId" ||
           error_code.find("Token") != std::string::npos;
  }

  /// "HTTP 404", or "HTTP 404, NoSuchBucket".
  std::string outcome() const {
    return "HTTP " + std::to_string(status) + (error_code.empty() ? "" : ", ") + error_code;
  }

  /// "" for a header that is absent.
  std::string header(Name name) const { return headers.contains(name) ? headers[name] : ""; }
};

/// Sends a request from any thread, and returns the server's answer, which may be a refusal. A broken
/// connection or an overloaded server is tried again, as Retries says. A whole file goes on from where it
/// broke.
HttpResponse send_request(const HttpRequest& request);

/// A digest that a download must have.
struct Checksum {
  std::string algorithm{};  ///< OpenSSL's name, such as "sha256". Empty: none.
  std::string hex{};
};

/// Saves the answer to a request as write_file does, and shows its progress.
void download(const HttpRequest& request, const std::string& path, const Checksum& checksum = {});

/// The bytes of all the answers that this process has received.
int64_t fetched_bytes();

/// Escapes all but the letters of `keep` and those that mean nothing special in an address.
std::string url_escaped(std::string_view text, std::string_view keep = "");

bool is_web_address(std::string_view location);

/// "https://host:port" of an address.
std::string origin_of(const std::string& url);

/// An address as names and messages show it: without a user, a password, a query or a fragment.
std::string shown_url(const std::string& url);

}  // namespace sculler
