#pragma once

#include "graph/graph.h"

namespace sculler::graph {

/// Traces something else in a node's place, from its replayed operands, or returns nothing to keep the node.
using Rewrite = std::function<std::optional<Values>(const Node& node, const Values& operands)>;

/// Traces the nodes of `block` again in the open block, and returns its results. `substitutes` stand for the
/// block's parameters and captures.
Values replay(const Block& block, TensorMap<Tensor> substitutes, const Rewrite& rewrite = {});

/// For a Rewrite that has computed an earlier value again: later nodes of the block take that instead.
void substitute_anew(const Tensor& original, const Tensor& substitute);

/// Replays one node, with substitutes for its inputs.
Values copy_node(const Node& node, const TensorMap<Tensor>& substitutes, const Rewrite& rewrite = {});

/// The map from each of `old_values` to the new one in the same place.
TensorMap<Tensor> substituting(const Values& old_values, const Values& new_values);

}  // namespace sculler::graph
