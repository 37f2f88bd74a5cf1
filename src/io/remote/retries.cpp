#include "io/remote/retries.h"

#include <re2/re2.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"

namespace sculler {
namespace {

constexpr double kDefaultRetrySeconds = 120;
constexpr double kFirstPauseSeconds = 0.1;
constexpr double kLongestPauseSeconds = 16;

/// A new connection mends most stalls, so the first is cut short. A server that is just slow gets longer.
constexpr double kStallSeconds[] = {10, 40, 60};

// For a server that has never answered.
constexpr int kTriesForSilentServer = 3;
constexpr int kStallsForSilentServer = 2;

// A server cannot hold a run for ever by asking it to wait.
constexpr double kLongestAskedSeconds = 3600;
constexpr int kMostAskedPauses = 10;

/// The servers that have answered this process, with the time before which each wants no request.
class KnownServers {
 public:
  static KnownServers& all() {
    static KnownServers servers;
    return servers;
  }

  /// Whether it has answered, now or earlier.
  bool note(const std::string& url, const HttpResponse& response) {
    const std::lock_guard lock(mutex_);
    if (response.status != 0) closed_until_.try_emplace(origin_of(url), 0);
    return closed_until_.contains(origin_of(url));
  }

  /// Whether it was open.
  bool close(const std::string& url, double seconds) {
    const std::lock_guard lock(mutex_);
    double& until = closed_until_[origin_of(url)];
    const double now = wall_seconds();
    return std::exchange(until, std::max(until, now + seconds)) <= now;
  }

  double seconds_closed(const std::string& url) {
    const std::lock_guard lock(mutex_);
    const auto found = closed_until_.find(origin_of(url));
    return found == closed_until_.end() ? 0 : std::max(found->second - wall_seconds(), 0.0);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, double> closed_until_;
};

bool is_passing_fault(const HttpResponse& response) {
  const int status = response.status;
  return status == 408 || status == 429 || (status >= 500 && status != 501) ||
         response.error_code == "RequestTimeout" || response.error_code == "XAmzContentSHA256Mismatch";
}

/// The hub writes `RateLimit: "resolvers";r=0;t=55`: no requests remain, for 55 more seconds.
double asked_seconds(const Exchange& exchange) {
  static const RE2 spent(R"(;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+))");
  double seconds = 0;
  if (exchange.response.status == 429)
    RE2::PartialMatch(exchange.response.header("ratelimit"), spent, &seconds);
  return std::max(seconds, exchange.retry_after_seconds);
}

double patience_seconds() {
  const std::string setting = environment("SCULLER_RETRY_SECONDS");
  return setting.empty() ? kDefaultRetrySeconds : std::strtod(setting.c_str(), nullptr);
}

void sleep_for_seconds(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

}  // namespace

std::optional<HttpResponse> Retries::attempt(HttpRequest request, const BodySink& sink) {
  while (const double closed = KnownServers::all().seconds_closed(request.url)) {
    if (!request.retry) fail("{}: the server has asked for a pause", shown_url(request.url));
    sleep_for_seconds(closed);
    if (faults_.since && faults_.asked_pauses <= kMostAskedPauses) *faults_.since += closed;
  }
  const std::string token = request.token ? request.token(faults_.refused_credential) : "";
  if (!token.empty()) request.headers.push_back("Authorization: Bearer " + token);
  const std::optional<AwsKeys> keys =
      request.aws_region.empty() ? std::nullopt : aws_keys(faults_.refused_credential);
  const std::string credential = keys ? keys->id : token;

  Exchange exchange = try_request(request, keys, stall_seconds(request), sink);
  const bool is_known = KnownServers::all().note(request.url, exchange.response);
  if (exchange.response.refuses_credentials() && !credential.empty() && faults_.refused_credential.empty()) {
    faults_.refused_credential = credential;
    return std::nullopt;
  }
  if (exchange.fault.empty() && !is_passing_fault(exchange.response)) return std::move(exchange.response);
  pause_or_fail(request, exchange, is_known);
  return std::nullopt;
}

double Retries::stall_seconds(const HttpRequest& request) const {
  // A server may rightly be silent while it stores something.
  const bool stores = request.method == "POST" || request.method == "PUT";
  return request.stall_seconds.value_or(kStallSeconds[std::min(faults_.stalls + (stores ? 1 : 0), 2)]);
}

void Retries::pause_or_fail(const HttpRequest& request, const Exchange& exchange, bool is_known) {
  const std::string url = shown_url(request.url);
  const std::string fault =
      exchange.fault.empty() ? "the server answers " + exchange.response.outcome() : exchange.fault;
  ++faults_.tries;
  if (exchange.silent_seconds > 0) ++faults_.stalls;
  if (!faults_.since) faults_.since = wall_seconds() - exchange.silent_seconds;

  const double asked = is_passing_fault(exchange.response) ? asked_seconds(exchange) : 0;
  if (asked > kLongestAskedSeconds)
    fail("{}: {}, and asks for a pause of {:.0f} s; try again after that", url, fault, asked);
  if (asked > 0 && KnownServers::all().close(request.url, asked))
    logging::warn("{}: {}, and asks for a pause of {:.0f} s", url, fault, asked);
  if (asked > 0 && request.retry && ++faults_.asked_pauses <= kMostAskedPauses) return;

  const bool is_absent =
      !is_known && (faults_.tries >= kTriesForSilentServer || faults_.stalls >= kStallsForSilentServer);
  if (exchange.is_hopeless || is_absent || !request.retry ||
      wall_seconds() - *faults_.since >= patience_seconds())
    fail("{}: {} (tries: {}); check the address and the network", url, fault, faults_.tries);

  const double pause = std::min(std::ldexp(kFirstPauseSeconds, faults_.tries - 1), kLongestPauseSeconds);
  if (pause > 1 || exchange.silent_seconds > 0) logging::warn("{}: {}; trying again", url, fault);
  // Chance keeps the hosts of a pod from returning all at once.
  std::random_device random;
  sleep_for_seconds(pause * std::uniform_real_distribution(0.5, 1.0)(random));
}

}  // namespace sculler
