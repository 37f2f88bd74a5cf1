#include "sculler/nn/layers.h"

#include <cmath>

#include "base/errors.h"
#include "graph/control.h"
#include "graph/graph.h"
#include "graph/window.h"
#include "nn/dense.h"
#include "nn/functional.h"

namespace sculler {
namespace {

// PyTorch's default for weights and biases alike.
Init default_init(int64_t fan_in) { return uniform_init(1 / std::sqrt(fan_in)); }

graph::Window square_window(int64_t kernel, int64_t stride, int64_t padding) {
  return {.size = {kernel, kernel},
          .stride = {stride, stride},
          .pad_before = {padding, padding},
          .pad_after = {padding, padding}};
}

}  // namespace

Tensor conv2d(Scope s, Tensor x, int64_t channels, const Conv& options) {
  const graph::InLayer layer(s.path());
  if (x.rank() != 4 || options.groups < 1 || x.dim(3) % options.groups != 0) {
    graph::reject(
        "conv2d", {x},
        fmt::format("it takes [batch, height, width, channels], in {} equal groups", options.groups));
  }
  const Dims dims{channels, x.dim(3) / options.groups, options.kernel, options.kernel};
  const Init fallback = default_init(dims[1] * dims[2] * dims[3]);
  const Tensor weight = s.param("weight", dims, options.init ? options.init : fallback);

  graph::Window window = square_window(options.kernel, options.stride,
                                       options.padding.value_or(options.dilation * (options.kernel - 1) / 2));
  window.dilation = {options.dilation, options.dilation};
  window.groups = options.groups;
  const Tensor y = graph::convolution(cast(x, s.compute()), cast(weight, s.compute()), window);
  return options.bias ? add_bias(s, y, fallback) : y;
}

Tensor linear(Scope s, Tensor x, int64_t features) {
  const Init init = default_init(x.dim(-1));
  return dense(s, x, features, {init, init});
}

Tensor max_pool2d(Tensor x, const Pool& options) {
  return graph::max_pool(x, square_window(options.kernel, options.stride, options.padding));
}

Tensor global_average_pool(Tensor x) { return mean(x, {1, 2}); }

Tensor flatten(Tensor x) { return reshape(transpose(x, {0, 3, 1, 2}), {x.dim(0), -1}); }

Tensor drop(const Scope& s, const Tensor& x, double rate, const Dims& dims) {
  if (rate < 0 || rate >= 1)
    refuse("{}: the rate is {}; it must be at least 0 and less than 1", s.path(), rate);
  if (!s.training() || rate == 0) return x;
  return where(uniform(s.key(), dims) < rate, 0, x / (1 - rate));
}

Tensor dropout(Scope s, Tensor x, double rate) { return drop(s, x, rate, x.dims()); }

Tensor drop_path(Scope s, Tensor x, double rate) {
  Dims per_sample(x.rank(), 1);
  per_sample.at(0) = x.dim(0);
  return drop(s, x, rate, per_sample);
}

Tensor recomputed(Scope s, Tensor x, const Layer& block) {
  if (!s.pass().grad_checkpointing) return block(s, x);
  const Tensors results = graph::recompute([&] {
    Tensors inner{{"output", block(s, x)}};
    inner.merge(s.updates().under(s.path().empty() ? "" : s.path() + "."), "state.");
    return inner;
  });
  for (const auto& [name, value] : results.under("state.")) s.update(name, value);
  return results["output"];
}

}  // namespace sculler
