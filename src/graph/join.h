#pragma once

#include "graph/graph.h"

namespace sculler::graph {

/// The elements of some tensors of one type, end to end. It is not for `grad`. Where they were computed
/// alike and element by element, that is traced again on whole vectors, which makes one kernel of hundreds.
Tensor join(const Values& parts);

/// The tensors of these shapes that lie end to end in a vector.
Values cut_apart(const Tensor& joined, const std::vector<Shape>& shapes);

/// Whether a tensor is so small that a kernel or a buffer of its own costs more than its elements do.
bool is_small(const Shape& shape);

}  // namespace sculler::graph
