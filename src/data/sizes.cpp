#include "data/sizes.h"

#include <cmath>
#include <numeric>

#include "base/errors.h"
#include "data/order.h"

namespace sculler {
namespace {

std::vector<double> as_shares(std::vector<double> weights) {
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
  return weights;
}

BatchLayout scaled_layout(BatchLayout layout, double factor) {
  const bool is_padded = layout.samples() < layout.rows();
  const int samples = std::max<int>(1, std::lround(layout.samples() * factor));
  layout.device_batch = std::max<int>(1, std::lround(layout.device_batch * factor));
  if (layout.global_batch > 0)
    layout.global_batch = is_padded ? std::min(samples, layout.rows()) : layout.rows();
  return layout;
}

}  // namespace

void check(const SizeSchedule& sizes) {
  const size_t count = sizes.train_img_sizes.size();
  const std::vector<double>& weights = sizes.train_size_probs;
  for (const auto& [option, given] : {std::pair{"`train_batch_sizes`", sizes.train_batch_sizes.size()},
                                      {"`train_size_probs`", weights.size()}}) {
    if (given > 0 && given != count)
      refuse("{} has {} values; it takes one for each of the {} `train_img_sizes`", option, given, count);
  }
  const auto is_negative = [](double value) { return !(value >= 0 && std::isfinite(value)); };
  if (std::ranges::any_of(weights, is_negative) || (!weights.empty() && std::ranges::max(weights) == 0))
    refuse("`train_size_probs` cannot be negative, or all 0");
  const auto is_wild = [](int value) { return value < 1 || value > 16384; };
  if (std::ranges::any_of(sizes.train_img_sizes, is_wild) ||
      std::ranges::any_of(sizes.train_batch_sizes, is_wild))
    refuse("`train_img_sizes` and `train_batch_sizes` take 1 to 16384");
  if (sizes.train_size_schedule != "constant" && sizes.train_size_schedule != "progressive")
    refuse("`train_size_schedule` is {}; it takes constant or progressive", sizes.train_size_schedule);
  if (sizes.train_size_schedule == "progressive" && count < 2)
    refuse("a progressive `train_size_schedule` needs at least two `train_img_sizes`");
  if (is_negative(sizes.train_size_schedule_spread))
    refuse("`train_size_schedule_spread` cannot be negative");
  if (is_negative(sizes.train_size_random_mix) || sizes.train_size_random_mix > 1)
    refuse("`train_size_random_mix` is {}; it takes 0 to 1", sizes.train_size_random_mix);
}

std::vector<double> size_chances(const SizeSchedule& sizes, int epoch) {
  const int count = std::max<int>(1, std::ssize(sizes.train_img_sizes));
  std::vector<double> base =
      as_shares(sizes.train_size_probs.empty() ? std::vector<double>(count, 1) : sizes.train_size_probs);
  if (sizes.train_size_schedule == "constant") return base;

  const double centre = (count - 1) * (sizes.epochs > 1 ? std::min(1.0, epoch / (sizes.epochs - 1.0)) : 1);
  const auto squared_distance = [&](int place) { return (place - centre) * (place - centre); };
  double nearest = INFINITY;
  for (int i = 0; i < count; ++i) nearest = std::min(nearest, base[i] > 0 ? squared_distance(i) : INFINITY);
  // Measured from the nearest size that is used, so that a spread of 0 leaves that one.
  std::vector<double> chances(count);
  for (int i = 0; i < count; ++i) {
    const double excess = squared_distance(i) - nearest;
    chances[i] =
        base[i] * (excess > 0 ? std::exp(-excess / 2 / std::pow(sizes.train_size_schedule_spread, 2)) : 1);
  }
  chances = as_shares(chances);
  const double even = 1.0 / (count - std::ranges::count(base, 0.0));
  for (int i = 0; i < count; ++i)
    chances[i] = std::lerp(chances[i], base[i] > 0 ? even : 0, sizes.train_size_random_mix);
  return chances;
}

double mean_batch_size(const SizeSchedule& sizes) {
  const int epochs = std::clamp(sizes.epochs, 1, kEpochsPerFit);
  double total = 0;
  for (int epoch = 0; epoch < epochs; ++epoch) {
    const std::vector<double> chances = size_chances(sizes, epoch);
    total = std::inner_product(chances.begin(), chances.end(), sizes.train_batch_sizes.begin(), total);
  }
  return total / epochs;
}

std::vector<LoaderOptions> options_by_size(const LoaderOptions& options) {
  const SizeSchedule& sizes = options.sizes;
  check(sizes);
  if (sizes.train_img_sizes.empty()) return {options};
  if (!options.training)
    refuse("`train_img_sizes` are for training; leave them out of an evaluation's loader");
  if (options.input.height != options.input.width)
    refuse("`train_img_sizes` are square, and the input is {}x{}; leave them out, or give `img_size`",
           options.input.width, options.input.height);
  std::vector<LoaderOptions> all(sizes.train_img_sizes.size(), options);
  for (size_t i = 0; i < all.size(); ++i) {
    all[i].sizes = {};
    all[i].input.height = all[i].input.width = sizes.train_img_sizes[i];
    if (!sizes.train_batch_sizes.empty())
      all[i].layout =
          scaled_layout(options.layout, sizes.train_batch_sizes[i] / std::round(mean_batch_size(sizes)));
  }
  return all;
}

// Evenly spaced draws, which are then shuffled, so that each size has its share of every epoch.
std::vector<int> draw_sizes(const LoaderOptions& options, int epoch, int64_t batches) {
  std::vector<double> ends = size_chances(options.sizes, epoch % kEpochsPerFit);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  Random random = Random(options.seed).fold("sizes").fold(epoch);
  const double offset = random.uniform(0, 0.999999);
  std::vector<int64_t> places(batches);
  for (int64_t i = 0; i < batches; ++i)
    places[i] = std::ranges::upper_bound(ends, (i + offset) / batches * ends.back()) - ends.begin();
  shuffle(places, random);
  return {places.begin(), places.end()};
}

}  // namespace sculler
