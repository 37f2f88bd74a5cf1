#pragma once

#include "cuda/cuda.h"

namespace sculler::cuda {

using graph::Kind;
using graph::Node;
using graph::Values;
using Lowered = std::optional<Values>;

Override attention_by_cudnn();
Override pooling_by_slices();
Override folded_strides();
Override gradients_by_phase();
Override pointwise_products();

/// Traces `body`, which may use any operation and `vjp`, in its portable form.
Values portably(const Values& operands, const graph::Body& body);

}  // namespace sculler::cuda
