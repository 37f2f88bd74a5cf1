#pragma once

#include <optional>

#include "runtime/traffic.h"

namespace sculler {

/// What a compiler says of a program.
struct Estimate {
  bool fits = true;
  int64_t memory_bytes = 0;     ///< On each device. For a program that does not fit, it may be too low.
  int64_t temporary_bytes = 0;  ///< The part of that which only lives during a run.

  /// The TPU compiler's own figure for one run. Loop bodies count once, and collectives not at all.
  std::optional<double> cycles{};

  std::optional<Traffic> traffic{};  ///< On a GPU.
};

}  // namespace sculler
