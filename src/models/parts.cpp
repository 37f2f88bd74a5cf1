#include "models/parts.h"

#include <cmath>
#include <numeric>

#include "base/errors.h"
#include "graph/primitives.h"

namespace sculler {

int block_count(const Depths& depths) { return std::reduce(depths.begin(), depths.end()); }

double rising_rate(double last, int block, int count) { return last * block / (count - 1); }

int64_t round_channels(double channels, int64_t divisor, double least) {
  const int64_t nearest = std::max<int64_t>(std::llround(channels / divisor), 1) * divisor;
  return nearest < least * channels ? nearest + divisor : nearest;
}

Init grouped_kaiming_normal(int groups) {
  return [groups](Random random, const Dims& dims) {
    const int64_t fan_out = dims[0] / groups * dims[2] * dims[3];
    return normal_init(std::sqrt(2.0 / fan_out))(random, dims);
  };
}

Tensor squeeze_excite(Scope s, Tensor x, const Squeeze& options) {
  const auto pointwise = [&](Name name, const Tensor& input, int64_t channels) {
    const Tensor y = conv2d(s / name, input, channels,
                            {.kernel = 1, .bias = options.random_bias, .init = kaiming_normal()});
    return options.random_bias ? y : add_bias(s / name, y);
  };
  const Tensor means = reshape(global_average_pool(x), {x.dim(0), 1, 1, -1});
  const Tensor squeezed = options.activation(pointwise(options.layers[0], means, options.channels));
  return x * options.gate(pointwise(options.layers[1], squeezed, x.dim(-1)));
}

Tensor as_tokens(Tensor x) { return reshape(x, {x.dim(0), -1, x.dim(-1)}); }

Tensor layer_scale(Scope s, Name name, Tensor x, double first_value) {
  return cast(x, DType::f32) * s.param(name, {x.dim(-1)}, constant(first_value));
}

Tensor add_branch(Scope s, Tensor x, Tensor branch, double drop_rate) {
  const DType dtype = branch.dtype() == DType::bf16 ? DType::bf16 : DType::f32;
  return cast(x, dtype) + drop_path(s, cast(branch, dtype), drop_rate);
}

double setting(const ModelOptions& options, Name name, double otherwise) {
  return options.settings.contains(name) ? options.settings[name] : otherwise;
}

int patch_size(const ModelOptions& options, int otherwise) {
  const double size = setting(options, "patch_size", otherwise);
  if (size < 1 || size > 1024 || size != std::floor(size))
    refuse("patch_size is {}; it takes 1 to 1024", size);
  return static_cast<int>(size);
}

Tensor global_pool(Tensor x, const ModelOptions& options) {
  const Dims places = graph::axes_except(x.rank(), {0, x.rank() - 1});
  if (options.global_pool == "max") return amax(x, places);
  if (options.global_pool == "avgmax") return (mean(x, places) + amax(x, places)) / 2;
  if (options.global_pool == "catavgmax") return concatenate({mean(x, places), amax(x, places)}, 1);
  return mean(x, places);
}

Tensor classify(Scope s, Tensor features, const ModelOptions& options, const Dense& init) {
  return options.num_classes == 0 ? features : dense(s, features, options.num_classes, init);
}

}  // namespace sculler
