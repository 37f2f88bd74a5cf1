#include "data/order.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "data/block_shuffle.h"

namespace sculler {
namespace {

/// Takes each sample `repeats` times in a row, and then spreads the copies over their update, so that they
/// reach different devices as they do in timm.
std::vector<int64_t> with_repeats(const std::vector<int64_t>& order, int repeats, int64_t update) {
  std::vector<int64_t> repeated;
  repeated.reserve(order.size());
  for (int64_t first = 0; first < std::ssize(order); first += update) {
    const int64_t end = std::min(first + update, std::ssize(order));
    for (int copy = 0; copy < repeats; ++copy) {
      for (int64_t position = first + copy; position < end; position += repeats) {
        repeated.push_back(order[position / repeats]);
      }
    }
  }
  return repeated;
}

}  // namespace

void shuffle(std::span<int64_t> values, Random random) {
  for (int64_t left = std::ssize(values); left > 1; --left)
    std::swap(values[left - 1], values[random.below(left)]);
}

bool shuffles_blocks(const Dataset& dataset, const LoaderOptions& options) {
  static constexpr int64_t kManyFiles = 100'000;
  if (options.shuffle == "full" || options.shuffle == "blocks") return options.shuffle == "blocks";
  if (options.shuffle != "auto")
    refuse("`shuffle` must be auto, full or blocks, but is '{}'", options.shuffle);
  if (!dataset.prefetch) return false;
  if (!dataset.place) return dataset.size > kManyFiles;
  for (int64_t index = 0; index < dataset.size; ++index) {
    if (dataset.place(index) > kMostBytesShuffledFully) return true;
  }
  return false;
}

int64_t epoch_length(const Dataset& dataset, const LoaderOptions& options) {
  static constexpr int64_t kRepeatsRounding = 256;  // timm's RepeatAugSampler
  if (!options.training) return dataset.size;
  const BatchLayout& layout = options.layout;
  const int64_t unit = layout.global_batch ? layout.global_batch : layout.devices * layout.device_batch;
  const int64_t samples = std::min(dataset.size, options.epoch_samples.value_or(dataset.size));
  const int64_t rounded = samples / kRepeatsRounding * kRepeatsRounding;
  const int64_t length = options.repeats > 0 && rounded >= unit ? rounded : samples;
  return length / unit * unit;
}

std::vector<int64_t> epoch_order(const Dataset& dataset, const LoaderOptions& options, int epoch) {
  const bool by_blocks = shuffles_blocks(dataset, options);
  if (by_blocks && !options.training) return stored_order(dataset);
  std::vector<int64_t> order(dataset.size);
  std::iota(order.begin(), order.end(), 0);
  if (!options.training) return order;

  const Random random = Random(options.seed).fold("order").fold(epoch);
  const int64_t length = epoch_length(dataset, options);
  const int64_t update = options.layout.samples();
  if (by_blocks) {
    order = block_shuffled(dataset, length, update, Random(options.seed).fold("shards"), random);
  } else {
    shuffle(order, random);
    order.resize(length);
  }
  return options.repeats > 1 ? with_repeats(order, options.repeats, update) : order;
}

}  // namespace sculler
