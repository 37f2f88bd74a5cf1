#pragma once

#include <nlohmann/json.hpp>

#include "lower/lower.h"
#include "sculler/run/setup.h"
#include "train/economy.h"

// What can be tried before a run.
namespace sculler {

struct InputRate {
  double per_second;
  double per_cpu_second;
};

/// Fills the cache with the loader's `samples`, and then reads whole epochs for at least so long.
InputRate time_loader(Loader& loader, int64_t samples, double seconds);

/// Of a few of the training pictures, from the cache, on this machine.
double images_per_core(const Setup& setup);

struct StepTime {
  double seconds;
  int64_t steps = 0;
  nlohmann::ordered_json profile{};
};

struct Trial {
  double seconds = 10;           ///< About how long.
  int64_t steps = INT32_MAX;     ///< At most.
  std::string profile_folder{};  ///< With one, it makes a Profile.
};

/// Times updates on noise.
StepTime time_step(const Setup& setup, Learner& learner, const Trial& trial);

/// Times the way from a batch of noise on the host to its logits there.
StepTime time_inference(const Setup& setup, Learner& learner, const Trial& trial);

/// The training step for devices that need not be here.
lower::Module lowered_step(const Setup& setup, Recipe recipe, const Economy& economy, bool has_several_hosts,
                           const lower::Lowerings& overrides);

/// Checks transfers, collectives, operations, training and a checkpoint, and says how each went. Every host
/// must call it.
Dict<std::string> run_self_test(const Devices& devices);

}  // namespace sculler
