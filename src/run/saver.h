#pragma once

#include <future>

#include "io/folder_lock.h"
#include "io/storage.h"
#include "sculler/train/learner.h"

namespace sculler {

/// By a metric of validation, or by the training loss in a run that has none.
Ranking ranking_of_epochs(const Task& task, const std::string& eval_metric, bool validates);

struct SaverOptions {
  std::string folder;
  std::optional<int> validation_batch;
  Dict<std::string> texts;  ///< Files that describe the run, args.yaml among them.
  Ranking ranking;
  std::optional<int> keep{};     ///< See RunOptions::checkpoint_hist.
  double seconds = 600;          ///< Between checkpoints within an epoch. 0 is never.
  std::string earlier_folder{};  ///< Where a resumed run was saved until now.
};

/// Keeps a run's folder, from the first host and in the background: last.safetensors, the two newest
/// recovery-<epoch>-<update>.safetensors, checkpoint-<epoch>.safetensors for the best `keep` epochs, and
/// model_best/. Each file is replaced whole or not at all, and a resumed run replaces none until it has
/// something to save.
class Saver : public Callback {
 public:
  /// The first host holds the folder's lock.
  Saver(SaverOptions options, std::unique_ptr<FolderLock> lock);

  // After those that may change what is saved.
  int order() const override { return 1000; }

  void before_fit(Learner& learner) override;
  void after_step(Learner& learner) override;
  void at_checkpoint(Learner& learner) override;
  void after_fit(Learner& learner) override;

  /// The epochs that have a checkpoint in this folder, best first. The first is in model_best/.
  std::vector<EpochRow> kept(const History& history) const;

 private:
  std::string path_of(Name file) const { return options_.folder + "/" + std::string(file); }
  void write_texts();
  void inherit_checkpoint(const EpochRow& row);
  void write_files(const Checkpoint& checkpoint);
  void write_best_model(const Checkpoint& checkpoint);
  void prune(const History& history);
  void tidy_up(const History& history);
  void finish_writing();
  bool is_saved_whole(const History& history) const;

  SaverOptions options_;
  std::unique_ptr<FolderLock> lock_;
  Storage storage_;
  double due_at_ = 0;
  bool has_saved_ = false;
  bool has_written_texts_ = false;
  bool has_written_best_ = false;
  std::future<void> writing_;  ///< Last, so that it ends before anything that it uses.
};

}  // namespace sculler
