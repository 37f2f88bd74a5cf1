// Kernels that take on what follows them, against the portable lowering.

#include "cpu/kernel.h"
#include "graph/batch_norm.h"
#include "graph/window.h"
#include "sculler/nn/activations.h"
#include "support/tensors.h"

namespace sculler::testing {
namespace {

struct Layer {
  std::string name;
  Dims input;
  Dims weight;
  int64_t stride = 1;
};

void PrintTo(const Layer& layer, std::ostream* out) { *out << layer.name; }

// From a layer's output, a vector for its channels and a residual.
using Sequel = Tensor (*)(const Tensor& y, const Tensor& vector, const Tensor& other);

Tensor by_given_statistics(const Tensor& y, const Tensor& given) {
  const Tensor vector = cast(given, DType::f32);
  return graph::normalize(y, vector, vector + 2, 0.5 - vector, vector, graph::Statistics::given);
}

class Fusion : public ::testing::TestWithParam<Layer> {
 protected:
  // Checks the values, and returns the program.
  static std::string program_with(const Dict<Sequel>& sequels, DType dtype = DType::f32) {
    const Layer& layer = GetParam();
    const int64_t size = layer.weight[2];
    const graph::Window window{
        {size, size}, {layer.stride, layer.stride},    {size / 2, size / 2}, {size / 2, size / 2},
        {1, 1},       layer.input[3] / layer.weight[1]};
    const Arrays inputs{{"x", random_array(layer.input, 1)},
                        {"weight", random_array(layer.weight, 2, -0.3, 0.3)},
                        {"vector", random_array({layer.weight[0]}, 3)}};
    const TensorFn function = [&](const Tensors& in) {
      Tensors out;
      for (const auto& [name, sequel] : sequels) {
        const Tensor y = graph::convolution(cast(in["x"], dtype), cast(in["weight"], dtype), window);
        const Tensor other = reshape(sin(arange(element_count(y.dims()), DType::f32)), y.dims());
        out.set(name, cast(sequel(y, cast(in["vector"], dtype), cast(other, dtype)), DType::f32));
      }
      return out;
    };
    const Arrays actual = evaluate(function, inputs);
    for (const auto& [name, expected] : evaluate(function, inputs, cpu_devices(1, /*portable=*/true)))
      EXPECT_LT(relative_error(actual[name], expected), dtype == DType::f32 ? 1e-5 : 2e-2) << name;
    const Devices devices = cpu_devices();
    return jit(devices, function).stablehlo(devices.replicate(inputs));
  }

  static size_t count_of(Name word, Name program) {
    size_t count = 0;
    for (size_t at = 0; (at = program.find(word, at)) != Name::npos; ++at) ++count;
    return count;
  }
};

TEST_P(Fusion, LeavesOneCallForALayer) {
  using T = const Tensor&;
  const Dict<Sequel> sequels{
      {"bias", [](T y, T vector, T /*other*/) { return y + vector; }},
      {"relu", [](T y, T /*vector*/, T /*other*/) { return relu(y); }},
      {"bias_gelu", [](T y, T vector, T /*other*/) { return gelu(y + vector); }},
      {"norm_silu", [](T y, T vector, T /*other*/) { return silu(by_given_statistics(y, vector)); }},
      {"residual", [](T y, T /*vector*/, T other) { return other + y; }},
      {"norm_residual_relu",
       [](T y, T vector, T other) { return relu(by_given_statistics(y, vector) + other); }},
      {"bias_scale_residual", [](T y, T vector, T other) { return other + (y + vector) * (vector - 3); }}};
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const std::string program = program_with(sequels, dtype);
    if (cpu::suits_matrix_units(dtype)) continue;
    EXPECT_EQ(count_of("stablehlo.custom_call", program), sequels.size());
    EXPECT_EQ(count_of("stablehlo.maximum", program), 0);
  }
}

TEST_P(Fusion, KeepsTheOrderAndRepeatsNoWork) {
  using T = const Tensor&;
  const Dict<Sequel> sequels{
      {"needed_twice", [](T y, T vector, T /*other*/) { return (y + vector) * y; }},
      {"added_to_itself", [](T y, T /*vector*/, T /*other*/) { return y + y; }},
      {"bias_after_relu", [](T y, T vector, T /*other*/) { return relu(y) + vector; }},
      {"residual_after_relu", [](T y, T /*vector*/, T other) { return relu(y) + other; }},
      {"scale_after_residual", [](T y, T vector, T other) { return (y + other) * vector; }},
      {"two_biases", [](T y, T vector, T /*other*/) { return y + vector + vector; }},
      {"two_residuals", [](T y, T /*vector*/, T other) { return y + other + other; }},
      {"other_channels", [](T y, T /*vector*/, T /*other*/) {
         return reshape(y, {y.dim(0), -1, y.dim(2)}) + arange(y.dim(2), DType::f32);
       }}};
  EXPECT_EQ(count_of("stablehlo.custom_call", program_with(sequels)), sequels.size());
}

INSTANTIATE_TEST_SUITE_P(, Fusion,
                         ::testing::Values(Layer{"winograd", {3, 22, 21, 20}, {37, 20, 3, 3}},
                                           Layer{"winograd_by_panels", {1, 5, 6, 16}, {70, 16, 3, 3}},
                                           Layer{"depthwise", {2, 9, 10, 37}, {37, 1, 5, 5}},
                                           Layer{"depthwise_in_place", {2, 5, 14, 32}, {32, 1, 3, 3}},
                                           Layer{"product", {2, 13, 11, 500}, {24, 500, 1, 1}},
                                           Layer{"deep_product", {1, 2, 3, 1100}, {5, 1100, 1, 1}},
                                           Layer{"patches", {2, 17, 15, 50}, {37, 50, 3, 3}, 2}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace sculler::testing
