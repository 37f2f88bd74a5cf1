#pragma once

#include <cstdint>
#include <string_view>

namespace sculler {

/// The work of one run of a program on one GPU. A loop's body counts once for each turn, and a conditional as
/// its costliest branch.
struct Traffic {
  int64_t kernels = 0;
  int64_t bytes = 0;  ///< Of each kernel's operands and results, whole even where it touches only a part.
  bool is_partial = false;  ///< Whether a loop's turns are unknown, and so counted as one.
};

/// From a serialised HloModuleProtoWithConfig, after XLA's optimisations.
Traffic traffic_of(std::string_view program);

}  // namespace sculler
