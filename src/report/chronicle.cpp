#include "report/chronicle.h"

#include <numeric>

#include "base/log.h"
#include "base/system.h"
#include "io/storage.h"
#include "sculler/io/files.h"

namespace sculler {
namespace {

constexpr double kSecondsBetweenReports = 60;

// A bucket gets the whole of each file every time.
constexpr double kSecondsBetweenUploads = 120;

bool unless_it_fails(Name what, const std::function<void()>& work) try {
  work();
  return true;
} catch (const std::exception& error) {
  logging::warn("the run goes on without {}: {}", what, error.what());
  return false;
}

}  // namespace

Chronicle::~Chronicle() {
  with_each_sink([&](Sink& sink) { sink.close(exit_status_); });
}

void Chronicle::with_each_sink(const std::function<void(Sink&)>& use) {
  std::erase_if(sinks_, [&](const std::unique_ptr<Sink>& sink) {
    return !unless_it_fails("one of its logs", [&] { use(*sink); });
  });
}

void Chronicle::flush_sinks() {
  if (is_remote(options_.folder)) {
    // What a bucket does not take now is sent again the next time.
    for (const std::unique_ptr<Sink>& sink : sinks_)
      unless_it_fails("its newest logs", [&] { sink->flush(); });
  } else {
    with_each_sink(&Sink::flush);
  }
  flushed_at_ = wall_seconds();
}

void Chronicle::before_fit(Learner& learner) {
  if (learner.progress().step() >= learner.last_step() && learner.record().is_scored) return;
  sinks_.push_back(json_lines_sink(options_.folder));
  if (options_.tensorboard) sinks_.push_back(tensorboard_sink(options_.folder, options_.record.settings));
  if (options_.wandb)
    unless_it_fails("W&B", [&] { sinks_.push_back(wandb_sink(options_.folder, *options_.wandb)); });
  flushed_at_ = wall_seconds();
}

void Chronicle::after_step(Learner& learner) {
  const Pace& pace = learner.pace();
  speed_ = {{"images_per_second", pace.images_per_second()}, {"input_wait", 100 * pace.starved_share()}};
  rates_.push_back(learner.metric("lr"));
  const Progress at = learner.progress();
  if (at.update % options_.log_interval != 0) return;
  Reading reading{.epoch = at.epoch,
                  .step = at.step() + 1,
                  .values = {{"loss", learner.metric("batch_loss")}, {"lr", learner.metric("lr")}}};
  reading.values.merge(speed_);
  with_each_sink([&](Sink& sink) { sink.take(reading); });
  if (!is_remote(options_.folder) || wall_seconds() > flushed_at_ + kSecondsBetweenUploads) flush_sinks();
}

void Chronicle::after_epoch(Learner& learner) {
  const EpochRow& row = learner.history().back();
  Reading reading{
      .is_of_epoch = true, .epoch = row.epoch, .step = learner.progress().step(), .values = columns_of(row)};
  if (!rates_.empty())
    reading.values.set("mean_lr", std::reduce(rates_.begin(), rates_.end()) / rates_.size());
  rates_.clear();
  reading.values.merge(std::exchange(speed_, {}));
  const std::vector<EpochRow> ranked = options_.ranking.sorted(learner.record().rivals());
  if (!ranked.empty()) {
    reading.values.set(kBestEpoch, ranked[0].epoch);
    reading.values.set(kBestMetric, options_.ranking.score(ranked[0]).value_or(NAN));
  }
  with_each_sink([&](Sink& sink) { sink.take(reading); });
  if (!std::exchange(has_news_, true) && options_.tensorboard) {
    unless_it_fails("sample pictures", [&] {
      with_each_sink(
          [samples = options_.draw_samples()](Sink& sink) { sink.take_picture("samples", samples); });
    });
  }
  flush_sinks();

  if (!ranked.empty() && ranked[0].epoch == row.epoch) keep_outputs(learner, row.epoch);
  if (wall_seconds() > reported_at_ + kSecondsBetweenReports) write_report(learner);
}

void Chronicle::at_checkpoint(Learner& learner) {
  const EpochRow* scored = learner.record().scored_row();
  if (scored != nullptr && scored->epoch == kStartEpoch) keep_outputs(learner, kStartEpoch);
}

void Chronicle::keep_outputs(const Learner& learner, int epoch) {
  if (!learner.recipe().task.mistakes) return;
  best_epoch_ = epoch;
  unreported_outputs_ = learner.validation_outputs();
}

void Chronicle::review_outputs(const Learner& learner) {
  const Arrays outputs = std::exchange(unreported_outputs_, {});
  if (outputs.empty()) return;
  const Recipe& recipe = learner.recipe();
  review_ = review_of(best_epoch_, recipe.task.mistakes(outputs, options_.validation), options_.validation,
                      recipe.model.info().input);
  store_text(options_.folder + std::string(kMistakesFile), to_mistakes_json(review_));
}

// The other hosts would have to take part, and weights that are sharded may not fit on a device.
void Chronicle::add_heat_maps(const Learner& learner) {
  const Recipe& recipe = learner.recipe();
  if (learner.devices().processes() > 1 || recipe.shard_weights || recipe.task.classes == Task::Classes::none)
    return;
  review_outputs(learner);
  if (review_.worst.empty()) return;
  try {
    sculler::add_heat_maps(review_, learner, read_checkpoint(options_.folder + "/model_best").weights(),
                           options_.validation);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::input) throw;
    return;  // Not every model has a grid to map.
  }
  store_text(options_.folder + std::string(kMistakesFile), to_mistakes_json(review_));
}

void Chronicle::after_fit(Learner& learner) {
  if (has_news_ && learner.stopped_by() == 0) unless_it_fails("heat maps", [&] { add_heat_maps(learner); });
  close(learner);
}

void Chronicle::close(const Learner& learner) {
  flush_sinks();
  if (has_news_) write_report(learner);
}

void Chronicle::write_report(const Learner& learner) {
  unless_it_fails("its report", [&] {
    review_outputs(learner);
    // The history has the epochs from before a resume, which another host's disk may have the lines of.
    RunRecord record = read_run(options_.folder, options_.record);
    const std::vector<Reading> logged = std::exchange(record.epochs, {});
    if (!logged.empty() && logged[0].epoch < 0) record.epochs.push_back(logged[0]);
    for (const EpochRow& row : learner.history()) {
      const auto line = std::ranges::find(logged, row.epoch, &Reading::epoch);
      record.epochs.push_back(line != logged.end() ? *line
                                                   : Reading{.epoch = row.epoch, .values = columns_of(row)});
    }
    store_text(options_.folder + "/report.html", report_page({record}));
  });
  reported_at_ = wall_seconds();
}

}  // namespace sculler
