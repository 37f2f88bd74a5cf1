#pragma once

#include "cli/commands/commands.h"
#include "cli/options/options.h"

// What the commands that take `train`'s flags share.
namespace sculler::cli {

enum class Purpose {
  pictures,  ///< Only to look at them, so they need no labels.
  planning,  ///< No device is used, and no other host.
  stepping,  ///< The step is run, on all hosts.
  training,  ///< And the run is saved.
};

struct Opened {
  Run run;
  Material material;
};

/// Declares `train`'s flags over `options`, parses all of the call's, and waits for any other hosts.
Cluster read_flags(Call& call, TrainFlags& options, Purpose purpose);

/// After that, finds the model and opens any data.
Opened open_run_as_read(Call& call, TrainFlags& options, Purpose purpose, const Cluster& hosts);

/// Both.
Opened open_run(Call& call, TrainFlags& options, Purpose purpose);

/// Refuses a command that names no data.
const Data& data_of(const Material& material);

/// Applies the preset, for a command that uses none of its `devices`.
Setup set_up(Call& call, TrainFlags& options, const Material& material, int devices);

/// The same, between which and the plan the devices are opened, unless they are `open`.
std::pair<Setup, Devices> set_up_on_devices(Call& call, TrainFlags& options, const Material& material,
                                            const std::optional<Devices>& open = {});

/// With an App's changes.
Recipe recipe_for(const Call& call, const Setup& setup, DType compute, int64_t updates_per_epoch = 1);

struct Trained {
  Result result;
  RunResult run;
  Dataset validation;
};

/// One run, from flags that have been read. It opens the devices, unless an earlier run has.
Trained train_once(Call& call, TrainFlags& options, const Cluster& hosts, std::optional<Devices>& open);

/// A run for each fold. `unread` is the call as it was before `options` were read from it.
Result train_folds(const Call& unread, const TrainFlags& options, const Cluster& hosts);

}  // namespace sculler::cli
