// Convolutions that cuDNN runs badly, as others that it runs well.

#include "cuda/families.h"
#include "graph/window.h"
#include "sculler/graph/gradient.h"
#include "sculler/graph/ops.h"
#include "sculler/nn/layers.h"

namespace sculler::cuda {
namespace {

using graph::Window;

// `length` positions, of which the first `before` are zeros.
Tensor fitted(const Tensor& x, int axis, int64_t before, int64_t length) {
  const Tensor kept = slice(x, axis, 0, std::min(x.dim(axis), length - before));
  return pad(kept, axis, before, length - before - kept.dim(axis));
}

// Each stride's worth of pixels becomes one pixel. Tensor cores take channels in eights.
Tensor fold(const Tensor& x, const Window::Pair& stride, const Window::Pair& before,
            const Window::Pair& size) {
  const Tensor whole =
      fitted(fitted(x, 1, before[0], size[0] * stride[0]), 2, before[1], size[1] * stride[1]);
  const Tensor cut = reshape(whole, {x.dim(0), size[0], stride[0], size[1], -1});
  const Tensor folded = reshape(transpose(cut, {0, 1, 3, 2, 4}), {x.dim(0), size[0], size[1], -1});
  return fitted(folded, 3, 0, 8 * ceil_div(folded.dim(3), 8));
}

Tensor with_folded_stride(const Window& window, const Tensor& x, const Tensor& weight, const Dims& result) {
  const Window taps{
      .size = {ceil_div(window.size[0], window.stride[0]), ceil_div(window.size[1], window.stride[1])}};
  const Tensor input =
      fold(x, window.stride, window.pad_before, {result[1] + taps.size[0] - 1, result[2] + taps.size[1] - 1});
  const Tensor kernel =
      transpose(fold(transpose(weight, {0, 2, 3, 1}), window.stride, {}, taps.size), {0, 3, 1, 2});
  if (taps.size != Window::Pair{1, 1}) return graph::convolution(input, kernel, taps);
  return matmul(input, transpose(reshape(kernel, {kernel.dim(0), -1}), {1, 0}));
}

bool has_few_channels(const Window& window, const Dims& x) {
  return x[3] <= 4 && window.groups == 1 && window.dilation == Window::Pair{1, 1} &&
         std::min(window.stride[0], window.stride[1]) > 1;
}

// Its gradients are by `vjp`. They are linear, so zeros stand for the operand that they do not read.
Lowered lower_by_folding(const Node& node, const Values& in) {
  const auto& window = node.get<Window>();
  const bool is_by_input = node.kind() == Kind::convolution_input_grad;
  const Shape& result = node.shapes[0];
  if (!has_few_channels(window, is_by_input ? result.dims : in[0].dims())) return std::nullopt;
  if (node.kind() == Kind::convolution) return Values{with_folded_stride(window, in[0], in[1], result.dims)};
  const Tensor wanted = full(result.dims, 0, result.dtype);
  const Tensor& cotangent = in[is_by_input ? 0 : 1];
  const Tensor y = is_by_input ? with_folded_stride(window, wanted, in[1], cotangent.dims())
                               : with_folded_stride(window, in[0], wanted, cotangent.dims());
  return Values{vjp({{"", y}}, {{"", cotangent}}, {{"", wanted}})[""]};
}

// Rows or columns that are `phase` past a multiple of the stride are reached by only every stride-th tap.
Tensor phase_of_gradient(const Window& window, const Tensor& cotangent, Tensor weight, const Dims& size,
                         const Window::Pair& phase) {
  Window own{.groups = window.groups};
  for (const int axis : {0, 1}) {
    const int64_t stride = window.stride[axis];
    const int64_t shifted = phase[axis] + window.pad_before[axis];
    if (shifted % stride >= window.size[axis]) return full(size, 0, cotangent.dtype());
    weight = strided_slice(weight, 2 + axis, shifted % stride, window.size[axis], stride);
    own.size[axis] = weight.dim(2 + axis);
    own.pad_before[axis] = shifted / stride;
    own.pad_after[axis] =
        cotangent.dim(1 + axis) + own.size[axis] - 1 - size[1 + axis] - own.pad_before[axis];
  }
  return graph::emit({Kind::convolution_input_grad}, {cotangent, weight}, {cotangent.dtype(), size}, own);
}

// XLA would spread the cotangent out with zeros, and multiply those too.
Lowered lower_by_phase(const Node& node, const Values& in) {
  const auto& window = node.get<Window>();
  if (window.groups == 1 || window.stride == Window::Pair{1, 1} || window.dilation != Window::Pair{1, 1})
    return std::nullopt;
  const Dims& dims = node.shapes[0].dims;
  const auto [down, across] = window.stride;
  const Dims size{dims[0], ceil_div(dims[1], down), ceil_div(dims[2], across), dims[3]};
  Values rows;
  for (int64_t row = 0; row < down; ++row) {
    Values columns;
    for (int64_t column = 0; column < across; ++column)
      columns.push_back(phase_of_gradient(window, in[0], in[1], size, {row, column}));
    rows.push_back(reshape(concatenate(columns, 3), {dims[0], size[1], -1}));
  }
  const Tensor whole = reshape(concatenate(rows, 2), {dims[0], size[1] * down, size[2] * across, dims[3]});
  return Values{slice(slice(whole, 1, 0, dims[1]), 2, 0, dims[2])};
}

}  // namespace

Specimens convolving(const Dims& input, const Dict<Conv>& kinds) {
  return [=](Scope s) {
    Tensors outputs;
    for (const auto& [name, conv] : kinds)
      outputs.set(name, conv2d(s / name, noise_input(s / name, "input", input), 16, conv));
    return outputs;
  };
}

Override folded_strides() {
  return {{{Kind::convolution, lower_by_folding},
           {Kind::convolution_input_grad, lower_by_folding},
           {Kind::convolution_weight_grad, lower_by_folding}},
          convolving({2, 17, 14, 3}, {{"overlapping", {.kernel = 7, .stride = 2}},
                                      {"patches", {.kernel = 4, .stride = 4, .padding = 0}}})};
}

Override gradients_by_phase() {
  return {{{Kind::convolution_input_grad, lower_by_phase}},
          convolving({2, 17, 14, 16}, {{"grouped", {.stride = 2, .groups = 2}}})};
}

}  // namespace sculler::cuda
