#pragma once

#include <functional>

#include "io/http.h"
#include "io/remote/aws_auth.h"

namespace sculler {

/// Takes each piece of a successful answer's body. False ends the exchange.
using BodySink = std::function<bool(const HttpResponse& head, std::string_view piece)>;

/// One try at a request.
struct Exchange {
  HttpResponse response{};
  std::string fault{};       ///< Why there is no whole answer. Empty when there is one.
  bool is_hopeless = false;  ///< Another try would end in the same fault.
  double silent_seconds = 0;
  double retry_after_seconds = 0;
};

/// Says so when the server falls silent, and gives up once it has been for `stall_seconds`. With no `sink`,
/// the body goes into the response. With `keys`, libcurl signs the request.
Exchange try_request(const HttpRequest& request, const std::optional<AwsKeys>& keys, double stall_seconds,
                     const BodySink& sink);

}  // namespace sculler
