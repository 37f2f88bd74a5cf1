#include "sculler/graph/collectives.h"

#include "base/errors.h"
#include "graph/primitives.h"
#include "graph/region.h"
#include "sculler/graph/ops.h"

namespace sculler {

using graph::Backward;
using graph::Kind;
using graph::Values;

namespace {

void expect_per_device(Name op) {
  if (!graph::current_trace().per_device) graph::reject(op, {}, "call it inside the body of per_device");
}

std::vector<graph::Cut> cuts_of(const Tensors& tensors, const PerDevice& options,
                                const Dict<int>& shard_axes) {
  std::vector<graph::Cut> cuts;
  for (const auto& [name, tensor] : tensors) {
    graph::Cut& cut = cuts.emplace_back();
    if (shard_axes.contains(name)) cut.axis = shard_axes[name];
    if (std::ranges::find(options.split, name) == options.split.end()) continue;
    if (tensor.rank() == 0) graph::reject("per_device", {tensor}, name + " has no axis to split");
    cut = {Placement::split, 0};
  }
  return cuts;
}

}  // namespace

Tensors per_device(const TensorFn& body, const Tensors& inputs, const PerDevice& options) {
  return graph::per_device_with_shards(body, inputs, options, {});
}

Tensors graph::per_device_with_shards(const TensorFn& body, const Tensors& inputs, const PerDevice& options,
                                      const Dict<int>& shard_axes) {
  if (graph::current_trace().per_device) graph::reject("per_device", {}, "it cannot be nested");
  const int devices = graph::current_trace().devices;
  graph::Region region{.operands = cuts_of(inputs, options, shard_axes)};

  const Values operands = graph::values_of(inputs);
  std::vector<Shape> parts = graph::shapes_of(operands);
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::optional<int> axis = region.operands[i].axis;
    if (!axis) continue;
    if (parts[i].dims[*axis] % devices != 0) {
      graph::reject(
          "per_device", {operands[i]},
          fmt::format("{} cannot be cut evenly over {} devices; pad it", inputs.names()[i], devices));
    }
    parts[i].dims[*axis] /= devices;
  }

  Tensors outputs;
  const auto block = graph::trace_block(parts, [&](const Values& parameters) {
    graph::current_trace().per_device = true;
    outputs = body(graph::with_names(inputs.names(), parameters));
    graph::current_trace().per_device = false;
    return graph::values_of(outputs);
  });
  for (const std::string& name : options.split) {
    if (!inputs.contains(name) && !outputs.contains(name)) {
      graph::reject("per_device", {}, name + " is to be split, but is neither an input nor an output");
    }
  }

  region.results = cuts_of(outputs, options, shard_axes);
  std::vector<Shape> wholes = graph::shapes_of(block->results);
  for (size_t i = 0; i < wholes.size(); ++i) {
    if (const std::optional<int> axis = region.results[i].axis) wholes[i].dims[*axis] *= devices;
  }
  return graph::with_names(outputs.names(),
                           graph::emit_node({Kind::per_device}, operands, wholes, region, {block}));
}

Tensor all_reduce(Tensor x, Reduce reduce) {
  expect_per_device("all_reduce");
  if (x.dtype() == DType::pred || (reduce == Reduce::mean && !is_float(x.dtype()))) {
    graph::reject("all_reduce", {x}, "it takes numbers, and floats for a mean; cast first");
  }
  if (replica_count() == 1) return x;
  if (reduce == Reduce::mean) return all_reduce(x, Reduce::sum) / replica_count();
  if (reduce == Reduce::max) return graph::emit({Kind::all_reduce}, {x}, x.shape(), reduce);

  // This is the gradient of the sum of every device's scalar.
  const auto rule = [](const Backward& d) -> Values { return {all_reduce(d.cotangent(), Reduce::sum)}; };
  return graph::emit({Kind::all_reduce, rule}, {x}, x.shape(), reduce);
}

Tensors graph::sum_over_devices(const Tensors& tensors) {
  expect_per_device("all_reduce");
  if (replica_count() == 1 || tensors.empty()) return tensors;
  const Values values = values_of(tensors);
  return with_names(tensors.names(), emit_node({Kind::all_reduce}, values, shapes_of(values), Reduce::sum));
}

Tensor graph::all_gather(const Tensor& part, int axis) {
  expect_per_device("all_gather");
  return emit({Kind::all_gather}, {part},
              with_length(part.shape(), axis, part.dim(axis) * current_trace().devices), axis);
}

Tensor graph::reduce_scatter(const Tensor& x, int axis) {
  expect_per_device("reduce_scatter");
  return emit({Kind::reduce_scatter}, {x},
              with_length(x.shape(), axis, x.dim(axis) / current_trace().devices), axis);
}

Tensor replica_id() {
  expect_per_device("replica_id");
  if (replica_count() == 1) return full({}, 0, DType::i32);
  return cast(graph::emit({Kind::partition_id}, {}, {DType::u32, {}}), DType::i32);
}

int replica_count() { return graph::current_trace().devices * graph::current_trace().processes; }

}  // namespace sculler
