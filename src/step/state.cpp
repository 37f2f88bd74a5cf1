#include "step/state.h"

#include <fmt/format.h>

#include "checkpoint/adapters.h"
#include "graph/join.h"
#include "lower/lower.h"
#include "sculler/graph/ops.h"
#include "step/ema.h"
#include "step/loss_scale.h"

namespace sculler {

std::vector<std::string> state_prefixes() {
  return {std::string(kModel), std::string(kOptimizer), std::string(kEma), std::string(kStepState),
          std::string(kScaler)};
}

ModelOutline outline_of(const Recipe& recipe) {
  ModelOutline outline = outline_of(recipe.model);
  outline.variables = with_adapters(outline.variables, recipe.model.info(), recipe.lora);
  return outline;
}

Dict<Variable> training_variables(const Recipe& recipe, const Dict<Variable>& model) {
  Dict<Variable> variables;
  const auto optimize = [&](Scope s) {
    Tensors params;
    for (const auto& [name, variable] : model) {
      if (variable.trained) params.set(name, full(variable.shape.dims, 0));
    }
    recipe.optimizer(s, params, params);
  };
  variables.merge(declare(optimize), kOptimizer);
  if (recipe.ema) {
    variables.merge(model, kEma);
    variables.set(std::string(kEma) + std::string(kEmaUpdates),
                  {{DType::i32, {}}, constant(0), /*trained=*/false});
  }
  if (recipe.compute == DType::f16) variables.merge(loss_scale_variables(), kScaler);
  return variables;
}

Packing packing_of_state(const Dict<Variable>& state) {
  Dict<Shape> shapes;
  for (const auto& [name, variable] : state) {
    // A step's own state differs from step to step, and the average must be able to stand for the model.
    const bool stays_alone = name.starts_with(kStepState) || name == std::string(kEma).append(kEmaUpdates);
    if (!stays_alone) shapes.set(name, variable.shape);
  }
  return packing_of(shapes, [&](Name name) {
    const size_t first_dot = name.find('.');
    if (name.starts_with(kOptimizer)) return std::string(name.substr(0, name.find('.', first_dot + 1)));
    return fmt::format("{}.{}", name.substr(0, first_dot), state[name].trained ? "trained" : "carried");
  });
}

StateLayout::StateLayout(Dict<Variable> state)
    : variables(std::move(state)), packing(packing_of_state(variables)) {
  Dict<Shape> taken;
  for (const auto& [name, members] : packing) {
    buffers.set(name, shape_of_vector(members));
    taken.merge(members);
  }
  for (const auto& [name, variable] : variables) {
    if (!taken.contains(name)) buffers.set(name, variable.shape);
  }
}

std::vector<std::string> sharded_prefixes(const Recipe& recipe) {
  if (recipe.shard_weights) return {std::string(kModel), std::string(kOptimizer), std::string(kEma)};
  if (recipe.shard_optimizer) return {std::string(kOptimizer), std::string(kEma)};
  return {};
}

Dict<int> weight_axes(const Recipe& recipe, const Dict<Variable>& model) {
  Dict<int> axes;
  for (const auto& [name, variable] : model) {
    if (!recipe.shard_weights || !variable.trained || graph::is_small(variable.shape)) continue;
    if (const auto axis = lower::shard_axis_for(variable.shape.dims, graph::current_trace().devices))
      axes.set(name, *axis);
  }
  return axes;
}

bool starts_with_any(Name name, const std::vector<std::string>& prefixes) {
  return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

}  // namespace sculler
