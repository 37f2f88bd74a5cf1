#pragma once

#include "sculler/train/learner.h"

// Options have the meanings of the command's flags of the same names.
namespace sculler {

/// Where a run saves, and what it goes on from.
struct RunPlace {
  std::string output{};
  std::string experiment{};
  std::string model_dir{};  ///< The folder itself. A run that has begun there goes on.
  std::string resume{};     ///< A run's folder, a checkpoint, or "auto".
  bool no_resume_opt = false;
  std::optional<int> start_epoch{};

  std::string identity{};  ///< What makes it this run and no other, and so names an automatic folder.
  bool is_read_only = false;

  /// Where the same options, given again, find the checkpoints that they led to. Empty if they would begin
  /// anew.
  std::string place_of_checkpoints() const;
};

struct RunOptions {
  std::string eval_metric{};  ///< Which ranks the epochs. By default, the task's.
  int val_interval = 1;
  std::optional<int> max_steps{};
  std::optional<int> early_stop{};
  std::optional<double> target_accuracy{};

  /// How many of the best epochs keep a checkpoint. By default ten, and at the end one, without its
  /// optimizer.
  std::optional<int> checkpoint_hist{};
  double recovery_seconds = 600;
  int recovery_interval = 0;

  int log_interval = 50;
  bool profile = false;
  bool no_tensorboard = false;
  bool log_wandb = false;
  std::string wandb_project{};
  std::vector<std::string> wandb_tags{};
  std::string wandb_resume_id{};

  std::string arguments{};  ///< The text of args.yaml.

  /// The settings that differ from the checkpoint's. With any, a run does not go on by itself.
  std::function<std::vector<std::string>(bool has_finished)> changes{};
};

struct RunResult {
  std::string folder;
  Ranking ranking;
  std::optional<EpochRow> best{};  ///< The one in model_best/.
  int64_t bad_files = 0;           ///< On all hosts.
  int exit_status = 0;  ///< 128 and its number for a signal that stopped it, or 3 if it missed its target.
};

/// A run's folder, with checkpoints, model_best/, logs and a report. Every host must make the same calls.
class Run {
 public:
  /// Finds the checkpoint to go on from, if there is one, and locks its folder.
  Run(const Cluster& hosts, RunPlace place);

  /// That checkpoint, which may be changed before `fit`.
  std::optional<Checkpoint>& checkpoint();

  /// Learner::fit from where the run has come to, with stop_on_signal, saving and the report. Call it once.
  RunResult fit(Learner& learner, Loaders& data, int epochs, RunOptions options = {}, Fit fit = {});

 private:
  std::shared_ptr<class RunFolder> folder_;
};

/// The folder that `place` names for the runs of several folds, or a new name. Refuses one that holds a run,
/// unless `place` resumes its folds. Every host must call it.
std::string folder_for_folds(const Cluster& hosts, const RunPlace& place);

/// The `model_dir` of one of those runs.
std::string folder_of_fold(const std::string& folder, int fold);

/// Makes SIGTERM, SIGHUP and Ctrl-C call Learner::stop. A second Ctrl-C ends the process at once.
std::shared_ptr<Callback> stop_on_signal();

}  // namespace sculler
