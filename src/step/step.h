#pragma once

#include "sculler/graph/collectives.h"
#include "sculler/train/recipe.h"
#include "step/state.h"

namespace sculler {

// A program's inputs are the state, and what has these prefixes.
inline constexpr Name kRows = "rows.";         ///< The batch, which is split over the devices.
inline constexpr Name kDrawn = "drawn.";       ///< The random choices for its rows, likewise.
inline constexpr Name kScheduled = "scalar.";  ///< The schedules' values.
inline constexpr Name kFrozen = "frozen.";     ///< A frozen model's name, a dot, and its weights' names.

// Its outputs are the state, what has kSum or kCount, and what has this.
inline constexpr Name kEmitted = "emitted.";

// The gradients have this, until the optimizer takes them.
inline constexpr Name kGradient = "gradient.";

inline constexpr int kMostTestViews = 10;

/// What a step is run on, and what it has done so far.
struct Step::Impl {
  const Recipe& recipe;
  Scope own;
  Pass pass;        ///< For the model.
  Tensors weights;  ///< With the statistics as the last training pass left them.
  Tensors frozen;
  Tensor samples;  ///< In the update, on all devices.
  Tensors params{};
  Tensor loss_scale{};
  bool is_rehearsal = false;  ///< Whether only its state and its metrics' names are wanted.

  Tensor mask{};
  int64_t block = 0;  ///< The one in which it began.
  Tensor first_loss{};
  std::optional<Tensors> gradients{};
  Tensors totals{};  ///< Under kSum and kCount.
  Tensors emitted{};

  /// Makes a Batch of one device's rows, and runs `function` on it.
  void run(const StepFn& function, const Tensors& inputs);
};

/// What must be known of a step before it is traced for real.
struct StepOutline {
  Dict<Variable> state{};
  Dict<DType> totals{};
};

/// `inputs` are the shapes of one device's rows and choices, and of everything else that the host gives.
StepOutline outline_of(const StepFn& step, bool training, const Recipe& recipe, const ModelOutline& model,
                       const Dict<Shape>& inputs);

/// The inputs that are split over the devices.
Tensors split_inputs(const Tensors& inputs);

/// Runs `body` on every device, with its part of those and of the weights that have `axes`. Its outputs are
/// whole, unless `options` split them or they are those weights' gradients.
Tensors on_each_device(const TensorFn& body, const Tensors& inputs, const PerDevice& options,
                       const Dict<int>& axes);

/// Within that, all the model's weights, whole.
Tensors whole_weights(const Tensors& inputs, const Tensors& own_inputs, const Dict<int>& axes);

/// Sums what the devices have found, and takes the largest of each of their "requests", if the program has
/// those.
Tensors combine_devices(const Tensors& found, const Tensors& own_inputs);

/// A step that changes nothing. It returns its totals, the count "samples", and what it emitted.
TensorFn evaluation_program(const StepFn& step, const Recipe& recipe, const ModelOutline& model);

}  // namespace sculler
