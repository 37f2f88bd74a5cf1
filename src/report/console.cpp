#include "sculler/report/console.h"

#include <cmath>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "sculler/train/learner.h"

namespace sculler {
namespace {

constexpr int kBarWidth = 16;
constexpr double kSecondsBetweenBars = 0.1;

// What happened between two reports of one pass.
Pace since(const Pace& before, Pace now) {
  if (now.finished == 1) return now;
  now.samples -= before.samples;
  now.seconds -= before.seconds;
  now.starved_seconds -= before.starved_seconds;
  return now;
}

double per_batch(double total, const Pace& pace) { return total / pace.finished; }

// "45s", "3m07s" or "2h05m".
std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

// Each of validation's metrics in the batch, and then so far.
std::string scores_so_far(const Dict<double>& metrics) {
  static const Dict<std::string> timms_names{{"loss", "Loss"}, {"top1", "Acc@1"}, {"top5", "Acc@5"}};
  std::string text;
  for (const auto& [name, so_far] : metrics.under("eval_")) {
    if (name == "samples" || !metrics.contains("batch_" + name)) continue;
    text += fmt::format("  {}: {:>7.3f} ({:>{}.3f})", timms_names.contains(name) ? timms_names[name] : name,
                        metrics["batch_" + name], so_far, name == "loss" ? 6 : 7);
  }
  return text;
}

std::string scores_of_epoch(const Dict<double>& eval) {
  std::string text;
  const Dict<double> trained = eval.under("trained_");
  for (const auto& [name, value] : eval) {
    if (name.starts_with("trained_") || name.starts_with("ema_")) continue;
    if (name == "top1") text += fmt::format(", top-1 {:.2f}%", value);
    if (name != "samples" && name != "top1" && !name.ends_with("top5") &&
        (!name.ends_with("loss") || eval.size() == 2 + 2 * trained.size()))
      text += fmt::format(", {} {:.4g}", name == "loss" ? "validation loss" : name, value);
  }
  if (!eval.empty()) text += fmt::format(" of {} images", eval["samples"]);
  for (const auto& [name, value] : trained) {
    if (eval.contains("ema_" + name))
      text += fmt::format(" ({}: {:.4g} as trained, {:.4g} averaged)", name, value, eval["ema_" + name]);
  }
  return text;
}

class Console : public Callback {
 public:
  explicit Console(int interval) : interval_(interval) {}
  ~Console() override { logging::show_status(""); }

  void after_step(Learner& learner) override {
    const Pace& pace = training_ = learner.pace();
    const Pace last = since(std::exchange(previous_, pace), pace);
    const int epoch = learner.progress().epoch;
    const int64_t updates_left = learner.last_step() - learner.progress().step() - 1;
    const double validations_left = std::ceil(static_cast<double>(updates_left) / pace.batches);
    const double seconds_left =
        updates_left * per_batch(pace.seconds, pace) + validations_left * validation_seconds_;
    show_bar(fmt::format("Epoch {}", epoch), pace, seconds_left);
    if (!is_due(pace) && updates_left > 0) return;
    logging::info(
        "Train: {} [{:>4}/{} ({:>3.0f}%)]  Loss: {:#.3g} ({:#.3g})  Time: {:.3f}s, {:>7.2f}/s  "
        "({:.3f}s, {:>7.2f}/s)  LR: {:.3e}  Data: {:.3f} ({:.3f})  Left: {}",
        epoch, pace.batch, pace.batches, 100.0 * (pace.batch + 1) / pace.batches,
        learner.metric("batch_loss"), learner.metric("train_loss"), last.seconds, last.images_per_second(),
        per_batch(pace.seconds, pace), pace.images_per_second(), learner.metric("lr"), last.starved_seconds,
        per_batch(pace.starved_seconds, pace), format_duration(seconds_left));
  }

  void after_validation_batch(Learner& learner) override {
    const Pace& pace = learner.pace();
    const bool is_average = pace.is_of_average;
    const double seconds = since(std::exchange(previous_, pace), pace).seconds;
    validation_seconds_ = is_average ? 2 * pace.seconds : pace.seconds;
    show_bar("Validating", pace, (pace.batches - pace.finished) * per_batch(pace.seconds, pace));
    if (!is_due(pace)) return;
    logging::info("Test{}: [{:>4}/{}]  Time: {:.3f} ({:.3f}){}", is_average ? " (EMA)" : "", pace.batch,
                  pace.batches - 1, seconds, per_batch(pace.seconds, pace), scores_so_far(learner.metrics()));
  }

  void after_validation(Learner& /*learner*/) override { logging::show_status(""); }

  void after_epoch(Learner& learner) override {
    const EpochRow& row = learner.history().back();
    const std::string speed = fmt::format(" Trained for {} at {:.0f} img/s, {:.0f}% of it waiting for input.",
                                          format_duration(training_.seconds), training_.images_per_second(),
                                          100 * training_.starved_share());
    logging::info("Epoch {}: loss {:.4f}{}.{}", row.epoch,
                  row.train.contains("loss") ? row.train["loss"] : NAN, scores_of_epoch(row.eval),
                  training_.finished > 0 ? speed : "");
  }

  void after_fit(Learner& /*learner*/) override { logging::show_status(""); }

 private:
  bool is_due(const Pace& pace) const {
    return pace.batch % interval_ == 0 || pace.batch + 1 == pace.batches;
  }

  void show_bar(const std::string& title, const Pace& pace, double seconds_left) {
    if (wall_seconds() < bar_shown_at_ + kSecondsBetweenBars) return;
    bar_shown_at_ = wall_seconds();
    std::string bar;
    for (int cell = 0; cell < kBarWidth; ++cell)
      bar += cell * pace.batches < kBarWidth * (pace.batch + 1) ? "█" : "░";
    logging::show_status(fmt::format("{} {} {}/{}  {:.0f} img/s  {} left  input wait {:.0f}%", title, bar,
                                     pace.batch + 1, pace.batches, pace.images_per_second(),
                                     format_duration(seconds_left), 100 * pace.starved_share()));
  }

  int interval_;
  Pace previous_;  ///< At the batch before, in this pass.
  Pace training_;
  double validation_seconds_ = 0;
  double bar_shown_at_ = 0;
};

}  // namespace

std::shared_ptr<Callback> console(int interval) {
  if (interval < 1) refuse("the log's interval is {}; it must be at least 1", interval);
  return std::make_shared<Console>(interval);
}

}  // namespace sculler
