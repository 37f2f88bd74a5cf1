#include "run/saver.h"

#include <filesystem>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "checkpoint/sharing.h"
#include "data/names.h"
#include "io/file.h"
#include "run/files.h"
#include "runtime/queries.h"
#include "sculler/tasks/tasks.h"

namespace sculler {

Saver::Saver(SaverOptions options, std::unique_ptr<FolderLock> lock)
    : options_(std::move(options)), lock_(std::move(lock)) {}

std::vector<EpochRow> Saver::kept(const History& history) const {
  const std::vector<std::string> names = storage_.names_in(options_.folder);
  std::vector<EpochRow> rows = options_.ranking.sorted(history.rivals());
  std::erase_if(rows,
                [&](const EpochRow& row) { return std::ranges::count(names, epoch_file(row.epoch)) == 0; });
  return rows;
}

void Saver::before_fit(Learner& learner) {
  due_at_ = wall_seconds() + options_.seconds;
  const std::vector<EpochRow> ranked = options_.ranking.sorted(learner.record().rivals());
  if (!ranked.empty()) bring_to_first_host(path_of(epoch_file(ranked[0].epoch)), hosts_of(learner.devices()));
  if (!lock_) return;
  if (!is_remote(options_.folder)) {
    remove_unfinished_files(options_.folder);
    remove_unfinished_files(path_of(kBestFolder));
  }
  if (std::ranges::none_of(storage_.names_in(options_.folder), is_run_checkpoint)) write_texts();
  if (!ranked.empty() && !storage_.has_file(path_of(epoch_file(ranked[0].epoch))))
    inherit_checkpoint(ranked[0]);
}

// A run that goes on in another folder takes its best epoch along, if that can still be had.
void Saver::inherit_checkpoint(const EpochRow& row) {
  const std::string source = std::filesystem::path(options_.earlier_folder) / epoch_file(row.epoch);
  std::optional<Checkpoint> found;
  try {
    found = read_checkpoint(source);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::input) throw;
  }
  const EpochRow* scored = found && found->history ? found->history->scored_row() : nullptr;
  if (scored == nullptr || options_.ranking.score(*scored) != options_.ranking.score(row))
    return logging::warn("the best epoch so far, {}, is not in {}, so model_best will be of another",
                         row.epoch, source);
  write_checkpoint(path_of(epoch_file(row.epoch)), *found);
}

void Saver::after_step(Learner& learner) {
  if (!lock_) return;
  const bool is_writing =
      writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  if (is_writing) return;
  finish_writing();
  if (options_.seconds == 0 || wall_seconds() < due_at_) return;
  learner.request_checkpoint();
  due_at_ = std::numeric_limits<double>::infinity();
}

void Saver::at_checkpoint(Learner& learner) {
  finish_writing();
  Checkpoint checkpoint = learner.checkpoint();
  has_saved_ = true;
  due_at_ = wall_seconds() + options_.seconds;
  if (!lock_) return;
  checkpoint.card->validation_batch = options_.validation_batch;
  checkpoint.arguments = options_.texts[kArgumentsFile];
  writing_ = std::async(std::launch::async, [this, checkpoint] { write_files(checkpoint); });
}

// The other hosts stay until it is saved, since a launcher may end them all when one has gone.
void Saver::after_fit(Learner& learner) {
  finish_writing();
  // A run that had nothing left to do may have been killed among its last files.
  if (!has_saved_ && learner.devices().any(lock_ && !is_saved_whole(learner.record()))) {
    at_checkpoint(learner);
    finish_writing();
  }
  const History& history = learner.record();
  if (lock_ && history.is_scored && (history.is_cancelled || history.next_epoch >= learner.progress().epochs))
    tidy_up(history);
  learner.devices().barrier("the last checkpoint");
}

// A finished run can be extended from its last file alone. Its best epoch needs only weights to go on
// competing.
void Saver::tidy_up(const History& history) try {
  const std::vector<EpochRow> best_first = options_.keep ? std::vector<EpochRow>() : kept(history);
  for (const std::string& name : storage_.names_in(options_.folder)) {
    if (is_recovery_file(name)) storage_.remove(path_of(name));
  }
  for (size_t place = 1; place < best_first.size(); ++place)
    storage_.remove(path_of(epoch_file(best_first[place].epoch)));
  if (best_first.empty() ||
      (best_first[0].epoch == history.scored_row()->epoch && !is_remote(options_.folder)))
    return;  // A link.
  const std::string best = path_of(epoch_file(best_first[0].epoch));
  const Checkpoint whole = read_checkpoint(best);
  if (const Checkpoint lean = whole.without_optimizer(); lean.state.size() < whole.state.size())
    write_checkpoint(best, lean);
} catch (const Error& error) {
  logging::warn("the run's folder keeps more than it needs: {}", error.what());
}

bool Saver::is_saved_whole(const History& history) const try {
  return read_checkpoint(path_of(kLastFile)).history.value_or(History()).checkpoints == history.checkpoints;
} catch (const Error& error) {
  if (error.kind() != Error::Kind::input) throw;
  return false;
}

void Saver::finish_writing() {
  if (writing_.valid()) writing_.get();
}

void Saver::write_texts() {
  if (std::exchange(has_written_texts_, true)) return;
  for (const auto& [name, text] : options_.texts) storage_.store(path_of(name), {bytes_of(text)});
}

// The last file is written last, so a run that is killed in between does the rest again. A model is never
// there without a checkpoint, so one that is must be a finished run's.
void Saver::write_files(const Checkpoint& checkpoint) {
  lock_->expect_held();
  const History& history = *checkpoint.history;
  const EpochRow* scored = history.scored_row();
  const bool is_ranked = scored != nullptr && options_.ranking.score(*scored);
  const std::string first = path_of(is_ranked ? epoch_file(scored->epoch) : recovery_file(history));
  write_checkpoint(first, checkpoint);
  write_texts();
  if (scored != nullptr) write_best_model(checkpoint);
  storage_.duplicate(first, path_of(kLastFile));
  if (is_ranked) storage_.duplicate(first, path_of(recovery_file(history)));
  prune(history);
}

void Saver::write_best_model(const Checkpoint& checkpoint) {
  for (const EpochRow& best : kept(*checkpoint.history)) {
    const bool is_newest = best.epoch == checkpoint.history->scored_row()->epoch;
    // What is there when a run resumes may be of an epoch that was cut short, or lost.
    if (!is_newest && has_written_best_) return;
    std::optional<Checkpoint> winner;
    try {
      winner = is_newest ? checkpoint : read_checkpoint(path_of(epoch_file(best.epoch)));
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::input) throw;
      logging::warn("{}", error.what());
      if (!is_model_folder(path_of(kBestFolder))) continue;
    }
    if (winner) write_model_folder(path_of(kBestFolder), *winner);
    has_written_best_ = true;
    return;
  }
}

void Saver::prune(const History& history) {
  const std::vector<EpochRow> best_first = kept(history);
  for (size_t place = options_.keep.value_or(10); place < best_first.size(); ++place)
    storage_.remove(path_of(epoch_file(best_first[place].epoch)));

  const std::string newest = recovery_file(history);
  std::vector<std::string> others = storage_.names_in(options_.folder);
  std::erase_if(others, [&](const std::string& name) { return !is_recovery_file(name) || name == newest; });
  std::ranges::sort(others, {}, natural_key);
  const auto later = std::ranges::lower_bound(others, natural_key(newest), {}, natural_key);
  if (later != others.begin()) others.erase(later - 1);
  for (const std::string& name : others) storage_.remove(path_of(name));
}

Ranking ranking_of_epochs(const Task& task, const std::string& eval_metric, bool validates) {
  return validates ? ranking_by(task, eval_metric) : Ranking{"train_loss"};
}

}  // namespace sculler
