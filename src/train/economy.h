#pragma once

#include "runtime/estimate.h"
#include "sculler/data/loader.h"

namespace sculler {

/// The settings that decide how much memory an update takes, whatever its size.
struct Economy {
  BatchLayout layout{};
  bool shard_weights = false;
};

/// Settings that should bring a step that `needs` so much within `capacity` bytes, if there are any. Where
/// either is 0, for unknown, the batch is halved.
std::optional<Economy> economized(const Economy& now, const Estimate& needs, int64_t capacity);

/// The options that differ, as "`batch_size` 64 `grad_accum_steps` 2".
std::string options_for(const Economy& wanted, const Economy& now);

}  // namespace sculler
