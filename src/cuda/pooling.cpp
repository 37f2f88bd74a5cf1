// XLA makes the gradient of max pooling an atomic scatter, which is slow and does not repeat. Here the
// forward pass notes in a byte which tap won, and the backward pass needs nothing else of the input.

#include <fmt/core.h>

#include <limits>

#include "cuda/families.h"
#include "graph/window.h"
#include "lower/instruction.h"
#include "sculler/graph/ops.h"
#include "sculler/nn/layers.h"

namespace sculler::cuda {
namespace {

using graph::Window;

constexpr int64_t kMostTaps = 25;

Tensor pad_picture(const Tensor& x, double value, Window::Pair before, Window::Pair between,
                   Window::Pair size) {
  Dims low(4), high(4), interior(4);
  for (const int axis : {0, 1}) {
    low[1 + axis] = before[axis];
    interior[1 + axis] = between[axis];
    high[1 + axis] = size[axis] - before[axis] - (x.dim(1 + axis) - 1) * (between[axis] + 1) - 1;
  }
  const std::string attributes =
      fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                  lower::integer_array(low), lower::integer_array(high), lower::integer_array(interior));
  return lower::emit_instruction({"pad", attributes}, {x, full({}, value, x.dtype())},
                                 {{x.dtype(), {x.dim(0), size[0], size[1], x.dim(3)}}})[0];
}

// Where a tap of the first window lies in the picture.
Window::Pair corner_of(const Window& window, int64_t tap) {
  return {tap / window.size[1] - window.pad_before[0], tap % window.size[1] - window.pad_before[1]};
}

// The maxima, and the first tap that has each.
Values winners(const Tensor& x, const Window& window, const Dims& pooled) {
  const Window::Pair reach{(pooled[1] - 1) * window.stride[0] + 1, (pooled[2] - 1) * window.stride[1] + 1};
  Tensor best;
  Tensor winner = full(pooled, 0, DType::u8);
  for (int64_t tap = 0; tap < window.size[0] * window.size[1]; ++tap) {
    const auto [row, column] = corner_of(window, tap);
    Tensor seen = pad_picture(x, -std::numeric_limits<double>::infinity(), {-row, -column}, {}, reach);
    for (const int axis : {0, 1}) seen = strided_slice(seen, 1 + axis, 0, reach[axis], window.stride[axis]);
    if (tap > 0) winner = where(seen > best, tap, winner);
    best = tap > 0 ? maximum(best, seen) : seen;
  }
  return {best, winner};
}

bool has_few_taps(const Node& node) {
  return node.get<Window>().size[0] * node.get<Window>().size[1] <= kMostTaps;
}

Lowered lower_pool(const Node& node, const Values& in) {
  if (!has_few_taps(node)) return std::nullopt;
  return Values{winners(in[0], node.get<Window>(), node.shapes[0].dims)[0]};
}

Lowered lower_pool_grad(const Node& node, const Values& in) {
  if (!has_few_taps(node)) return std::nullopt;
  const auto& window = node.get<Window>();
  // Or XLA would find the winners again for each pixel.
  Tensor winner = winners(in[0], window, in[1].dims())[1];
  winner = graph::emit({Kind::optimization_barrier}, {winner}, winner.shape());
  Tensor total = zeros_like(in[0]);
  for (int64_t tap = 0; tap < window.size[0] * window.size[1]; ++tap) {
    total = total + pad_picture(where(equal(winner, tap), in[1], 0), 0, corner_of(window, tap),
                                {window.stride[0] - 1, window.stride[1] - 1}, {in[0].dim(1), in[0].dim(2)});
  }
  return Values{total};
}

Tensors pooling_specimens(Scope s) {
  // Whole numbers, which tie often and alike in every type.
  const auto input = [&](Name name) {
    const Tensor x = s.param(name, {2, 13, 10, 16}, normal_init(2));
    return cast(x + stop_gradient(round(x) - x), s.compute());
  };
  return {{"overlapping", max_pool2d(input("first"), {.kernel = 3, .stride = 2, .padding = 1})},
          {"apart", max_pool2d(input("second"))}};
}

}  // namespace

Override pooling_by_slices() {
  return {{{Kind::max_pool, lower_pool}, {Kind::max_pool_grad, lower_pool_grad}}, pooling_specimens};
}

}  // namespace sculler::cuda
