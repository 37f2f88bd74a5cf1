#pragma once

#include "graph/graph.h"

// The heavy operations in plain StableHLO. A TPU runs these, and every override is tested against them.
namespace sculler::lower {

/// Traces a node in simpler operations, from its lowered operands.
using Rewriting = graph::Values(const graph::Node& node, const graph::Values& in);

Rewriting lower_convolution, lower_input_grad, lower_weight_grad, lower_max_pool, lower_max_pool_grad;
Rewriting lower_moments, lower_affine, lower_sums, lower_channel_grad;
Rewriting lower_squared_norm, lower_gather, lower_scatter, lower_all_reduce, lower_all_gather,
    lower_reduce_scatter;

}  // namespace sculler::lower
