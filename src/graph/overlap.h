#pragma once

#include "graph/graph.h"

namespace sculler::graph {

/// For the name of a result: the axis along which each device gets only its part of the sum, or none.
using Summed = Dict<std::optional<int>>;

/// Traces `body` inside per_device, and sums some of its results over the devices. Left alone, XLA sums them
/// all at the end, and keeps what it has gathered. Here they are summed bucket by bucket as they are found,
/// and a weight from all_gather is gathered anew for each recomputed block, while the block before it runs.
/// The results have no gradient.
Tensors with_overlapped_collectives(const std::function<Tensors()>& body, const Summed& summed = {});

}  // namespace sculler::graph
