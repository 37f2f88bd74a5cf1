#pragma once

#include "lower/lower.h"
#include "runtime/estimate.h"

namespace sculler {

/// Hardware to compile for, which need not be here.
struct Target {
  std::string name;
  std::string platform;
  std::string topology;     ///< As the plugin spells it.
  std::string chip_config;  ///< How a TPU's cores make devices.
  int chips = 1;
  int devices = 1;
  int64_t memory_bytes = 0;  ///< What a program can have of one device.
  int slices = 1;            ///< The chips are of one slice, and the devices of all.
  double hertz = 0;          ///< Of a TPU whose clock is known.

  bool has_several_hosts() const { return platform == "tpu" && chips * slices > 4; }
};

/// From a TPU's product name, such as "v4-32", or "h100", which is a host of eight.
Target find_target(const std::string& name, int slices = 1);

/// Those that a run there takes, if they all agree with their portable forms.
lower::Lowerings overrides_for(const Target& target);

/// What follows from an Estimate for a step of `device_batch` images on each device.
struct Forecast {
  std::optional<int64_t> largest_batch{};     ///< As though all temporaries grew with it, which errs low.
  std::optional<double> images_per_second{};  ///< Of one device, by compute alone.
};

Forecast forecast(const Target& target, const Estimate& estimate, int device_batch);

/// Compiles a portable module for the first `devices` devices of a target.
Estimate compile_for(const Target& target, int devices, const lower::Module& module);

}  // namespace sculler
