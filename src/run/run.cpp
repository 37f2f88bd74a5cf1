#include "sculler/run/run.h"

#include <filesystem>
#include <numeric>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "data/names.h"
#include "data/preview.h"
#include "report/chronicle.h"
#include "report/profiler.h"
#include "report/summary.h"
#include "run/files.h"
#include "run/folder.h"
#include "run/saver.h"
#include "run/unseen.h"
#include "runtime/queries.h"
#include "sculler/train/callbacks.h"
#include "step/inputs.h"

namespace sculler {
namespace {

Dataset validation_of(const Loaders& data) {
  return data.validation ? data.validation->dataset() : Dataset();
}

void expect_known_metrics(const RunOptions& options, const Recipe& recipe, const Loaders& data) {
  const Dataset& train = data.train.dataset();
  std::vector<std::string> known = evaluation_metrics(recipe, train.fields ? train.fields(0) : Arrays());
  std::ranges::copy(recipe.task.overall.names(), std::back_inserter(known));
  if (std::ranges::count(known, options.eval_metric) == 0)
    refuse("`eval_metric` is {}; it takes {}", options.eval_metric, abridged(known, known.size()));
  if (options.target_accuracy && (!data.validation || std::ranges::count(known, "top1") == 0))
    refuse("`target_accuracy` needs validation's top-1; leave it out");
}

// The history from which the run begins or goes on.
History first_history(RunFolder& folder, int epochs) {
  const std::optional<int>& start_epoch = folder.place().start_epoch;
  std::optional<Checkpoint>& checkpoint = folder.checkpoint();
  History history = checkpoint ? *checkpoint->history : History();
  history.fit = 0;
  // For a run that goes on by itself, the options that say how to begin have had their effect already.
  if (checkpoint && folder.is_automatic()) return history;
  history.is_cancelled = false;
  if (checkpoint && folder.place().no_resume_opt) checkpoint = checkpoint->without_optimizer();
  if (!start_epoch) return history;
  if (*start_epoch < 0 || *start_epoch >= epochs)
    refuse("`start_epoch` is {}; it takes 0 to {}", *start_epoch, epochs - 1);
  history.next_epoch = *start_epoch;
  history.next_update = 0;
  history.tally = Tally();
  history.is_scored = true;
  history.lr_factor = 1;
  history.first_rival = std::min(history.first_rival, history.next_epoch);
  std::erase_if(history.epochs, [&](const EpochRow& row) { return row.epoch >= history.next_epoch; });
  return history;
}

// Gives `history` the digests by which a resumed run recognises the data. Returns those of the training
// pictures, if they are few enough to read now.
std::vector<uint64_t> get_to_know_data(const Loaders& data, const Devices& devices, History& history) {
  const Dataset& train = data.train.dataset();
  const Dataset validation = validation_of(data);
  history.data = {{"names", fingerprint(train) + fingerprint(validation)}};
  if (!is_read_ahead(train, validation, devices)) return {};
  const auto read = [&](const Dataset& dataset) {
    return digests_among(hosts_of(devices), dataset, data.train.options().threads);
  };
  const std::vector<uint64_t> of_validation = read(validation);
  std::vector<uint64_t> of_training = read(train);
  const uint64_t total = std::reduce(of_validation.begin(), of_validation.end());
  history.data.set("contents",
                   fmt::format("{:016x}", std::reduce(of_training.begin(), of_training.end(), total)));
  return of_training;
}

bool has_other_data(const Checkpoint& checkpoint, const History& now, const Recipe& recipe) {
  const Dict<std::string>& before = checkpoint.history->data;
  const auto differs = [&](const auto& entry) {
    return before.contains(entry.first) && before[entry.first] != entry.second;
  };
  if (!before.empty() || !checkpoint.card || !recipe.card) return std::ranges::any_of(now.data, differs);
  // A checkpoint with no digests of its own has at most its classes, and the digest of its hold-out.
  const std::optional<HoldOutRule>& rule = checkpoint.card->hold_out;
  return checkpoint.card->classes.size() < recipe.classes.size() ||
         (rule && rule->fingerprint != recipe.card->hold_out.value_or(HoldOutRule()).fingerprint);
}

// Refuses a run that cannot go on as asked. On other data, its scores so far stop competing.
void check_resumed_run(RunFolder& run, const RunOptions& options, const Recipe& recipe, int epochs,
                       History& history) {
  const Checkpoint& checkpoint = *run.checkpoint();
  const std::string& folder = run.path();
  const bool has_finished = history.next_epoch >= epochs || history.is_cancelled;
  std::vector<std::string> changed =
      options.changes ? options.changes(has_finished) : std::vector<std::string>();
  if (const int batch = checkpoint.history->global_batch; batch > 0 && batch != history.global_batch)
    changed.emplace_back("the batch size");
  if (run.is_automatic() && !changed.empty()) {
    refuse("the run in {} has {}, with other values of {}; save this one in another folder{}", folder,
           has_finished ? "finished" : "begun", abridged(changed, 9),
           has_finished ? "" : ", or change that one with `resume` " + folder);
  }
  if (has_other_data(checkpoint, history, recipe)) {
    if (has_finished) {
      refuse(
          "{} has finished, on other data than this; raise `epochs` to go on, or start a new run from its "
          "model_best with `initial_checkpoint`",
          checkpoint.source);
    }
    logging::info("The data has changed, so only the epochs from {} on compete for model_best.",
                  history.next_epoch);
    history.first_rival = history.next_epoch;
    history.start.reset();
    history.callbacks = {};
    // An epoch that was cut short has a row already.
    history.is_scored = history.is_scored && history.next_update == 0;
    std::erase_if(history.epochs, [&](const EpochRow& row) { return row.epoch >= history.next_epoch; });
  }
  if (has_finished && !run.is_automatic())
    refuse("{} has finished its {} epochs; raise `epochs` to go on", run.place().resume, history.next_epoch);
  if (has_finished) return logging::info("The run in {} has finished.", folder);
  logging::info("Resuming at epoch {}, update {}{}.", history.next_epoch, history.next_update,
                checkpoint.state.under(kOptimizer).empty() ? ", with no state for the optimizer" : "");
}

std::shared_ptr<Saver> create_saver(RunFolder& folder, const RunOptions& options, const Ranking& ranking,
                                    const Recipe& recipe, const Loaders& data) {
  Dict<std::string> texts{{kArgumentsFile, options.arguments}};
  if (recipe.card && recipe.card->hold_out) {
    const Dataset held = validation_of(data);
    std::string names;
    for (int64_t i = 0; i < held.size; ++i) names += held.name(i) + "\n";
    texts.set(kHeldOutFile, names);
  }
  return std::make_shared<Saver>(
      SaverOptions{
          folder.path(),
          data.validation ? std::optional(data.validation->options().layout.device_batch) : std::nullopt,
          texts, ranking, options.checkpoint_hist, options.recovery_seconds,
          folder.checkpoint() ? std::string(folder_of(folder.checkpoint()->source)) : ""},
      folder.take_lock());
}

std::shared_ptr<Chronicle> create_chronicle(const std::string& folder, const RunOptions& options,
                                            const Ranking& ranking, const Recipe& recipe,
                                            const Loaders& data) {
  const RunRecord record{std::filesystem::path(folder + "/").parent_path().filename(),
                         settings_in(options.arguments)};
  nlohmann::ordered_json wandb{
      {"name", record.name}, {"config", record.settings}, {"tags", options.wandb_tags}};
  if (!options.wandb_project.empty()) wandb["project"] = options.wandb_project;
  if (!options.wandb_resume_id.empty()) wandb["id"] = options.wandb_resume_id;
  const auto draw_samples = [&recipe, &data, loading = data.train.options()]() mutable {
    loading.local_devices = {};
    loading.views = 1;
    loading.cache_bytes = 0;
    loading.epoch_samples = {};
    return draw_preview(few_samples(data.train.dataset()), recipe.classes, loading);
  };
  return std::make_shared<Chronicle>(ChronicleOptions{
      folder, record, ranking, options.log_interval, !options.no_tensorboard,
      options.log_wandb ? std::optional(wandb) : std::nullopt, draw_samples, validation_of(data)});
}

int64_t count_bad_files(const Loaders& data, const Devices& devices) {
  std::string own;
  for (const Loader* loader : {&data.train, data.validation ? &*data.validation : &data.train}) {
    for (const BadFile& bad : loader->bad_files()) own += bad.file + "\n";
  }
  std::set<std::string> bad;
  for (const std::string& names : hosts_of(devices).gather("the bad files", own)) {
    for (const std::string_view name : pieces_of(names, "\n")) bad.emplace(name);
  }
  return std::ssize(bad);
}

int exit_status_of(const Learner& learner, const RunFolder& folder, const std::optional<double>& target) {
  const History& history = learner.record();
  if (learner.stopped_by() != 0) {
    logging::info("Stopped and saved at epoch {}, update {}; go on with `resume` {}", history.next_epoch,
                  history.next_update, folder.is_automatic() ? "auto" : folder.path());
    return 128 + learner.stopped_by();
  }
  const auto reaches = [&](const EpochRow& row) { return !row.eval.empty() && row.eval["top1"] >= *target; };
  if (!target || std::ranges::any_of(history.rivals(), reaches)) return 0;
  if (learner.devices().rank() == 0)
    logging::write(logging::Level::error,
                   fmt::format("no epoch reached the `target_accuracy` of {}", *target));
  return 3;
}

}  // namespace

Run::Run(const Cluster& hosts, RunPlace place)
    : folder_(std::make_shared<RunFolder>(std::move(place), hosts.impl())) {}

std::optional<Checkpoint>& Run::checkpoint() { return folder_->checkpoint(); }

RunResult Run::fit(Learner& learner, Loaders& data, int epochs, RunOptions options, Fit fit) {
  const Recipe& recipe = learner.recipe();
  const Devices& devices = learner.devices();
  if (options.eval_metric.empty()) options.eval_metric = recipe.task.metric;
  if (options.arguments.empty())
    options.arguments =
        fmt::format("eval_metric: {}\nmodel: '{}'\npreset: none\n",
                    nlohmann::json(options.eval_metric).dump(), recipe.model.info().architecture);
  check(options);
  expect_known_metrics(options, recipe, data);
  if (!learner.history().empty()) refuse("a Run is one fit of a new Learner; give a new one these weights");

  const int64_t per_epoch = data.train.batches_per_epoch();
  History history = first_history(*folder_, epochs);
  history.adopt_batch(data.train.options().layout.samples(), per_epoch);
  const std::vector<uint64_t> digests = get_to_know_data(data, devices, history);
  // A checkpoint that does not fit is refused before the check says that the run goes on.
  if (checkpoint()) learner.restore(*checkpoint());
  if (checkpoint()) check_resumed_run(*folder_, options, recipe, epochs, history);
  learner.restore({.history = history});
  learner.note_seen(digests);

  folder_->create(recipe.model.info());
  const std::string& folder = folder_->path();
  logging::info("Output: {}", folder);
  const Ranking ranking = ranking_of_epochs(recipe.task, options.eval_metric, data.validation.has_value());
  const std::shared_ptr<Saver> saver = create_saver(*folder_, options, ranking, recipe, data);
  const std::shared_ptr<Chronicle> chronicle = create_chronicle(folder, options, ranking, recipe, data);
  fit.callbacks.insert(fit.callbacks.end(),
                       {stop_on_signal(), std::make_shared<Summary>(folder + "/" + kSummaryFile), saver});
  if (devices.rank() == 0) fit.callbacks.push_back(chronicle);
  if (options.profile) fit.callbacks.push_back(profile_some_steps(folder));
  if (options.early_stop)
    fit.callbacks.push_back(early_stopping(*options.early_stop, {.metric = ranking.column}));
  fit.validation_interval = std::max(fit.validation_interval, options.val_interval);
  if (options.recovery_interval > 0) fit.checkpoint_interval = options.recovery_interval;
  // A program that is repeated until it succeeds must mean the same each time.
  const int64_t first_step = folder_->is_automatic() ? folder_->place().start_epoch.value_or(0) * per_epoch
                                                     : history.next_epoch * per_epoch + history.next_update;
  if (options.max_steps) fit.max_steps = first_step + *options.max_steps;
  learner.fit(data, epochs, fit);

  const std::vector<EpochRow> kept = saver->kept(learner.record());
  const RunResult result{folder, ranking, kept.empty() ? std::nullopt : std::optional(kept[0]),
                         count_bad_files(data, devices),
                         exit_status_of(learner, *folder_, options.target_accuracy)};
  chronicle->set_exit_status(result.exit_status);
  return result;
}

}  // namespace sculler
