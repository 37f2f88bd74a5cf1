// Convolutions with a kernel for each channel, which have too little in common with matrix products for
// cuDNN.

#include "cuda/launch.h"
#include "graph/window.h"
#include "lower/instruction.h"
#include "sculler/graph/ops.h"
#include "sculler/nn/layers.h"

namespace sculler::cuda {
namespace {

using graph::Window;

constexpr int64_t kDepthwiseThreads = 128;
constexpr int64_t kDepthwiseResident = 3;

// `tiled` and `source` are the convolution's input and result, in either order.
bool is_depthwise(const Window& window, const Dims& tiled, const Dims& source) {
  const int64_t taps = window.size[0];
  return window.groups > 1 && window.groups == tiled[3] && window.groups == source[3] &&
         window.groups % 2 == 0 && window.size[1] == taps && taps <= 7 &&
         window.stride[0] == window.stride[1] && window.stride[0] <= 2 &&
         window.dilation == Window::Pair{1, 1} &&
         std::max(window.pad_before[0], window.pad_before[1]) < taps && tiled[0] > 0 &&
         element_count(tiled) < INT32_MAX;
}

// The last setting is the number of workers, each of which has a thread for every few channels.
Launch over_tiles(const Card& card, const Node& node, const Dims& tiled, const Dims& source) {
  const auto& window = node.get<Window>();
  const bool is_backwards = node.kind() == Kind::convolution_input_grad;
  // The taps and the tile must fit in a thread's registers.
  const int64_t wide = window.size[0] > 5 ? 1 : 2;
  const Window::Pair most{wide == 1 ? 8 : 4, 8};
  Dims settings{tiled[0], tiled[3], wide, window.size[0], window.stride[0], is_backwards ? 1 : 0};
  int64_t tiles = tiled[0];
  for (const int axis : {0, 1}) {
    const int64_t size = tiled[1 + axis];
    int64_t tile = size % 7 == 0 && most[axis] >= 7 ? 7 : ceil_div(size, ceil_div(size, most[axis]));
    if (is_backwards) tile = ceil_div(tile, window.stride[axis]) * window.stride[axis];
    settings.insert(settings.end(), {size, source[1 + axis], tile, window.pad_before[axis]});
    tiles *= ceil_div(size, tile);
  }
  const int64_t lanes = tiled[3] / wide;
  const bool is_by_weight = node.kind() == Kind::convolution_weight_grad;
  const int64_t at_once =
      std::max<int64_t>(1, card.multiprocessors * kDepthwiseResident * kDepthwiseThreads / lanes);
  settings.push_back(is_by_weight ? ceil_div(tiles, ceil_div(tiles, at_once)) : tiles);
  return {.file = "depthwise",
          .settings = settings,
          .kernel = is_by_weight ? "depthwise_weight_grad" : "depthwise",
          .blocks = {ceil_div(settings.back() * lanes, kDepthwiseThreads), 1},
          .threads = kDepthwiseThreads,
          .resident_blocks = kDepthwiseResident};
}

Values call_depthwise(const Card& card, const Node& node, const Values& operands) {
  return launch(card, over_tiles(card, node, node.shapes[0].dims, operands[0].dims()), operands,
                {node.shapes[0]});
}

// A convolution, or the gradient of its input.
Lowered lower_depthwise(const Card& card, const Node& node, const Values& in) {
  if (!is_depthwise(node.get<Window>(), node.shapes[0].dims, in[0].dims()) || in[0].dtype() == DType::f64)
    return std::nullopt;
  return call_depthwise(card, node, {in[0], transpose(in[1], {1, 2, 3, 0}), {}});
}

Lowered lower_depthwise_bias(const Card& card, const Node& node, const Values& in) {
  const Node* call = lower::call_behind(in[0], "depthwise");
  const Node& original = Node::of(node.inputs[0]);
  const Node& added = Node::of(in[1]);
  if (call == nullptr || original.kind() != Kind::convolution || added.kind() != Kind::broadcast ||
      added.get<Dims>() != Dims{3} || added.inputs[0].dim(0) != in[0].dim(3))
    return std::nullopt;
  return call_depthwise(card, original, {call->inputs[0], call->inputs[1], added.inputs[0]});
}

Lowered lower_depthwise_weight_grad(const Card& card, const Node& node, const Values& in) {
  if (!is_depthwise(node.get<Window>(), in[1].dims(), in[0].dims()) || in[0].dtype() == DType::f64)
    return std::nullopt;
  const Launch how = over_tiles(card, node, in[1].dims(), in[0].dims());
  const Dims& weight = node.shapes[0].dims;
  const Shape by_worker{DType::f32, {how.settings.back(), 1, weight[2], weight[3], weight[0]}};
  const Tensor total = sum(launch(card, how, in, {by_worker})[0], {0});
  return Values{cast(transpose(total, {3, 0, 1, 2}), in[0].dtype())};
}

}  // namespace

Override depthwise_convolutions(const Card& card) {
  return {bound_to(card, {{Kind::convolution, lower_depthwise},
                          {Kind::convolution_input_grad, lower_depthwise},
                          {Kind::convolution_weight_grad, lower_depthwise_weight_grad},
                          {Kind::add, lower_depthwise_bias}}),
          convolving({2, 17, 14, 16}, {{"large", {.kernel = 7, .groups = 16, .bias = true}},
                                       {"strided", {.stride = 2, .groups = 16}}})};
}

}  // namespace sculler::cuda
