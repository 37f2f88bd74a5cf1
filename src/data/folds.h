#pragma once

#include "sculler/data/dataset.h"

namespace sculler {

/// Each sample's fold, from 0 to `count` - 1. Each has about the same share of every class, or of low and
/// high numbers. A group stays in one fold, and so do the samples that have the same place in `originals`. A
/// fold is empty only if there are too few of those.
std::vector<int> folds_of(const Dataset& dataset, std::vector<int64_t> originals, int count, uint64_t seed);

/// For each sample, whether the other folds have something to teach about each of its classes.
std::vector<bool> taught_by_other_folds(const Dataset& dataset, const std::vector<int>& folds);

}  // namespace sculler
