#pragma once

#include <atomic>
#include <deque>

#include "sculler/train/learner.h"
#include "step/engine.h"

namespace sculler {

/// Refuses a loader that is laid out for other devices.
void expect_loader_suits(const Devices& devices, const LoaderOptions& options);

/// One pass over a loader, with a step for each batch. The host runs ahead, so the devices never wait for a
/// download. XLA holds an upload back until the steps that were launched before it have ended, so each batch
/// is uploaded before the step ahead of it is launched, and travels while that runs.
class Pipeline {
 public:
  /// Uploads a step's inputs. The step carries the requests if it is given any, and is sure to be launched.
  using Stage = std::function<Launch(const HostBatch&, int64_t number, const std::optional<Requests>&)>;

  /// Takes a step's results, and the sample in each of this host's rows.
  using Finish = std::function<void(const Arrays& results, const std::vector<int64_t>& indices, const Pace&)>;

  /// `pending` holds this host's requests until they are taken from it.
  Pipeline(const Devices& devices, Loader& loader, int epoch, int64_t first, Requests& pending, Stage stage,
           Finish finish);

  /// Runs the batches before `end`, or fewer if a host asks for something. Every host has then run the same
  /// ones, and none is under way.
  Requests run_until(int64_t end);

  int64_t next() const { return next_; }

 private:
  using FinishTime = std::shared_ptr<std::atomic<double>>;  ///< Infinite until the step has finished.

  struct Started {
    int64_t number;
    int samples;
    std::vector<int64_t> indices;
    Launch launch;
    Buffers results{};
    FinishTime finished_at{};
  };

  Started stage_next();
  void launch(Started step);
  void finish_oldest(Requests& heard);

  Loader& loader_;
  bool has_peers_;
  int64_t next_;
  Requests& pending_;
  Stage stage_;
  Finish finish_;

  Pace pace_;
  double began_;
  FinishTime idle_from_;
  std::deque<Started> running_;
};

}  // namespace sculler
