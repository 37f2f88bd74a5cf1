#pragma once

#include "data/loader.h"

// Training on pictures of several sizes.
namespace sculler {

/// Each fit has its own orders of the data: its epochs are numbered from a multiple of this.
inline constexpr int kEpochsPerFit = 1'000'000;

/// Refuses a setting that is out of range.
void check(const SizeSchedule& sizes);

/// The chance of each size in an epoch.
std::vector<double> size_chances(const SizeSchedule& sizes, int epoch);

/// Of `train_batch_sizes`, over the run.
double mean_batch_size(const SizeSchedule& sizes);

/// For each size, the options of a loader that has only that one. Without a schedule, `options` themselves.
std::vector<LoaderOptions> options_by_size(const LoaderOptions& options);

/// The size of each of an epoch's batches, as a place among those.
std::vector<int> draw_sizes(const LoaderOptions& options, int epoch, int64_t batches);

}  // namespace sculler
