#pragma once

#include "base/arithmetic.h"
#include "cuda/cuda.h"

namespace sculler::cuda {

using graph::Kind;
using graph::Node;
using graph::Values;
using Lowered = std::optional<Values>;

// These rearrange what XLA and cuDNN are asked.
Override attention_by_cudnn();
Override pooling_by_slices();
Override folded_strides();
Override gradients_by_phase();

// These have kernels of their own.
Override channel_passes(const Card& card);
Override layer_norms(const Card& card);
Override depthwise_convolutions(const Card& card);
Override short_attention(const Card& card);

using CardLowering = Lowered(const Card& card, const Node& node, const Values& in);
lower::Lowerings bound_to(const Card& card, const std::map<Kind, CardLowering*>& lowerings);

}  // namespace sculler::cuda
