#pragma once

#include <optional>

#include "sculler/graph/collectives.h"

namespace sculler::graph {

/// Where an operand or a result of `per_device` lies.
struct Cut {
  Placement placement = Placement::replicated;
  std::optional<int> axis{};  ///< Along which each device sees only its part. Of a split value, the first.
};

/// The attribute of `per_device`. Its captures are replicated.
struct Region {
  std::vector<Cut> operands{};
  std::vector<Cut> results{};
};

/// As per_device, but each device sees only its part of the inputs and outputs that `shard_axes` names.
Tensors per_device_with_shards(const TensorFn& body, const Tensors& inputs, const PerDevice& options,
                               const Dict<int>& shard_axes);

// These two are among the devices that XLA knows of, and have no gradient.

/// Every device's part, end to end along an axis.
Tensor all_gather(const Tensor& part, int axis);

/// This device's part of the sum over the devices.
Tensor reduce_scatter(const Tensor& x, int axis);

/// Sums many tensors over the devices, as one node with no gradient, which can be one message.
Tensors sum_over_devices(const Tensors& tensors);

}  // namespace sculler::graph
