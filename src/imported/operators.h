#pragma once

#include "imported/model_graph.h"
#include "imported/value.h"

namespace sculler::imported {

inline constexpr int64_t kLongestAxis = int64_t{1} << 31;

/// What all the nodes of one pass share.
struct Context {
  const ModelGraph& graph;
  const ModelOptions& options;
  Scope scope;
  Tensor pictures;
  Tensors weights;
};

/// Traces a node, whose number in its recording is `place`.
Value trace_node(const Context& context, const Node& node, size_t place, const std::vector<Value>& inputs);

/// Refuses an operator that is unknown, or has the wrong number of inputs.
void expect_known_operator(const Node& node);

/// Refuses too many axes or elements, and none.
void expect_within_limits(const Dims& dims);

/// "float", "int" or "bool".
DType type_called(Name name);

}  // namespace sculler::imported
