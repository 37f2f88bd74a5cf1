#pragma once

#include "graph/graph.h"

/// From a traced function to StableHLO.
namespace sculler::lower {

/// Traces other operations in a node's place, which no override sees again, or returns nothing to leave it to
/// the portable lowering. The operands have been replaced already, so one that came from an override can be
/// fused.
using Lowering =
    std::function<std::optional<graph::Values>(const graph::Node&, const graph::Values& operands)>;

using Lowerings = std::map<graph::Kind, Lowering>;

/// For each value, how many nodes and results take it.
using Uses = graph::TensorMap<int>;

/// An input or output of a program. Its shape is global.
struct Port {
  Shape shape{};
  Placement placement = Placement::replicated;

  /// For a replicated value: the axis along which the devices each store only their part of it.
  std::optional<int> shard_axis{};

  bool operator==(const Port&) const = default;
};

using Signature = Dict<Port>;

struct Options {
  int devices = 1;
  int processes = 1;  ///< See graph::Trace.
  Lowerings overrides{};

  /// An input whose name begins with one of these gives its memory to the output of the same name.
  std::vector<std::string> donate{};

  /// A second pass, over what the overrides have left. It may trace only what needs no further lowering.
  Lowerings (*fusions)(const Uses& uses) = nullptr;
};

struct Module {
  std::string text;
  Signature outputs;
  std::vector<std::optional<int>> donated;  ///< For each input, the output that takes its memory.
};

Module lower(const TensorFn& function, const Signature& inputs, const Options& options);

/// The longest axis that so many devices divide, if a value is large enough to be worth cutting.
std::optional<int> shard_axis_for(const Dims& dims, int devices);

}  // namespace sculler::lower
