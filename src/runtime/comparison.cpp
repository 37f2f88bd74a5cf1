#include "runtime/comparison.h"

#include <cmath>

#include "base/errors.h"
#include "sculler/graph/gradient.h"
#include "sculler/graph/ops.h"

namespace sculler {
namespace {

// Rounding in bfloat16 comes to about 0.005 over a few layers. A wrong layout is off by about 1.
constexpr double kMostLayerError = 0.04;

constexpr const char* kCotangent = "cotangent.";

// The cotangents are unrelated to the outputs, so that a kernel which mistakes one for the other is caught.
Dict<Variable> with_cotangents(const cuda::Specimens& specimens) {
  return declare([&](Scope s) {
    for (const auto& [name, output] : specimens(s)) s.param(kCotangent + name, output.dims(), normal_init(1));
  });
}

}  // namespace

TensorFn values_and_gradients(const cuda::Specimens& specimens, DType compute) {
  return [=, variables = declare(specimens)](const Tensors& weights) {
    Tensors results;
    Tensors cotangents;
    for (const auto& [name, output] : specimens(Scope(weights, {.training = true, .compute = compute}))) {
      results.set(name, cast(output, DType::f32));
      cotangents.set(name, weights[kCotangent + name]);
    }
    Tensors learnt;
    for (const auto& [name, variable] : variables) {
      if (variable.trained) learnt.set(name, weights[name]);
    }
    results.merge(vjp(results, cotangents, learnt), "the gradient of ");
    return results;
  };
}

Arrays inputs_for(const cuda::Specimens& specimens) {
  return initialize(with_cotangents(specimens), /*seed=*/1);
}

lower::Module lower_specimens(const cuda::Specimens& specimens, DType compute,
                              const lower::Options& options) {
  lower::Signature signature;
  for (const auto& [name, variable] : with_cotangents(specimens)) signature.set(name, {variable.shape});
  return lower::lower(values_and_gradients(specimens, compute), signature, options);
}

double relative_distance(const Array& found, const Array& expected, const Array& origin) {
  const std::span<float> a = found.values<float>();
  const std::span<float> b = expected.values<float>();
  const std::span<float> c = origin.values<float>();
  double error = 0;
  double length = 0;
  for (size_t i = 0; i < b.size(); ++i) {
    error += std::pow(a[i] - b[i], 2);
    length += std::pow(b[i] - c[i], 2);
  }
  return std::sqrt(error / length);
}

double expect_close(const Arrays& found, const Arrays& expected, Name context, Name whose) {
  double worst = 0;
  for (const auto& [name, array] : found) {
    const double error = relative_distance(array, expected[name], Array(DType::f32, array.dims()));
    if (!(error < kMostLayerError))
      fail("{}{} differs from {} by {:.2g} of its size", context, name, whose, error);
    worst = std::max(worst, error);
  }
  return worst;
}

}  // namespace sculler
