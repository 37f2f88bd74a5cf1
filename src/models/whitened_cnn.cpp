// A network that learns small pictures in a few epochs, after Jordan, "94% on CIFAR-10 in 3.29 Seconds on a
// Single GPU" (2024).

#include <bit>
#include <cmath>
#include <numbers>

#include "base/errors.h"
#include "graph/window.h"
#include "models/families.h"
#include "models/parts.h"

namespace sculler::whitened_cnn {
namespace {

using Widths = std::array<int, 3>;

// So few updates need statistics that follow them quickly.
constexpr Norm kNorm{.momentum = 0.4};

// The products of Haar's four patterns of 2x2 with brightness and two differences of colour. They are close
// to the principal components of any photos' patches, so normalising each by itself whitens them.
Array patch_basis(Random /*random*/, const Dims& dims) {
  const int64_t colours = dims[1];
  const Array basis(DType::f32, dims);
  auto value = basis.values<float>().begin();
  for (unsigned filter = 0; filter < dims[0]; ++filter) {
    const unsigned hue = filter / 4;
    for (int64_t colour = 0; colour < colours; ++colour) {
      const double share = std::cos(std::numbers::pi * hue * (colour + 0.5) / colours) *
                           std::sqrt((hue > 0 ? 2.0 : 1) / colours);
      for (unsigned pixel = 0; pixel < 4; ++pixel)
        *value++ = share * (std::popcount(filter & pixel) % 2 == 0 ? 0.5 : -0.5);
    }
  }
  return basis;
}

// Both signs of each component, since the activation keeps only one.
Tensor whiten(Scope s, Tensor x) {
  const Tensor basis = s.fixed("basis", {4 * x.dim(3), x.dim(3), 2, 2}, patch_basis);
  x = graph::convolution(cast(x, s.compute()), cast(basis, s.compute()), {.size = {2, 2}});
  x = batch_norm(s / "bn", x, {.eps = 5e-4, .momentum = kNorm.momentum});
  return gelu(concatenate({x, -x}, 3));
}

// Each input passes through to the output of its number, and any further outputs are random.
Array identity_first(Random random, const Dims& dims) {
  const Array weight = uniform_init(1 / std::sqrt(9 * dims[1]))(random, dims);
  for (int64_t channel = 0; channel < std::min(dims[0], dims[1]); ++channel) {
    const std::span filter = weight.rows(channel, 1).values<float>();
    std::ranges::fill(filter, 0);
    filter[9 * channel + 4] = 1;
  }
  return weight;
}

Tensor stage(Scope s, Tensor x, int width) {
  x = max_pool2d(conv2d(s / "conv1", x, width, {.init = identity_first}));
  x = gelu(batch_norm(s / "bn1", x, kNorm));
  return gelu(batch_norm(s / "bn2", conv2d(s / "conv2", x, width, {.init = identity_first}), kNorm));
}

Tensor forward(const Widths& widths, Scope s, Tensor x, const ModelOptions& options) {
  if (options.drop_path != 0) refuse("whitened_cnn has no residual branches to drop; leave out `drop_path`");
  x = whiten(s / "whiten", x);
  for (int i = 0; i < std::ssize(widths); ++i) x = run_block(stage, s / "stages" / i, x, widths[i]);
  // So the head can take the large rate that suits the body.
  x = amax(x, {1, 2}) / 4;
  return classify(s / "head", dropout(s / "drop", x, options.drop_rate), options);
}

Architecture build(const Widths& widths) {
  return {.forward = std::bind_front(forward, widths),
          .info = {.classifier = "head",
                   .groups = {{"whiten.", "stages.0."}, {"stages.1."}, {"stages.2."}, {"head."}}},
          .poolings = {"max"}};
}

}  // namespace

Dict<Architecture> family() {
  return family_of<Widths>(build, {{"whitened_cnn", {64, 256, 256}, {"", 32, 1}},
                                   {"whitened_cnn_small", {32, 64, 128}, {"", 32, 1}}});
}

}  // namespace sculler::whitened_cnn
