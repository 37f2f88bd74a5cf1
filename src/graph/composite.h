#pragma once

#include "graph/graph.h"

namespace sculler::graph {

/// The attribute of a composite.
struct Composite {
  /// The kind of its gradient, which is a composite too. That takes the operands, the result and the
  /// cotangent, and gives a gradient for each operand.
  Kind gradient = Kind::composite;

  Dims settings{};  ///< What a kernel must know beyond the shapes.

  /// The body of that gradient, where a closed form is cheaper than going back through each operation.
  Body backward{};
};

/// A function of `operands` alone, as one node that a platform may override by its kind. Elsewhere the body
/// takes its place, so that is also the override's specification.
Tensor composite(Kind kind, const Values& operands, const std::function<Tensor(const Values&)>& body,
                 const Composite& attribute);

inline bool is_composite(const Node& node) { return node.attribute.type() == typeid(Composite); }

}  // namespace sculler::graph
