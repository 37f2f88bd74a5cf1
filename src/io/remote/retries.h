#pragma once

#include "io/remote/exchange.h"

namespace sculler {

/// The tries at one piece of work, with growing pauses between them, for $SCULLER_RETRY_SECONDS. A pause that
/// the server asks for comes on top, and every thread keeps it.
class Retries {
 public:
  /// The server's answer, which may be a refusal. Nothing when it is time for another try. Fails when there
  /// have been enough.
  std::optional<HttpResponse> attempt(HttpRequest request, const BodySink& sink = {});

  /// Says that the work has got further than ever, so that the faults before do not count.
  void note_progress() { faults_ = {}; }

 private:
  struct Faults {
    int tries = 0;
    int stalls = 0;
    int asked_pauses = 0;
    std::optional<double> since{};
    std::string refused_credential{};
  };

  double stall_seconds(const HttpRequest& request) const;
  void pause_or_fail(const HttpRequest& request, const Exchange& exchange, bool is_known);

  Faults faults_;
};

}  // namespace sculler
