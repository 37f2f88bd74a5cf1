#pragma once

#include "lower/lower.h"
#include "sculler/data/loader.h"
#include "step/requests.h"
#include "step/step.h"

// What the host gives a step besides the state.
namespace sculler {

struct StepInputs {
  Arrays split;
  Arrays replicated;
};

/// Which update of a run this is. All its random choices follow from that and the seed.
struct Occasion {
  int fit = 0;  ///< How many calls of `fit` came before.
  Progress progress{};
  Dict<double> scheduled{};
};

/// `places` are those of this host's devices. With several hosts, a step carries `requests` between them.
StepInputs training_inputs(const Recipe& recipe, const HostBatch& batch, const BatchLayout& layout,
                           const Occasion& occasion, const std::vector<int>& places,
                           const std::optional<Requests>& requests);

StepInputs evaluation_inputs(const HostBatch& batch, int64_t number, int devices,
                             const std::optional<Requests>& requests);

/// The frozen models' weights, under kFrozen.
Arrays frozen_weights(const Recipe& recipe);

/// The shapes that outline_of takes, for a device with `rows` at once.
Dict<Shape> shapes_on_device(const StepInputs& inputs, const Arrays& frozen, int64_t rows);

/// How the host's scalars travel.
Packing packing_of_inputs(const StepInputs& inputs);

/// A training step, and the variables that it takes and returns. Those and the host's scalars are packed.
struct TrainingStep {
  TensorFn function;
  Dict<Variable> state;
};

TrainingStep build_training_step(const Recipe& recipe, const StepInputs& inputs, const Arrays& frozen,
                                 const BatchLayout& layout, int frozen_groups);

/// A full batch of noise for a loader of these options, with the fields of `sample` in every row.
HostBatch synthetic_batch(const LoaderOptions& options, int64_t classes, const Arrays& sample = {});

/// The names of what the recipe's evaluation step records for such batches.
std::vector<std::string> evaluation_metrics(const Recipe& recipe, const Arrays& sample);

/// The training step as StableHLO for devices that need not be here, with their overrides. Of several sizes,
/// it is for the largest batch.
lower::Module lower_training_step(const Recipe& recipe, LoaderOptions loading, const Arrays& sample,
                                  bool has_several_hosts, const lower::Lowerings& overrides);

}  // namespace sculler
