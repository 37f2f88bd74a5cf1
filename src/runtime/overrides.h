#pragma once

#include "cuda/cuda.h"
#include "sculler/base/error.h"
#include "sculler/runtime/devices.h"

// A GPU's overrides rest on its driver and libraries, so none is trusted before it has been seen to work.
namespace sculler {

std::vector<std::string> override_names(const Devices& devices);

/// Runs an override's specimens with it and without, and returns their distance. It throws unless they agree.
double compare_override(const Devices& devices, Name name, DType compute);

/// Says why in the log.
void drop_override(const Devices& devices, Name name, const Error& reason);

/// Lowers with the overrides that agree on these devices. It compares those that the module needs, unless
/// that has been done on such a card with such libraries, and drops the ones that fail. Every host must call
/// it. `uses` becomes those that the module has.
lower::Module lower_with_overrides(const Devices& devices, std::set<cuda::Use>& uses,
                                   const std::function<lower::Module(const lower::Lowerings&)>& lower_with);

}  // namespace sculler
