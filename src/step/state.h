#pragma once

#include "checkpoint/names.h"
#include "checkpoint/weights.h"
#include "sculler/train/recipe.h"
#include "step/packing.h"

// What a run carries from update to update, as one dictionary.
namespace sculler {

std::vector<std::string> state_prefixes();

/// Its model's, as it trains that.
ModelOutline outline_of(const Recipe& recipe);

/// The variables that training needs besides the model's and the step's, with their prefixes.
Dict<Variable> training_variables(const Recipe& recipe, const Dict<Variable>& model);

/// How the small entries of a state lie on the devices. A parameter has the same place in the vectors of the
/// weights, the gradients, each moment and the average, so that whole vectors are updated at once.
Packing packing_of_state(const Dict<Variable>& state);

/// The variables that a program takes, and the buffers in which it takes them.
struct StateLayout {
  StateLayout() = default;
  explicit StateLayout(Dict<Variable> state);

  Dict<Variable> variables;
  Packing packing;
  Dict<Shape> buffers;  ///< The packing's vectors, and then the other variables.
};

/// The starts of the names of what a recipe divides among the devices, unless it is packed.
std::vector<std::string> sharded_prefixes(const Recipe& recipe);

/// The axes along which the devices that are being traced for divide the trained weights.
Dict<int> weight_axes(const Recipe& recipe, const Dict<Variable>& model);

bool starts_with_any(Name name, const std::vector<std::string>& prefixes);

}  // namespace sculler
