#pragma once

#include <cmath>
#include "report/page.h"
#include "sculler/checkpoint/history.h"
#include "sculler/train/learner.h"

namespace sculler {

struct ChronicleOptions {
  std::string folder;
  RunRecord record;  ///< With the run's name and its settings.
  Ranking ranking;
  int log_interval = 50;
  bool tensorboard = true;
  std::optional<nlohmann::ordered_json> wandb{};  ///< wandb.init's keywords.
  std::function<Array()> draw_samples{};
  Dataset validation{};
};

/// For the first host: keeps all that is there to watch a run by, which is its sinks and its report.html.
/// None of that can end the run.
class Chronicle : public Callback {
 public:
  explicit Chronicle(ChronicleOptions options) : options_(std::move(options)) {}
  Chronicle(const Chronicle&) = delete;
  Chronicle& operator=(const Chronicle&) = delete;
  ~Chronicle() override;

  // After the Saver, since a host that is being stopped may have little time.
  int order() const override { return 2000; }

  void before_fit(Learner& learner) override;
  void after_step(Learner& learner) override;
  void after_epoch(Learner& learner) override;
  void at_checkpoint(Learner& learner) override;

  void after_fit(Learner& learner) override;

  // The curves of a run that failed are the ones that get looked at.
  void after_failure(Learner& learner) override { close(learner); }

  /// Without this call, the run closes as failed.
  void set_exit_status(int status) { exit_status_ = status; }

 private:
  void with_each_sink(const std::function<void(Sink&)>& use);
  void flush_sinks();
  void keep_outputs(const Learner& learner, int epoch);
  void review_outputs(const Learner& learner);
  void add_heat_maps(const Learner& learner);
  void close(const Learner& learner);
  void write_report(const Learner& learner);

  ChronicleOptions options_;
  std::vector<std::unique_ptr<Sink>> sinks_;
  Dict<double> speed_;         ///< Of this epoch so far.
  std::vector<double> rates_;  ///< Likewise.
  int best_epoch_ = 0;
  Arrays unreported_outputs_;  ///< Of its validation.
  Review review_;              ///< Of those that have been reported.
  bool has_news_ = false;
  int exit_status_ = 1;
  double flushed_at_ = 0;
  double reported_at_ = -INFINITY;
};

}  // namespace sculler
