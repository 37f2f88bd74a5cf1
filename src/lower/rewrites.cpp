#include "lower/rewrites.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>
#include <utility>

#include "graph/join.h"
#include "graph/primitives.h"
#include "graph/window.h"
#include "lower/instruction.h"
#include "sculler/graph/collectives.h"
#include "sculler/graph/ops.h"

namespace sculler::lower {
namespace {

using graph::at_least_f32;
using graph::Node;
using graph::Values;
using graph::Window;
using Pair = Window::Pair;

// StableHLO's convolution. Its layout names the axes of the input, the kernel and the output.
struct Convolution {
  Name layout;
  Pair stride{1, 1};
  Pair pad_before{0, 0};
  Pair pad_after{0, 0};
  Pair input_dilation{1, 1};
  Pair kernel_dilation{1, 1};
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
};

Values convolve(const Convolution& c, const Values& operands, const Shape& result) {
  const auto pair = [](const Pair& values) { return integer_array({values[0], values[1]}); };
  const std::string attributes = fmt::format(
      "dimension_numbers = #stablehlo.conv<{}>, window_strides = {}, "
      "padding = dense<[[{}, {}], [{}, {}]]> : tensor<2x2xi64>, lhs_dilation = {}, rhs_dilation = {}, "
      "feature_group_count = {} : i64, batch_group_count = {} : i64",
      c.layout, pair(c.stride), c.pad_before[0], c.pad_after[0], c.pad_before[1], c.pad_after[1],
      pair(c.input_dilation), pair(c.kernel_dilation), c.feature_groups, c.batch_groups);
  return emit_instruction({"convolution", attributes}, operands, {result});
}

// The pixels that the cotangent covers along a spatial axis once it is spread out by the stride.
int64_t spread_length(const Tensor& cotangent, const Window& window, int axis) {
  return (cotangent.dim(1 + axis) - 1) * window.stride[axis] + 1;
}

std::string pooling_attributes(const Window& w) {
  return fmt::format(
      "window_dimensions = {}, window_strides = {}, "
      "padding = dense<[[0, 0], [{}, {}], [{}, {}], [0, 0]]> : tensor<4x2xi64>",
      integer_array({1, w.size[0], w.size[1], 1}), integer_array({1, w.stride[0], w.stride[1], 1}),
      w.pad_before[0], w.pad_after[0], w.pad_before[1], w.pad_after[1]);
}

Dims all_but_channels(const Tensor& x) { return graph::axes_except(x.rank() - 1); }

// How StableHLO indexes an array. Along an axis where the indices have the length 1, whole rows are moved.
struct Indexing {
  Tensor indices{};          // Without those axes.
  Dims whole{};              // Those axes.
  Dims paired{};             // The axes along which each position has indices of its own,
  Dims paired_in_indices{};  // and where the indices have them.
};

Indexing indexing_of(const Tensor& indices, int indexed) {
  Indexing found;
  Dims kept;
  for (int axis = 0; axis < indices.rank(); ++axis) {
    if (axis != indexed && indices.dim(axis) == 1) {
      found.whole.push_back(axis);
      continue;
    }
    if (axis != indexed) {
      found.paired.push_back(axis);
      found.paired_in_indices.push_back(std::ssize(kept));
    }
    kept.push_back(indices.dim(axis));
  }
  found.indices = reshape(indices, kept);
  return found;
}

std::string among_all_devices() {
  const int devices = graph::current_trace().devices;
  return fmt::format(
      "replica_groups = dense<[{}]> : tensor<1x{}xi64>, "
      "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, use_global_device_ids",
      graph::axes_except(devices), devices);
}

}  // namespace

Values lower_convolution(const Node& node, const Values& in) {
  const auto& window = node.get<Window>();
  return convolve({.layout = "[b, 0, 1, f]x[o, i, 0, 1]->[b, 0, 1, f]",
                   .stride = window.stride,
                   .pad_before = window.pad_before,
                   .pad_after = window.pad_after,
                   .kernel_dilation = window.dilation,
                   .feature_groups = window.groups},
                  in, node.shapes[0]);
}

// The spread cotangent, convolved with the mirrored kernel whose inputs and outputs have changed places.
Values lower_input_grad(const Node& node, const Values& in) {
  const auto& window = node.get<Window>();
  Convolution c{.layout = "[b, 0, 1, f]x[i, o, 0, 1]->[b, 0, 1, f]",
                .input_dilation = window.stride,
                .kernel_dilation = window.dilation,
                .feature_groups = window.groups};
  Tensor cotangent = in[0];
  for (const int axis : {0, 1}) {
    c.pad_before[axis] = window.span(axis) - 1 - window.pad_before[axis];
    c.pad_after[axis] =
        node.shapes[0].dims[1 + axis] + window.pad_before[axis] - spread_length(in[0], window, axis);
    // With negative padding before, and no gaps, XLA's CPU convolution reads past the end.
    if (c.pad_before[axis] < 0 && window.stride[axis] == 1)
      cotangent = slice(cotangent, 1 + axis, -std::exchange(c.pad_before[axis], 0), cotangent.dim(1 + axis));
  }
  Tensor kernel = in[1];
  if (window.groups > 1) {
    const int64_t per_group = kernel.dim(0) / window.groups;
    kernel = transpose(reshape(kernel, {window.groups, per_group, -1}), {1, 0, 2});
    kernel = reshape(kernel, {per_group, -1, window.size[0], window.size[1]});
  }
  return convolve(c, {cotangent, flip(kernel, {2, 3})}, node.shapes[0]);
}

// The input, convolved with the cotangent as a kernel. The batch is the axis that is summed over.
Values lower_weight_grad(const Node& node, const Values& in) {
  const auto& window = node.get<Window>();
  Convolution c{.layout = "[f, 0, 1, b]x[i, 0, 1, o]->[f, b, 0, 1]",
                .stride = window.dilation,
                .pad_before = window.pad_before,
                .kernel_dilation = window.stride,
                .batch_groups = window.groups};
  for (const int axis : {0, 1}) {
    c.pad_after[axis] = spread_length(in[1], window, axis) + window.span(axis) - 1 - in[0].dim(1 + axis) -
                        window.pad_before[axis];
  }
  return convolve(c, in, node.shapes[0]);
}

Values lower_max_pool(const Node& node, const Values& in) {
  const DType dtype = in[0].dtype();
  return emit_instruction(
      {"reduce_window", pooling_attributes(node.get<Window>()), {scalar_region("maximum", dtype)}},
      {in[0], full({}, -std::numeric_limits<double>::infinity(), dtype)}, node.shapes);
}

Values lower_max_pool_grad(const Node& node, const Values& in) {
  const DType dtype = in[0].dtype();
  return emit_instruction({"select_and_scatter",
                           pooling_attributes(node.get<Window>()),
                           {scalar_region("compare", dtype, "GE"), scalar_region("add", dtype)}},
                          {in[0], in[1], full({}, 0, dtype)}, node.shapes);
}

// Both moments in one pass, which a compiler can fuse into the convolution before it.
Values lower_moments(const Node& /*node*/, const Values& in) {
  const Tensor x = at_least_f32(in[0]);
  const Tensor first = mean(x, all_but_channels(x));
  return {first, maximum(mean(x * x, all_but_channels(x)) - first * first, 0)};
}

Values lower_affine(const Node& /*node*/, const Values& in) {
  return {cast((at_least_f32(in[0]) - in[1]) * in[2] + in[3], in[0].dtype())};
}

Values lower_sums(const Node& /*node*/, const Values& in) {
  const Tensor dy = at_least_f32(in[2]);
  return {sum(dy, all_but_channels(dy)), sum(dy * (at_least_f32(in[0]) - in[1]), all_but_channels(dy))};
}

Values lower_channel_grad(const Node& /*node*/, const Values& in) {
  return {cast(at_least_f32(in[2]) * in[3] + (at_least_f32(in[0]) - in[1]) * in[4] + in[5], in[0].dtype())};
}

// One reduction for each shape, and one for all the small tensors.
Values lower_squared_norm(const Node& node, const Values& in) {
  Values small;
  std::map<Dims, Tensor> squares;
  for (const Tensor& x : in) {
    if (graph::is_small(x.shape())) {
      small.push_back(x);
    } else if (const auto [alike, is_first] = squares.emplace(x.dims(), x * x); !is_first) {
      alike->second = alike->second + x * x;
    }
  }
  Tensor total = full({}, 0, node.shapes[0].dtype);
  if (!small.empty()) {
    const Tensor joined = graph::join(small);
    total = sum(joined * joined);
  }
  for (const auto& [dims, alike] : squares) total = total + sum(alike);
  return {total};
}

Values lower_gather(const Node& node, const Values& in) {
  const int axis = node.get<int>();
  const Indexing indexing = indexing_of(in[1], axis);
  Dims sizes = in[0].dims();
  for (const int64_t single : graph::axes_except(in[0].rank(), indexing.whole))
    sizes[single] = std::min<int64_t>(sizes[single], 1);
  const std::string attributes = fmt::format(
      "dimension_numbers = #stablehlo.gather<offset_dims = {0}, collapsed_slice_dims = [{1}], "
      "operand_batching_dims = {2}, start_indices_batching_dims = {3}, start_index_map = [{1}], "
      "index_vector_dim = {4}>, slice_sizes = {5}",
      indexing.whole, axis, indexing.paired, indexing.paired_in_indices, indexing.indices.rank(),
      integer_array(sizes));
  return emit_instruction({"gather", attributes}, {in[0], indexing.indices}, node.shapes);
}

Values lower_scatter(const Node& node, const Values& in) {
  const int axis = node.get<int>();
  const Indexing indexing = indexing_of(in[1], axis);
  const std::string attributes = fmt::format(
      "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {0}, inserted_window_dims = "
      "[{1}], "
      "input_batching_dims = {2}, scatter_indices_batching_dims = {3}, scatter_dims_to_operand_dims = [{1}], "
      "index_vector_dim = {4}>",
      indexing.whole, axis, indexing.paired, indexing.paired_in_indices, indexing.indices.rank());
  const Name combine = node.kind() == graph::Kind::scatter_max ? "maximum" : "add";
  return emit_instruction({"scatter", attributes, {scalar_region(combine, in[0].dtype())}},
                          {in[0], indexing.indices, in[2]}, node.shapes);
}

// One for each tensor. XLA combines them again as suits the hardware.
Values lower_all_reduce(const Node& node, const Values& in) {
  const std::string attributes = among_all_devices();
  const Name combine = node.get<Reduce>() == Reduce::max ? "maximum" : "add";
  Values each;
  for (const Tensor& x : in) {
    each.push_back(emit_instruction({"all_reduce", attributes, {scalar_region(combine, x.dtype())}}, {x},
                                    {x.shape()})[0]);
  }
  return each;
}

Values lower_all_gather(const Node& node, const Values& in) {
  const std::string attributes =
      fmt::format("all_gather_dim = {} : i64, {}", node.get<int>(), among_all_devices());
  return emit_instruction({"all_gather", attributes}, in, node.shapes);
}

Values lower_reduce_scatter(const Node& node, const Values& in) {
  const std::string attributes =
      fmt::format("scatter_dimension = {} : i64, {}", node.get<int>(), among_all_devices());
  return emit_instruction({"reduce_scatter", attributes, {scalar_region("add", in[0].dtype())}}, in,
                          node.shapes);
}

}  // namespace sculler::lower
