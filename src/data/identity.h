#pragma once

#include <vector>

#include "data/data.h"
#include "image/picture.h"

/// Knowing pictures by their content.
namespace sculler {

/// Never 0, and the same whatever the picture's name, container or preprocessing. Models store it, so it may
/// never change. It is the checksum of the picture's stored form, which a pack's index has already.
uint64_t digest_of(const Picture& picture);

/// Each sample's, or 0 for one that cannot be read.
std::vector<uint64_t> digests_of(const Dataset& dataset, int threads);

// A copy is a sample with the very bytes of another. Only those that the data set's sizes, checksums and a
// few bytes cannot tell apart are read. Large remote data is not: its checksums decide, and with none it has
// no copies.

/// For each sample, the place of the first that it is a copy of, or else its own.
std::vector<int64_t> originals_of(const Dataset& dataset, int threads);

/// The rising places in `validation` of pictures that are also in `train`, another split of the same data.
std::vector<int64_t> copies_of_training(const Dataset& validation, const Dataset& train, int threads);

/// The samples that must stay together, because they share a group or a place in `originals`, in an order
/// that depends on the seed and their names alone.
std::vector<std::vector<int64_t>> shuffled_bundles(const Dataset& dataset, std::vector<int64_t> originals,
                                                   uint64_t seed);

/// The hold-out of models that record only its fraction and seed. It looks at names alone, so it parts
/// copies, and can take all of a rare class.
HeldOut hold_out_by_names(const Dataset& dataset, double fraction, uint64_t seed);

}  // namespace sculler
