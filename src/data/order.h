#pragma once

#include <span>
#include <vector>

#include "data/loader.h"

namespace sculler {

/// Of data that is slow to reach. It is fixed, so that hosts with different disks choose alike.
inline constexpr int64_t kMostBytesShuffledFully = int64_t{16} << 30;

/// Fisher and Yates's shuffle. The standard library's differs between implementations.
void shuffle(std::span<int64_t> values, Random random);

/// Whether the options ask for, or the data needs, a block shuffle.
bool shuffles_blocks(const Dataset& dataset, const LoaderOptions& options);

/// How many samples an epoch shows, on all hosts together.
int64_t epoch_length(const Dataset& dataset, const LoaderOptions& options);

/// The sample at each position of an epoch. Update u has the positions from u * layout.samples() on.
std::vector<int64_t> epoch_order(const Dataset& dataset, const LoaderOptions& options, int epoch);

}  // namespace sculler
