// Each kernel against the portable lowering of the same graph, forward and backward.

#include <fmt/format.h>
#include "cpu/kernel.h"
#include "graph/batch_norm.h"
#include "graph/primitives.h"
#include "graph/window.h"
#include "nn/functional.h"
#include "sculler/graph/gradient.h"
#include "sculler/nn/activations.h"
#include "sculler/nn/attention.h"
#include "sculler/nn/layers.h"
#include "support/tensors.h"

namespace sculler::testing {
namespace {

using graph::Statistics;
using Activation = Tensor (*)(Tensor);
using Inputs = const std::vector<Tensor>&;

struct Subject {
  std::string name;
  std::vector<Dims> inputs;
  std::function<Tensor(Inputs)> function;
};

void PrintTo(const Subject& subject, std::ostream* out) { *out << subject.name; }

constexpr graph::Window kStemPool{
    .size = {3, 3}, .stride = {2, 2}, .pad_before = {1, 1}, .pad_after = {1, 1}};

Tensor normed(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const graph::Moments moments = graph::batch_moments(x, Statistics::device_batch);
  const Tensor inverse = rsqrt(moments.variance + 1e-5);
  return graph::normalize(x, moments.mean, cast(weight, DType::f32) * inverse, cast(bias, DType::f32),
                          inverse, Statistics::device_batch);
}

Tensor layer_normed(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return layer_norm(Scope({{"weight", cast(weight, DType::f32)}, {"bias", cast(bias, DType::f32)}}, {}), x,
                    {.eps = 1e-6});
}

std::vector<Subject> subjects() {
  const auto convolving = [](graph::Window window) {
    return [=](Inputs x) { return graph::convolution(x[0], x[1], window); };
  };
  const Dims images{3, 20, 21, 37};  // Several chunks, and channels that fill no vector.
  const auto depthwise = [&](int64_t size, int64_t stride, int64_t padding, int64_t dilation) {
    return Subject{
        fmt::format("depthwise_{}_{}_{}_{}", size, stride, padding, dilation),
        {{2, 33, 18, 37}, {37, 1, size, size}},
        convolving(
            {{size, size}, {stride, stride}, {padding, padding}, {padding, 0}, {dilation, dilation}, 37})};
  };
  std::vector<Subject> all{
      depthwise(3, 1, 1, 1),
      depthwise(5, 2, 2, 1),
      depthwise(7, 1, 3, 1),
      depthwise(3, 3, 4, 2),
      {"as_product", {images, {24, 37, 1, 1}}, convolving({})},
      {"linear", {images, {24, 37}}, [](Inputs x) { return matmul(x[0], transpose(x[1], {1, 0})); }},
      {"attention",
       {{2, 3, 70, 8}, {2, 3, 37, 8}, {2, 3, 37, 5}},
       [](Inputs x) { return attend({x[0] * 4, x[1], x[2]}); }},
      {"self_attention", {{2, 37, 3, 3, 8}}, [](Inputs x) { return attend_to_itself(x[0] * 2, {}); }},
      {"self_attention_in_blocks", {{1, 401, 3, 2, 20}}, [](Inputs x) { return attend_to_itself(x[0], {}); }},
      {"self_attention_of_odd_heads",
       {{2, 19, 3, 3, 5}},
       [](Inputs x) { return attend_to_itself(x[0] * 2, {}); }},
      {"deep_patches",
       {{3, 31, 30, 50}, {37, 50, 3, 3}},
       convolving({.size = {3, 3}, .stride = {2, 2}, .pad_before = {1, 1}, .pad_after = {1, 1}})},
      {"layer_norm", {images, {37}, {37}}, [](Inputs x) { return layer_normed(x[0] + 3, x[1], x[2]); }},
      {"stream",
       {images, {37}, {37}, {37, 1, 3, 3}, {24, 37}},
       [](Inputs x) {
         const graph::Window window{.size = {3, 3}, .pad_before = {1, 1}, .pad_after = {1, 1}, .groups = 37};
         Tensor y = x[0];
         for (int block = 0; block < 2; ++block) y = y + layer_normed(y, x[1], x[2]);
         return matmul(gelu(y + graph::convolution(y, x[3], window)), transpose(x[4], {1, 0}));
       }},
      {"gate", {images}, [](Inputs x) { return x[0] * reshape(mean(x[0] + 1, {1, 2}), {3, 1, 1, 37}); }},
      {"stem",
       {{2, 17, 15, 3}, {16, 3, 7, 7}},
       convolving({.size = {7, 7}, .stride = {2, 2}, .pad_before = {3, 3}, .pad_after = {3, 3}})},
      {"pointwise", {{2, 6, 6, 32}, {24, 32, 1, 1}}, convolving({.stride = {2, 2}})},
      {"uneven",
       {{2, 9, 8, 5}, {7, 5, 3, 2}},
       convolving({.size = {3, 2},
                   .stride = {1, 2},
                   .pad_before = {0, 1},
                   .pad_after = {2, 0},
                   .dilation = {2, 1}})},
      {"winograd",
       {images, {24, 37, 3, 3}},
       convolving({.size = {3, 3}, .pad_before = {1, 1}, .pad_after = {1, 1}})},
      {"winograd_in_blocks",
       {{5, 39, 41, 16}, {70, 16, 3, 3}},
       convolving({.size = {3, 3}, .pad_before = {0, 3}, .pad_after = {2, 0}})},
      {"grouped", {{2, 5, 5, 16}, {32, 4, 3, 3}}, convolving({.size = {3, 3}, .groups = 4})},
      {"one_pixel",
       {{2, 1, 1, 32}, {32, 32, 3, 3}},
       convolving({.size = {3, 3}, .pad_before = {1, 1}, .pad_after = {1, 1}})},
      {"max_pool", {images}, [](Inputs x) { return graph::max_pool(x[0], kStemPool); }},
      {"max_pool_ties",
       {images},
       [](Inputs x) { return graph::max_pool(x[0] + stop_gradient(zeros_like(x[0]) - x[0]), kStemPool); }},
      {"squared_norm",
       {images, {5}},
       [](Inputs x) { return graph::squared_norm({cast(x[0], DType::f32), cast(x[1], DType::f32)}); }},
      {"norm", {images, {37}, {37}}, [](Inputs x) { return normed(x[0], x[1], x[2]); }},
      {"norm_relu", {images, {37}, {37}}, [](Inputs x) { return relu(normed(x[0], x[1], x[2])); }},
      {"residual",
       {images, {37}, {37}, images},
       [](Inputs x) {
         const Tensor forked = relu(x[3]);
         return relu(forked + normed(x[0] * forked, x[1], x[2]));
       }},
  };
  // Of whole vectors, and with the least and the most that a last one can overlap.
  for (const int64_t width : {16, 17, 47, 64}) {
    all.push_back({fmt::format("rows_of_{}", width), {{131, width}, {width}, {width}}, [](Inputs x) {
                     return softmax(layer_normed(x[0] * 3, x[1], x[2]));
                   }});
  }
  for (const auto& [name, activation] :
       Dict<Activation>{{"gelu", gelu}, {"silu", silu}, {"relu6", relu6}, {"hard_swish", hard_swish}}) {
    const Activation activate = activation;
    all.push_back({name, {images}, [=](Inputs x) { return activate(x[0] * 8); }});
    all.push_back({"bias_" + name, {images, {37}}, [=](Inputs x) { return activate(x[0] * 4 + x[1]); }});
    all.push_back(
        {"norm_" + name, {images, {37}, {37}}, [=](Inputs x) { return activate(normed(x[0], x[1], x[2])); }});
  }
  return all;
}

TensorFn with_gradients(const Subject& subject, DType dtype) {
  return [=](const Tensors& in) {
    std::vector<Tensor> x;
    for (const auto& [name, input] : in) x.push_back(cast(input, dtype));
    const Tensor y = cast(subject.function(x), DType::f32);
    Tensors out = vjp({{"y", y}}, {{"y", from_array(random_array(y.dims(), 99, -0.5, 1))}}, in);
    out.set("y", y);
    return out;
  };
}

class Kernel : public ::testing::TestWithParam<std::tuple<Subject, DType>> {};

TEST_P(Kernel, AgreesWithThePortableLowering) {
  const auto& [subject, dtype] = GetParam();
  Arrays inputs;
  for (const Dims& dims : subject.inputs)
    inputs.set(std::to_string(inputs.size()), random_array(dims, inputs.size()));
  const TensorFn function = with_gradients(subject, dtype);

  const Devices devices = cpu_devices();
  EXPECT_THAT(jit(devices, function).stablehlo(devices.replicate(inputs)),
              ::testing::HasSubstr("custom_call"));
  const Arrays actual = evaluate(function, inputs, devices);
  for (const auto& [name, expected] : evaluate(function, inputs, cpu_devices(1, /*portable=*/true))) {
    // In bfloat16 the two round at different places, and now and then a ReLU falls on the other side.
    EXPECT_LT(relative_error(actual[name], expected), dtype == DType::f32 ? 1e-5 : 3e-2) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Every, Kernel,
                         ::testing::Combine(::testing::ValuesIn(subjects()),
                                            ::testing::Values(DType::f32, DType::bf16)),
                         [](const auto& test) {
                           return std::get<0>(test.param).name + "_" + to_string(std::get<1>(test.param));
                         });

// In bfloat16, 197 equal weights add up to 0.998.
TEST(Kernels, GiveQueriesNoGradientWhereAllValuesAreEqual) {
  if (cpu::suits_matrix_units(DType::bf16)) GTEST_SKIP() << "oneDNN multiplies bfloat16 on this processor";
  const auto function = [](const Tensors& in) {
    const Tensor ones = full(in["queries"].dims(), 1);
    const Tensor y = attend_to_itself(cast(concatenate({in["queries"], ones, ones}, 2), DType::bf16), {});
    return vjp({{"y", y}}, {{"y", full(y.dims(), 1, DType::bf16)}}, in);
  };
  const Arrays gradients = evaluate(function, {{"queries", random_array({1, 197, 1, 2, 16}, 1)}});
  EXPECT_THAT(gradients["queries"].values<float>(), ::testing::Each(::testing::FloatNear(0, 1e-5)));
}

// Sums of whole numbers are exact in f32 in any order, and many of them lie halfway between two bfloat16s.
TEST(Kernels, RoundAWholeSumToEvenAndOnlyOnce) {
  if (cpu::suits_matrix_units(DType::bf16)) GTEST_SKIP() << "oneDNN multiplies bfloat16 on this processor";
  const auto sliding = [](int64_t groups) {
    return [=](Inputs x) { return graph::convolution(x[0], x[1], {.size = {5, 5}, .groups = groups}); };
  };
  const auto linear = [](Inputs x) { return matmul(x[0], transpose(x[1], {1, 0})); };
  for (const Subject& subject : {Subject{"deep", {{500, 900}, {37, 900}}, linear},
                                 {"tall", {{9000, 24}, {40, 24}}, linear},
                                 {"odd", {{1031, 403}, {37, 403}}, linear},
                                 {"odd_patches", {{3, 11, 13, 3}, {19, 3, 5, 5}}, sliding(1)},
                                 {"patches", {{3, 12, 13, 20}, {24, 20, 5, 5}}, sliding(1)},
                                 {"depthwise", {{3, 12, 13, 20}, {20, 1, 5, 5}}, sliding(20)}}) {
    const auto computed_in = [&](DType dtype) {
      const auto function = [&](const Tensors& in) {
        const auto whole = [&](const Tensor& x) { return cast(cast(x * 16, DType::i32), dtype); };
        const Tensors x{{"first", whole(in["first"])}, {"second", whole(in["second"])}};
        const Tensor y = subject.function({x["first"], x["second"]});
        Tensors out{{"y", cast(y, DType::bf16)}};
        for (const auto& [name, dx] :
             vjp({{"y", y}}, {{"y", whole(from_array(random_array(y.dims(), 3)))}}, x))
          out.set(name, cast(dx, DType::bf16));
        return out;
      };
      return evaluate(function, {{"first", random_array(subject.inputs[0], 1)},
                                 {"second", random_array(subject.inputs[1], 2)}});
    };
    const Arrays expected = computed_in(DType::f32);
    for (const auto& [name, actual] : computed_in(DType::bf16))
      EXPECT_TRUE(std::ranges::equal(actual.bytes(), expected[name].bytes())) << subject.name << ", " << name;
  }
}

// A GPU's NaN has every bit of its fraction set, and rounding that up would carry it over to -0.
TEST(Kernels, RoundNoNanToANumber) {
  const auto function = [](const Tensors& in) {
    const Tensor x = full({2, 4, 4, 32}, 1, DType::bf16);
    const Tensor one = full({32}, 1);
    return Tensors{
        {"affine", cast(graph::normalize(x, one, one, in["nan"], one, Statistics::given), DType::f32)},
        {"layer_norm", cast(layer_normed(x, one, in["nan"]), DType::f32)}};
  };
  const Array nan = Array::of(std::vector(32, std::bit_cast<float>(0x7FFFFFFF)), {32});
  for (const auto& [name, values] : evaluate(function, {{"nan", nan}}))
    EXPECT_THAT(listed(values), ::testing::Each(::testing::IsNan())) << name;
}

TEST(Kernels, LetNanThrough) {
  const Array x = random_array({1, 4, 4, 8}, 1);
  x.values<float>()[0] = NAN;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const auto function = [&](const Tensors& in) {
      const Tensor one = full({8}, 1);
      const Tensor y = relu(graph::normalize(cast(in["x"], dtype), one, one, one, one, Statistics::given));
      return Tensors{{"y", cast(graph::max_pool(y, kStemPool), DType::f32)}};
    };
    EXPECT_THAT(listed(evaluate(function, {{"x", x}})["y"])[0], ::testing::IsNan());
  }
}

TEST(Kernels, KeepANanInItsOwnRow) {
  const Array x = random_array({100, 40}, 1);
  x.values<float>()[0] = NAN;
  const auto function = [](const Tensors& in) {
    const Tensor y = layer_normed(in["x"], full({40}, 1), full({40}, 0));
    return Tensors{{"y", y}, {"dx", grad(sum(y * y * y), in["x"])}};
  };
  for (const auto& [name, values] : evaluate(function, {{"x", x}}))
    EXPECT_EQ(std::ranges::count_if(listed(values), [](float value) { return std::isnan(value); }), 40)
        << name;
}

TEST(Kernels, StopAnInfiniteCotangentAtARelu) {
  const auto function = [](const Tensors& in) {
    const Tensor y = sqrt(relu(normed(in["x"], full({8}, 1), full({8}, 0)))) + sqrt(relu6(in["x"]));
    return Tensors{{"dx", grad(sum(y), in["x"])}};
  };
  const Arrays inputs{{"x", random_array({2, 4, 4, 8}, 1)}};
  const Array expected = evaluate(function, inputs, cpu_devices(1, /*portable=*/true))["dx"];
  EXPECT_LT(relative_error(evaluate(function, inputs)["dx"], expected), 1e-4);
}

// With a stride of 2, no window reaches the last row or column of these.
TEST(Kernels, IgnoreAnInfinityThatNoWindowCovers) {
  const auto sliding = [](int64_t size, int64_t width, const Dims& weight) {
    const graph::Window window{.size = {size, size}, .stride = {2, 2}, .groups = 16 / weight[1]};
    return Subject{fmt::format("{} over {}", to_string(weight), width),
                   {{2, 6, width, 16}, weight},
                   [=](Inputs x) { return graph::convolution(x[0], x[1], window); }};
  };
  const Subject pooling{"pooling", {{2, 6, 8, 16}}, [](Inputs x) {
                          return graph::max_pool(x[0], {.size = {3, 3}, .stride = {2, 2}});
                        }};
  for (const Subject& subject : {sliding(3, 8, {16, 1, 3, 3}), sliding(3, 20, {16, 1, 3, 3}),
                                 sliding(1, 6, {16, 1, 1, 1}), sliding(3, 8, {16, 16, 3, 3}),
                                 sliding(3, 8, {16, 4, 3, 3}), sliding(1, 6, {16, 16, 1, 1}), pooling}) {
    Arrays inputs;
    for (const Dims& dims : subject.inputs)
      inputs.set(std::to_string(inputs.size()), random_array(dims, inputs.size()));
    const Arrays expected =
        evaluate(with_gradients(subject, DType::f32), inputs, cpu_devices(1, /*portable=*/true));
    const int64_t width = subject.inputs[0][2];
    const std::span x = inputs["0"].values<float>();
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      if (i / 16 % width == width - 1 || i / 16 / width % 6 == 5) x[i] = INFINITY;
    }
    for (const DType dtype : {DType::f32, DType::bf16}) {
      if (dtype == DType::bf16 && subject.name == "pooling") continue;  // Its rounding makes ties.
      for (const auto& [name, actual] : evaluate(with_gradients(subject, dtype), inputs)) {
        EXPECT_LT(relative_error(actual, expected[name]), dtype == DType::f32 ? 1e-5 : 3e-2)
            << subject.name << ", " << name << " in " << to_string(dtype);
      }
    }
  }
}

TEST(Kernels, KeepTheSlopeOfHardSwishAtInfinity) {
  const auto function = [](const Tensors& in) {
    return Tensors{{"dx", grad(sum(hard_swish(in["x"])), in["x"])}};
  };
  const Arrays inputs{{"x", Array::of<float>({-INFINITY, INFINITY}, {1, 2})}};
  for (const bool portable : {false, true})
    EXPECT_THAT(listed(evaluate(function, inputs, cpu_devices(1, portable))["dx"]),
                ::testing::ElementsAre(0, 1));
}

TEST(Kernels, LeaveAnEmptyBatchToThePortableLowering) {
  const auto function = [](const Tensors& in) {
    Tensor x = graph::convolution(in["x"], full({4, 1, 3, 3}, 1), {.size = {3, 3}, .groups = 4});
    x = graph::convolution(relu(normed(x, full({4}, 1), full({4}, 0))), full({5, 4, 1, 1}, 1), {});
    return Tensors{{"y", graph::max_pool(x, kStemPool)}};
  };
  EXPECT_EQ(evaluate(function, {{"x", Array(DType::f32, {0, 6, 6, 4})}})["y"].dims(), (Dims{0, 2, 2, 5}));
}

TEST(Kernels, ActivateTheExtremes) {
  const Array x = Array::of<float>({NAN, -NAN, -1e30, -200, 200, 0x1p100}, {1, 6});
  for (const Activation activate : {gelu, silu, hard_swish}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const auto function = [&](const Tensors& in) {
        return Tensors{{"y", cast(activate(cast(in["x"], dtype)), DType::f32)}};
      };
      EXPECT_THAT(listed(evaluate(function, {{"x", x}})["y"]),
                  ::testing::ElementsAre(::testing::IsNan(), ::testing::IsNan(), 0, 0, 200, 0x1p100));
    }
  }
}

TEST(Kernels, ActivateWithinAFewRoundingsOfTheTruth) {
  // The second bound is one rounding to bf16, and a twentieth more.
  for (const auto& [dtype, bound] : {std::pair(DType::f32, 5e-7), {DType::bf16, 1.05 / 256}}) {
    const auto function = [dtype](const Tensors& in) {
      const Tensor x = cast(in["x"], dtype);
      return Tensors{{"x", cast(x, DType::f32)},
                     {"silu", cast(silu(x), DType::f32)},
                     {"gelu", cast(gelu(x), DType::f32)}};
    };
    const Array given = evaluate([dtype](const Tensors& in) { return Tensors{{"x", cast(in["x"], dtype)}}; },
                                 {{"x", random_array({100, 100}, 1, -20, 20)}})["x"];
    const Arrays out = evaluate(function, {{"x", given}});
    double worst_silu = 0;
    double worst_gelu = 0;
    for (int64_t i = 0; i < given.size(); ++i) {
      const double x = out["x"].values<float>()[i];
      worst_silu =
          std::max(worst_silu, std::abs(out["silu"].values<float>()[i] * (1 + std::exp(-x)) / x - 1));
      worst_gelu = std::max(worst_gelu,
                            std::abs(out["gelu"].values<float>()[i] / x - std::erfc(-x / std::sqrt(2)) / 2));
    }
    EXPECT_LT(worst_silu, bound);
    EXPECT_LT(worst_gelu, bound);
  }
}

TEST(Kernels, WriteOverACotangentOnlyIfNothingElseNeedsIt) {
  const Arrays inputs{{"x", random_array({2, 5, 5, 24}, 1)}, {"dy", random_array({2, 5, 5, 24}, 2)}};
  for (const bool is_kept : {false, true}) {
    const TensorFn function = [=](const Tensors& in) {
      const Tensor cotangent = in["dy"] * 2;
      Tensors out = vjp({{"y", silu(in["x"])}}, {{"y", cotangent}}, {{"x", in["x"]}});
      if (is_kept) out.set("cotangent", cotangent);
      return out;
    };
    const Devices devices = cpu_devices();
    EXPECT_EQ(jit(devices, function).stablehlo(devices.replicate(inputs)).find("output_operand_aliases") ==
                  std::string::npos,
              is_kept);
    const Arrays actual = evaluate(function, inputs, devices);
    for (const auto& [name, expected] : evaluate(function, inputs, cpu_devices(1, /*portable=*/true)))
      EXPECT_LT(relative_error(actual[name], expected), 1e-5) << name;
  }
}

TEST(Kernels, FindASmallVarianceBesideALargeMean) {
  const auto function = [](const Tensors& in) {
    return Tensors{{"variance", graph::batch_moments(in["x"], Statistics::device_batch).variance}};
  };
  const Arrays out = evaluate(function, {{"x", random_array({100'000, 1}, 1, 999, 1001)}});
  EXPECT_NEAR(listed(out["variance"])[0], 1.0 / 3, 0.005);
}

}  // namespace
}  // namespace sculler::testing
