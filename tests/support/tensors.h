#pragma once

#include <cmath>

#include "sculler/base/random.h"
#include "sculler/graph/ops.h"
#include "sculler/runtime/program.h"
#include "support/testing.h"

namespace sculler::testing {

/// For a test program that is run several times over.
inline bool caches_programs = false;

inline Devices cpu_devices(int replicas = 1, bool portable = false) {
  return Devices(
      {.platform = "cpu", .replicas = replicas, .portable = portable, .compile_cache = caches_programs});
}

inline Arrays evaluate(const TensorFn& function, const Arrays& inputs = {},
                       const Devices& devices = cpu_devices()) {
  return to_host(jit(devices, function)(devices.replicate(inputs)));
}

template <class T = float>
std::vector<T> listed(const Array& array) {
  return {array.values<T>().begin(), array.values<T>().end()};
}

/// The values of a tensor that is made from constants.
template <class T = float>
std::vector<T> computed(const std::function<Tensor()>& make) {
  return listed<T>(evaluate([&](const Tensors& /*none*/) { return Tensors{{"result", make()}}; })["result"]);
}

/// The text of the Error that tracing `work` throws.
inline std::string tracing_error(const std::function<void()>& work, int replicas = 1) {
  const TensorFn function = [&](const Tensors& /*none*/) {
    work();
    return Tensors{{"result", full({}, 0)}};
  };
  return error_of([&] { jit(cpu_devices(replicas), function).stablehlo({}); });
}

inline Tensor floats(const std::vector<float>& values, Dims dims = {}) {
  return from_array(Array::of(values, dims.empty() ? Dims{std::ssize(values)} : dims));
}

template <class T = float>
Array random_array(const Dims& dims, uint64_t seed, double low = -1, double high = 1) {
  const Array array(dtype_of<T>(), dims);
  Random random(seed);
  for (T& value : array.values<T>()) value = random.uniform(low, high);
  return array;
}

/// The norm of the difference, over that of `expected`.
inline double relative_error(const Array& actual, const Array& expected) {
  EXPECT_EQ(actual.dims(), expected.dims());
  const std::span a = actual.values<float>();
  const std::span e = expected.values<float>();
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < std::min(a.size(), e.size()); ++i) {
    error += std::pow(a[i] - e[i], 2);
    norm += std::pow(e[i], 2);
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace sculler::testing
