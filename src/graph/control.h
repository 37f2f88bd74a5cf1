#pragma once

#include "graph/graph.h"

namespace sculler::graph {

/// Runs `body`, and keeps nothing from within it for the backward pass, which runs it again.
Tensors recompute(const std::function<Tensors()>& body);

/// The same values, none of which can be used until all have been computed. It has no gradient.
Values together(const Values& values);

/// The values of `actual` in the order of `expected`, whose names and shapes they must have.
Values matching(Name op, const Tensors& expected, const Tensors& actual, Name what);

/// The floats among some values, each under the number of its place.
Tensors numbered_floats(const Values& values);

}  // namespace sculler::graph
