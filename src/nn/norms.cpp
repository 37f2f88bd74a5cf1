#include "nn/norms.h"

#include <bit>

#include "graph/composite.h"
#include "graph/primitives.h"
#include "nn/functional.h"
#include "sculler/nn/layers.h"

namespace sculler {
namespace {

// The dimensions of a reduction that keeps its axes, at a length of 1.
Dims reduced_dims(const Tensor& x, const Dims& axes) {
  Dims dims = x.dims();
  for (const int64_t axis : graph::resolve_axes("norm", x, axes)) dims[axis] = 1;
  return dims;
}

Tensor mean_of_features(const Tensor& x) { return reshape(mean(x, {-1}), reduced_dims(x, {-1})); }

// At least 1e-12, as in PyTorch's normalize. That also keeps the gradient finite at 0.
Tensor euclidean_length(const Tensor& x, const Dims& axes) {
  return reshape(sqrt(maximum(sum(x * x, axes), 1e-24)), reduced_dims(x, axes));
}

// Each row in f32, with a mean of 0 and a variance of 1, and what it was multiplied by.
std::pair<Tensor, Tensor> standardized(const Tensor& x, double eps) {
  const Tensor wide = graph::at_least_f32(x);
  const Tensor centred = wide - mean_of_features(wide);
  const Tensor factor = rsqrt(mean_of_features(centred * centred) + eps);
  return {centred * factor, factor};
}

// (x, weight, bias, result, cotangent)
graph::Values layer_norm_backward(double eps, const graph::Values& in) {
  const auto [normalized, factor] = standardized(in[0], eps);
  const Tensor dy = graph::at_least_f32(in[4]);
  const Tensor scaled = dy * cast(in[1], dy.dtype());
  const Tensor dx =
      (scaled - mean_of_features(scaled) - normalized * mean_of_features(scaled * normalized)) * factor;
  const auto over_rows = [&](const Tensor& x) {
    return cast(x.rank() == 1 ? x : sum(x, graph::axes_except(x.rank() - 1)), in[1].dtype());
  };
  return {cast(dx, in[0].dtype()), over_rows(dy * normalized), over_rows(dy)};
}

}  // namespace

Tensor normalize_features(const Tensor& x, const Affine& affine) {
  const double eps = affine.eps;
  const auto normalize = [eps](const graph::Values& in) {
    const Tensor normalized = standardized(in[0], eps).first;
    const DType wide = normalized.dtype();
    return cast(normalized * cast(in[1], wide) + cast(in[2], wide), in[0].dtype());
  };
  return graph::composite(graph::Kind::layer_norm, {x, affine.weight, affine.bias}, normalize,
                          {graph::Kind::layer_norm_grad,
                           {std::bit_cast<int64_t>(eps)},
                           std::bind_front(layer_norm_backward, eps)});
}

Tensor layer_norm(Scope s, Tensor x, const LayerNorm& options) {
  const graph::InLayer layer(s.path());
  return normalize_features(x, {s.param("weight", {x.dim(-1)}, constant(1)),
                                s.param("bias", {x.dim(-1)}, constant(0)), options.eps});
}

Tensor response_norm(Scope s, Tensor x) {
  const graph::InLayer layer(s.path());
  const Tensor weight = s.param("weight", {x.dim(-1)}, constant(0));
  const Tensor bias = s.param("bias", {x.dim(-1)}, constant(0));
  const Tensor wide = cast(x, DType::f32);
  const Tensor response = euclidean_length(wide, {1, 2});
  const Tensor relative = response / (mean_of_features(response) + 1e-6);
  return cast(wide + wide * relative * weight + bias, x.dtype());
}

Tensor unit_length(Tensor x) {
  const Tensor wide = cast(x, DType::f32);
  return cast(wide / euclidean_length(wide, {-1}), x.dtype());
}

}  // namespace sculler
