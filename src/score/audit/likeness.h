#pragma once

#include "sculler/data/loader.h"
#include "sculler/runtime/devices.h"

// Pictures that are too like another, and those that are like no other. Every host must make the same calls.
namespace sculler {

/// For each picture, the place of the first that it is a copy of, at any size and quality; or else its own.
std::vector<int64_t> near_originals_of(const Devices& devices, const Dataset& pictures,
                                       const LoaderOptions& reading);

/// The rows of `features` that lie far from all but their copies, each with how many usual deviations that
/// is.
std::vector<std::pair<int64_t, double>> find_outliers(const Devices& devices, const Array& features,
                                                      const std::vector<int64_t>& originals);

}  // namespace sculler
