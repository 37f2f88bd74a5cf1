// The loop of epochs. Wherever it calls at_checkpoint, the History and the devices' state say all there is to
// know.

#include <cmath>

#include "base/errors.h"
#include "base/log.h"
#include "data/sizes.h"
#include "nn/groups.h"
#include "runtime/queries.h"
#include "sculler/tasks/tasks.h"
#include "train/economy.h"
#include "train/learner.h"

namespace sculler {
namespace {

constexpr int kMostSkipsInARow = 10;

[[noreturn]] void give_up(int epoch, const std::string& symptom) {
  throw Error(
      Error::Kind::outcome,
      fmt::format("training diverged in epoch {}: {}. Lower `lr`, or add `warmup_epochs` or `clip_grad`; "
                  "what was saved before is unchanged",
                  epoch, symptom));
}

bool is_sound(const Evaluation& found) {
  return !found.metrics.contains("loss") || std::isfinite(found.metrics["loss"]);
}

class Fitting {
 public:
  Fitting(Learner& learner, Loader& training, Loader* validation, int epochs, const Fit& options)
      : learner_(learner),
        impl_(impl_of(learner)),
        history_(impl_.history),
        training_(training),
        validation_(validation),
        options_(options),
        per_epoch_(training.batches_per_epoch()),
        schedules_(learner.recipe().schedules) {
    schedules_.merge(options.schedules);
    impl_.progress = {.epochs = epochs, .updates_per_epoch = per_epoch_};
    impl_.last_step = std::min(epochs * per_epoch_, options.max_steps.value_or(epochs * per_epoch_));

    history_.adopt_batch(training.options().layout.samples(), per_epoch_);
    if (history_.devices == 0) history_.devices = learner.devices().replicas();
    impl_.progress = at(history_.next_update);
    if (!history_.epochs.empty()) impl_.metrics.merge(columns_of(history_.epochs.back()));
  }

  void run() {
    notify(learner_, &Callback::before_fit);
    const bool goes_on = !options_.scores_start || history_.checkpoints > 0 || score_start();
    while (goes_on && has_work() && train_epoch() && close_epoch()) {
    }
    impl_.stopped_by = heard_[Requests::stop];
    notify(learner_, &Callback::after_fit);
  }

 private:
  Progress at(int64_t update) const {
    return {history_.next_epoch, update, impl_.progress.epochs, per_epoch_};
  }

  bool has_work() const {
    return !history_.is_cancelled &&
           (!history_.is_scored || at(history_.next_update).step() < impl_.last_step);
  }

  // Returns whether the fit goes on.
  bool checkpoint() {
    history_.is_cancelled = heard_[Requests::end_fit] > 0;
    heard_[Requests::checkpoint] = 0;
    ++history_.checkpoints;
    notify(learner_, &Callback::at_checkpoint);
    return !history_.is_cancelled && heard_[Requests::stop] == 0;
  }

  // Returns whether the fit goes on.
  bool score_start() {
    if (validation_ == nullptr) return true;
    const Dict<double> scores = validate();
    if (heard_[Requests::stop] > 0) return false;
    if (const std::string& name = learner_.recipe().task.metric; scores.contains(name))
      logging::info("Before the first epoch, {} is {:.4g}.", name, scores[name]);
    history_.start = EpochRow{.epoch = kStartEpoch, .eval = scores};
    return checkpoint();
  }

  // As in fastai, the optimizer starts afresh when other layers begin to train.
  void choose_frozen_groups() {
    const int all_but_last = static_cast<int>(parameter_groups_of(learner_.recipe().model.info()).size()) - 1;
    const int frozen = history_.next_epoch < options_.freeze_epochs ? all_but_last : impl_.frozen_groups;
    if (std::exchange(history_.frozen_groups, frozen) != frozen) impl_.engine.forget(kOptimizer);
  }

  // So no update waits for a compile, and a size that the model cannot take ends the run now.
  void compile_every_size() {
    const SizeSchedule& sizes = training_.options().sizes;
    if (sizes.train_img_sizes.empty() ||
        std::exchange(compiled_for_, history_.frozen_groups) == history_.frozen_groups)
      return;
    const Dataset& train = training_.dataset();
    const std::optional<Requests> requests =
        learner_.devices().processes() > 1 ? std::optional(Requests()) : std::nullopt;
    for (size_t i = 0; const LoaderOptions& one : options_by_size(training_.options())) {
      if (!sizes.train_size_probs.empty() && sizes.train_size_probs[i++] == 0) continue;
      at_place(fmt::format("the size {} of `train_img_sizes`", one.input.width), [&] {
        impl_.engine.compile_training(synthetic_batch(one, 1, train.fields ? train.fields(0) : Arrays()),
                                      one.layout, impl_.occasion_at(impl_.progress, schedules_),
                                      history_.frozen_groups, requests);
      });
    }
  }

  void take_results(const Arrays& results, const Pace& pace) {
    Tally batch;
    batch.add(results);
    // In float16 the scale finds its level by overflowing.
    const bool was_scaled_too_far = results.contains("loss_scale") &&
                                    results["loss_scale"].values<float>()[0] > 1 &&
                                    std::isfinite(batch["sum.loss"]);
    Tally& tally = history_.tally;
    if (results["applied"].values<int32_t>()[0] != 0 || was_scaled_too_far) {
      tally.add(results);
      tally.count("skips_in_a_row", -tally["skips_in_a_row"]);
    } else {
      tally.count("skips", 1);
      tally.count("skips_in_a_row", 1);
    }
    if (tally["skips_in_a_row"] >= kMostSkipsInARow) {
      give_up(history_.next_epoch,
              fmt::format("the loss or its gradient was not finite {} times in a row", kMostSkipsInARow));
    }
    // One is bad luck, however short the epoch.
    if (tally["skips"] > std::max<int64_t>(1, per_epoch_ / 10)) {
      give_up(history_.next_epoch,
              fmt::format("the loss or its gradient was not finite in {} of its first {} updates",
                          tally["skips"], pace.batch + 1));
    }
    impl_.metrics.merge(batch.metrics(), "batch_");
    impl_.metrics.merge(tally["count.loss"] > 0 ? tally.metrics() : batch.metrics(), "train_");
    impl_.metrics.set("lr", rates_.front());
    rates_.pop_front();
    impl_.progress = at(pace.batch);
    impl_.pace = pace;
    notify(learner_, &Callback::after_step);
  }

  Requests train_until(Pipeline& pipeline, int64_t end) try {
    return pipeline.run_until(end);
  } catch (const Error& error) {
    if (!is_out_of_memory(error)) throw;
    const Economy now{training_.options().layout, learner_.recipe().shard_weights};
    const std::optional<Economy> wanted =
        economized(now, impl_.engine.training_memory(), memory_capacity(learner_.devices()));
    if (!wanted) throw;
    refuse("{}: try {}", error.what(), options_for(*wanted, now));
  }

  // Runs what is left of the epoch's updates. Returns whether the fit goes on.
  bool train_epoch() {
    const int64_t end = std::min(per_epoch_, impl_.last_step - at(0).step());
    impl_.progress = at(history_.next_update);
    if (history_.next_update == 0) notify(learner_, &Callback::before_epoch);
    if (history_.next_update >= end) return true;
    if (options_.solve) {
      history_.tally = Tally({{"sum.loss", options_.solve(learner_)}, {"count.loss", 1}});
      history_.next_update = end;
      history_.is_scored = false;
      return true;
    }
    choose_frozen_groups();
    compile_every_size();

    const auto stage = [&](const HostBatch& batch, int64_t update, const std::optional<Requests>& requests) {
      const Occasion occasion = impl_.occasion_at(at(update), schedules_);
      rates_.push_back(occasion.scheduled["lr"]);
      return impl_.stage_update(batch, training_.options().layout, occasion, requests);
    };
    const auto finish = [&](const Arrays& results, const std::vector<int64_t>& /*indices*/,
                            const Pace& pace) { take_results(results, pace); };
    const int order = history_.fit % 1000 * kEpochsPerFit + history_.next_epoch;
    Pipeline pipeline(learner_.devices(), training_, order, history_.next_update, impl_.pending, stage,
                      finish);
    const int64_t interval = options_.checkpoint_interval > 0 ? options_.checkpoint_interval : per_epoch_;
    while (history_.next_update < end) {
      heard_.add(train_until(pipeline, std::min(end, (history_.next_update / interval + 1) * interval)));
      history_.next_update = std::exchange(heard_[Requests::end_epoch], 0) > 0 ? end : pipeline.next();
      history_.is_scored = false;
      const bool must_end = heard_[Requests::stop] > 0 || heard_[Requests::end_fit] > 0;
      if ((must_end || history_.next_update < end) && !checkpoint()) return false;
    }
    return true;
  }

  Evaluation score(Weights which) {
    return run_evaluation(learner_, *validation_, impl_.validator, which, heard_);
  }

  // The scores of the average, unless it loses its contest with the trained weights.
  Evaluation score_average(const Evaluation& trained, const std::string& contest) {
    Evaluation average = score(Weights::averaged);
    if (!average.metrics.contains(contest)) return average;
    const double own = trained.metrics[contest];
    const double averaged = average.metrics[contest];
    history_.average_is_worse =
        ranking_by(learner_.recipe().task, contest).is_rising ? averaged < own : averaged > own;
    Evaluation better = history_.average_is_worse ? trained : average;
    better.metrics.merge({{"trained_" + contest, own}, {"ema_" + contest, averaged}});
    return better;
  }

  Dict<double> validate() {
    notify(learner_, &Callback::before_validation);
    Evaluation found = score(Weights::trained);
    const std::optional<EmaOptions>& ema = learner_.recipe().ema;
    const bool has_trained = !history_.is_scored || !history_.epochs.empty();
    if (ema && has_trained && is_sound(found)) found = score_average(found, ema->contest);
    if (!is_sound(found)) give_up(history_.next_epoch, "the validation loss is not finite");
    impl_.validation_outputs = found.outputs;
    impl_.metrics.merge(found.metrics, "eval_");
    if (heard_[Requests::stop] == 0) notify(learner_, &Callback::after_validation);
    return found.metrics;
  }

  // No step follows that could carry these.
  void agree_on_requests() {
    const std::array own = std::exchange(impl_.pending, {}).values;
    for (const Arrays& host : learner_.devices().gather(
             {{"requests", Array::of<int32_t>({own.begin(), own.end()}, {std::ssize(own)})}})) {
      Requests theirs;
      std::ranges::copy(host["requests"].values<int32_t>(), theirs.values.begin());
      heard_.add(theirs);
    }
    heard_[Requests::end_epoch] = 0;
  }

  // Validates, and gives the epoch its row. Returns whether the fit goes on.
  bool close_epoch() {
    const int epoch = history_.next_epoch;
    const Tally& tally = history_.tally;
    if (tally["skips"] > 0 && tally["count.loss"] == 0)
      give_up(epoch, "the loss or its gradient was never finite");
    if (tally["skips"] > 0 && learner_.devices().rank() == 0)
      logging::warn("{} updates of epoch {} were not finite, and were skipped", tally["skips"], epoch);
    EpochRow row{.epoch = epoch,
                 .train = tally.metrics(),
                 .lr = impl_.occasion_at(at(history_.next_update), schedules_).scheduled["lr"]};
    if (tally["skips"] > 0) row.train.set("skipped_updates", tally["skips"]);
    const bool is_last = at(history_.next_update).step() >= impl_.last_step;
    if (validation_ != nullptr && (is_last || (epoch + 1) % options_.validation_interval == 0))
      row.eval = validate();
    if (heard_[Requests::stop] > 0) return checkpoint();

    // An epoch that was cut short and resumed has one row.
    std::erase_if(history_.epochs, [&](const EpochRow& earlier) { return earlier.epoch >= epoch; });
    history_.epochs.push_back(row);
    history_.is_scored = true;
    impl_.progress = at(history_.next_update);
    impl_.metrics.merge(row.train, "train_");
    if (history_.next_update == per_epoch_) {
      history_.next_epoch = epoch + 1;
      history_.next_update = 0;
      history_.tally = Tally();
    }
    notify(learner_, &Callback::after_epoch);
    agree_on_requests();
    return checkpoint();
  }

  Learner& learner_;
  Learner::Impl& impl_;
  History& history_;
  Loader& training_;
  Loader* validation_;
  const Fit& options_;
  int64_t per_epoch_;
  Dict<Schedule> schedules_;
  Requests heard_;
  std::optional<int> compiled_for_;  ///< The frozen groups with which every size has been compiled.
  std::deque<double> rates_;         ///< Of the updates that are under way.
};

}  // namespace

void run_fit(Learner& learner, Loader& training, Loader* validation, int epochs, const Fit& options) {
  if (epochs < 1 || epochs >= kEpochsPerFit)
    refuse("a fit cannot have {} epochs; give 1 to {}", epochs, kEpochsPerFit - 1);
  if (options.validation_interval < 1)
    refuse("`validation_interval` is {}; it must be at least 1", options.validation_interval);
  if (!training.options().training)
    refuse("this Loader does not shuffle; train with one from Learner::loaders, or set its `training`");
  impl_of(learner).pending = {};
  Fitting(learner, training, validation, epochs, options).run();
}

}  // namespace sculler
