#include <cmath>

#include "base/errors.h"
#include "sculler/train/learner.h"
#include "train/learner.h"

namespace sculler {
namespace {

constexpr double kLossMemory = 0.98;
constexpr double kExplosion = 4;
constexpr int kLastPointsIgnored = 5;

// The longest falling subsequence ends somewhere. fastai takes it for unbroken, and goes half its length
// back.
size_t valley_of(std::span<const double> losses) {
  std::vector<int> lengths(losses.size(), 1);
  for (size_t end = 0; end < losses.size(); ++end) {
    for (size_t before = 0; before < end; ++before) {
      if (losses[end] < losses[before]) lengths[end] = std::max(lengths[end], lengths[before] + 1);
    }
  }
  const auto longest = std::ranges::max_element(lengths);
  const int64_t start = longest - lengths.begin() - *longest;
  return std::max<int64_t>(0, start + *longest / 3 + *longest / 6);
}

LrCurve search(Learner::Impl& impl, Loader& training, const LrFind& options) {
  const int64_t per_epoch = training.batches_per_epoch();
  LrCurve curve;
  double average = 0;
  for (int step = 0; step < options.steps; ++step) {
    const Progress at{static_cast<int>(step / per_epoch), step % per_epoch,
                      static_cast<int>(options.steps / per_epoch) + 1, per_epoch};
    if (at.update == 0) training.start(at.epoch);
    const double rate =
        options.start_lr * std::pow(options.end_lr / options.start_lr, 1.0 * step / options.steps);
    Occasion occasion = impl.occasion_at(at, impl.engine.recipe().schedules);
    occasion.scheduled.set("lr", rate);
    Tally batch;
    batch.add(to_host(impl.engine.stage_training(training.next().value(), training.options().layout, occasion,
                                                 impl.frozen_groups, std::nullopt)()));

    average = std::lerp(batch.metrics()["loss"], average, kLossMemory);
    if (!std::isfinite(average)) break;
    curve.rates.push_back(rate);
    curve.losses.push_back(average / (1 - std::pow(kLossMemory, step + 1)));
    if (curve.losses.back() > kExplosion * std::ranges::min(curve.losses)) break;
  }
  return curve;
}

}  // namespace

LrCurve with_suggestions(LrCurve curve, int steps) {
  const int first = steps / 10;
  const int64_t count = std::ssize(curve.losses) - first - kLastPointsIgnored;
  if (count < 2)
    refuse("the loss exploded after {} updates, too soon to suggest a rate; start from a lower one",
           curve.losses.size());
  const std::span rates = std::span(curve.rates).subspan(first, count);
  const std::span losses = std::span(curve.losses).subspan(first, count);
  // The rates are evenly spaced in their logarithm.
  int64_t steepest = 0;
  for (int64_t i = 1; i + 1 < count; ++i) {
    if (losses[i + 1] - losses[i] < losses[steepest + 1] - losses[steepest]) steepest = i;
  }
  curve.valley = rates[valley_of(losses)];
  curve.steep = rates[steepest];
  curve.minimum = rates[std::ranges::min_element(losses) - losses.begin()] / 10;
  return curve;
}

LrCurve Learner::lr_find(Loader& training, const LrFind& options) {
  if (!(options.start_lr > 0 && options.end_lr > options.start_lr) || options.steps < 10 ||
      options.steps > 10'000) {
    refuse("the search for a learning rate takes 10 to 10000 steps, from a positive rate to a higher one");
  }
  expect_loader_suits(devices(), training.options());
  const FitScope scope(*impl_, {});
  Engine& engine = impl_->engine;
  const Arrays before = engine.download();
  const LrCurve curve = search(*impl_, training, options);
  engine.forget("");
  engine.upload(before);
  return with_suggestions(curve, options.steps);
}

}  // namespace sculler
