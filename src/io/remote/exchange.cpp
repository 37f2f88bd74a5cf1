#include "io/remote/exchange.h"

#include <curl/curl.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "io/unicode.h"

namespace sculler {
namespace {

constexpr double kNotableSilenceSeconds = 4;
constexpr size_t kRefusalBytes = 1024;

std::atomic<int64_t> received_in_all = 0;

/// What libcurl's callbacks share.
struct Transfer {
  const HttpRequest& request;
  const BodySink& sink;
  CURL* curl;
  double stall_seconds;

  HttpResponse response{};
  std::string
      refusal{};  ///< Its beginning. It goes no further: it may quote the request, with its credentials.
  std::exception_ptr sink_error{};
  int64_t moved_bytes = 0;
  double last_moved = wall_seconds();
  bool has_warned = false;
};

size_t receive_header(char* data, size_t /*one*/, size_t count, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  HttpResponse& response = transfer.response;
  const std::string_view line(data, count);
  const size_t colon = line.find(':');
  if (line.starts_with("HTTP/")) {
    response = {};  // A redirect's headers do not describe the final answer.
    long status = 0;
    curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
    response.status = static_cast<int>(status);
    transfer.last_moved = wall_seconds();
  } else if (colon != std::string_view::npos) {
    response.headers.set(lower_case(line.substr(0, colon)), std::string(trimmed(line.substr(colon + 1))));
  }
  return count;
}

size_t receive_body(char* data, size_t /*one*/, size_t count, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  HttpResponse& response = transfer.response;
  received_in_all += static_cast<int64_t>(count);
  if (!response.ok()) {
    transfer.refusal.append(data, std::min(count, kRefusalBytes - transfer.refusal.size()));
    return count;
  }
  try {
    if (transfer.sink) return transfer.sink(response, {data, count}) ? count : 0;
    response.body.append(data, count);
    return response.body.size() > transfer.request.max_body_bytes.value_or(SIZE_MAX) ? 0 : count;
  } catch (...) {
    transfer.sink_error = std::current_exception();  // It may not unwind through libcurl.
    return 0;
  }
}

/// libcurl calls it about once a second, or more often.
int watch_for_silence(void* context, curl_off_t /*due*/, curl_off_t received, curl_off_t /*to_send*/,
                      curl_off_t sent) {
  // The threads that wait for one server speak with one voice.
  static std::atomic<double> next_warning = 0;
  Transfer& transfer = *static_cast<Transfer*>(context);
  const double now = wall_seconds();
  if (std::exchange(transfer.moved_bytes, received + sent) != received + sent) transfer.last_moved = now;
  const double silence = now - transfer.last_moved;
  if (silence >= kNotableSilenceSeconds && !std::exchange(transfer.has_warned, true)) {
    double due = next_warning;
    if (now >= due && next_warning.compare_exchange_strong(due, now + kNotableSilenceSeconds)) {
      logging::warn("{}: the server has not answered for {:.0f} s; still waiting",
                    shown_url(transfer.request.url), silence);
    }
  }
  return silence >= transfer.stall_seconds ? 1 : 0;
}

/// This thread's handle, which keeps its connections open between requests.
CURL* fresh_curl_handle() {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  if (initialised != CURLE_OK || !handle) fail("libcurl cannot start");
  curl_easy_reset(handle.get());
  return handle.get();
}

void describe_request(CURL* curl, const HttpRequest& request) {
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "sculler");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, static_cast<long>(request.follow_redirects));
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  // A release's own libcurl does not know where this system keeps its certificates.
  for (const std::string& bundle :
       {environment("CURL_CA_BUNDLE"), environment("SSL_CERT_FILE"),
        std::string("/etc/ssl/certs/ca-certificates.crt"), std::string("/etc/pki/tls/certs/ca-bundle.crt")}) {
    if (access(bundle.c_str(), R_OK) != 0) continue;
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
    break;
  }
  // In an object's name, ".." is no folder.
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, static_cast<long>(!request.aws_region.empty()));
  if (!request.use_proxy) curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  if (request.method == "HEAD") {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  } else if (request.method != "GET") {
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  }
}

void sign(CURL* curl, const std::string& region, const AwsKeys& keys) {
  curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", region).c_str());
  curl_easy_setopt(curl, CURLOPT_USERNAME, keys.id.c_str());
  curl_easy_setopt(curl, CURLOPT_PASSWORD, keys.secret.c_str());
}

void read_s3_error(Transfer& transfer) {
  static const RE2 code(R"((?s)<Error[ >].*?<Code>((?:[A-Z]+[a-z]+|SHA256)+)</Code>)", RE2::Latin1);
  HttpResponse& response = transfer.response;
  // A long piece of work is answered with 200 at once, and may fail after that.
  if (response.ok() && transfer.request.method != "GET") transfer.refusal = response.body;
  if (RE2::PartialMatch(transfer.refusal, code, &response.error_code) && response.ok()) response.status = 500;
}

Exchange outcome_of(Transfer& transfer, CURLcode result) {
  if (!transfer.request.aws_region.empty()) read_s3_error(transfer);
  Exchange exchange{.response = std::move(transfer.response)};
  if (result == CURLE_ABORTED_BY_CALLBACK) {
    exchange.silent_seconds = transfer.stall_seconds;
    exchange.fault = fmt::format("the server has not answered for {:g} s", transfer.stall_seconds);
  } else if (result != CURLE_OK && result != CURLE_WRITE_ERROR) {  // That is a body that was cut off here.
    exchange.fault = curl_easy_strerror(result);
  }
  exchange.is_hopeless = result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_URL_MALFORMAT ||
                         result == CURLE_TOO_MANY_REDIRECTS || result == CURLE_PEER_FAILED_VERIFICATION ||
                         result == CURLE_SSL_CACERT_BADFILE;

  curl_off_t retry_after = 0;
  curl_easy_getinfo(transfer.curl, CURLINFO_RETRY_AFTER, &retry_after);
  exchange.retry_after_seconds = static_cast<double>(std::max<curl_off_t>(retry_after, 0));
  long followed = 0;
  curl_easy_getinfo(transfer.curl, CURLINFO_REDIRECT_COUNT, &followed);
  char* redirect = nullptr;
  curl_easy_getinfo(transfer.curl, followed > 0 ? CURLINFO_EFFECTIVE_URL : CURLINFO_REDIRECT_URL, &redirect);
  if (redirect) exchange.response.redirect = redirect;
  return exchange;
}

}  // namespace

Exchange try_request(const HttpRequest& request, const std::optional<AwsKeys>& keys, double stall_seconds,
                     const BodySink& sink) {
  CURL* curl = fresh_curl_handle();
  Transfer transfer{.request = request, .sink = sink, .curl = curl, .stall_seconds = stall_seconds};

  // libcurl 7 would sign this header, and then leave it out.
  curl_slist* headers = keys ? nullptr : curl_slist_append(nullptr, "Expect:");
  if (keys && !keys->session_token.empty())
    headers = curl_slist_append(headers, ("x-amz-security-token: " + keys->session_token).c_str());
  for (const std::string& header : request.headers) headers = curl_slist_append(headers, header.c_str());
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_owner(headers, curl_slist_free_all);

  describe_request(curl, request);
  if (keys) sign(curl, request.aws_region, *keys);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, watch_for_silence);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode result = curl_easy_perform(curl);
  if (transfer.sink_error) std::rethrow_exception(transfer.sink_error);
  return outcome_of(transfer, result);
}

int64_t fetched_bytes() { return received_in_all; }

}  // namespace sculler
