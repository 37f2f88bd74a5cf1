// The GPU's overrides on random shapes, against the portable lowering. Kernels run in the emulator of
// tests/stub_cuda. --gtest_random_seed draws other shapes.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "graph/window.h"
#include "runtime/comparison.h"
#include "runtime/executable.h"
#include "sculler/graph/ops.h"
#include "sculler/nn/activations.h"
#include "sculler/nn/attention.h"
#include "sculler/nn/layers.h"
#include "sculler/runtime/program.h"

namespace sculler {
namespace {

using cuda::noise_input;

class Overrides : public ::testing::Test {
 protected:
  int64_t one_of(const Dims& choices) { return choices[random_.below(std::ssize(choices))]; }

  // The marks show that the overrides were taken.
  static void expect_agreement(const cuda::Specimens& specimens, DType compute, double tolerance,
                               const std::vector<std::string>& marks) {
    static const Devices gpu({.platform = "cuda", .plugin = STUB_PLUGIN});
    static const Devices cpu({.platform = "cpu", .portable = true});
    const Arrays inputs = inputs_for(specimens);
    // Unlike a Program, this neither compares an override first nor drops one.
    const lower::Module module =
        lower_specimens(specimens, compute, {.overrides = cuda::joined(gpu.impl()->overrides)});
    for (const std::string& mark : marks) EXPECT_NE(module.text.find(mark), std::string::npos) << mark;
    const Arrays found = to_host(Executable(gpu.impl(), module).run(gpu.replicate(inputs)));
    const Program portable = jit(cpu, values_and_gradients(specimens, DType::f32));
    for (const auto& [name, expected] : to_host(portable(cpu.replicate(inputs)))) {
      EXPECT_LT(relative_distance(found[name], expected, Array(DType::f32, expected.dims())), tolerance)
          << name;
    }
  }

  graph::Window random_window(int64_t taps, int64_t stride, int64_t groups) {
    const auto padding = [&] { return static_cast<int64_t>(random_.below(taps)); };
    return {{taps, taps}, {stride, stride}, {padding(), padding()}, {padding(), padding()}, {1, 1}, groups};
  }

  static cuda::Specimens convolving(const Dims& x, int64_t channels, const graph::Window& window) {
    return [=](Scope s) {
      const Dims weight{channels, x[3] / window.groups, window.size[0], window.size[1]};
      const Tensor y = graph::convolution(noise_input(s, "x", x), noise_input(s, "weight", weight), window);
      return Tensors{{"y", y + noise_input(s, "bias", {channels})}};
    };
  }

  Random random_{static_cast<uint64_t>(GTEST_FLAG_GET(random_seed))};
};

TEST_F(Overrides, DepthwiseConvolutions) {
  for (const auto& [taps, stride] : {std::pair{3, 1}, {2, 2}, {5, 2}, {7, 1}}) {
    const Dims x{one_of({1, 3}), one_of({7, 9, 14, 17}), one_of({7, 8, 11, 19}), one_of({2, 6, 40, 300})};
    SCOPED_TRACE(fmt::format("{} by {} at {}", to_string(x), taps, stride));
    expect_agreement(convolving(x, x[3], random_window(taps, stride, x[3])), DType::f32, 1e-5,
                     {"\"depthwise\"", "\"depthwise_weight_grad\""});
  }
}

TEST_F(Overrides, StridedConvolutions) {
  for (int turn = 0; turn < 8; ++turn) {
    const int64_t groups = turn % 2 == 0 ? 1 : 2;
    const Dims x{2, one_of({7, 8, 13}), one_of({7, 10, 12}), groups == 1 ? one_of({1, 3, 4}) : 6};
    const graph::Window window = random_window(one_of({1, 2, 3, 4, 7}), one_of({2, 3, 4}), groups);
    SCOPED_TRACE(fmt::format("{} by {} at {}", to_string(x), window.size[0], window.stride[0]));
    expect_agreement(convolving(x, 4, window), DType::f32, 1e-5, {});
  }
}

TEST_F(Overrides, MaxPooling) {
  for (const int taps : {1, 2, 3, 3, 5}) {
    const Dims x{2, one_of({5, 8, 13}), one_of({6, 7, 12}), 3};
    const graph::Window window = random_window(taps, one_of({1, 2, 3}), 1);
    expect_agreement([&](Scope s) { return Tensors{{"y", graph::max_pool(noise_input(s, "x", x), window)}}; },
                     DType::f32, 1e-6, {"pad"});
  }
}

// Two blocks of a ResNet without their convolutions, and a norm by itself.
TEST_F(Overrides, BatchNorms) {
  const Dims x{one_of({2, 5}), one_of({9, 23}), one_of({7, 12}), one_of({8, 40, 296, 520})};
  const auto layers = [&](Scope s) {
    const auto normed = [&](Name name) { return batch_norm(s / name, noise_input(s / name, "x", x)); };
    const Tensor first = relu(normed("main") + normed("shortcut"));
    return Tensors{{"second", relu(batch_norm(s / "second", first * first) + first)},
                   {"swish", hard_swish(normed("swish")) + silu(normed("silu")) + gelu(normed("gelu"))}};
  };
  expect_agreement(layers, DType::f32, 1e-4, {"\"moments\"", "\"sums\"", "\"input_grad\""});
}

TEST_F(Overrides, LayerNorms) {
  for (const int64_t width : {one_of({8, 24, 40}), one_of({96, 200, 384}), one_of({776, 1024, 1280})}) {
    const Dims x{one_of({1, 3}), one_of({1, 16, 45}), width};
    SCOPED_TRACE(to_string(x));
    const auto layers = [&](Scope s) {
      const Tensor stream = noise_input(s, "x", x) + noise_input(s, "shift", {width});
      return Tensors{{"y", stream + layer_norm(s / "norm", stream)}};
    };
    expect_agreement(layers, DType::f32, 1e-5, {"\"layer_norm\"", "\"layer_norm_grad\""});
  }
}

// In f16, whose rounding hides less than that of bf16.
TEST_F(Overrides, ShortAttention) {
  for (const bool has_bias : {false, true}) {
    const int64_t tokens = has_bias ? one_of({5, 16, 49, 70}) : one_of({65, 128, 197});
    const int64_t width = 2 * one_of({16, 32, 48, 64});
    const Dims bias{one_of({1, 2}), one_of({1, 2}), one_of({1, tokens}), tokens};
    SCOPED_TRACE(fmt::format("{} tokens of {}", tokens, width));
    const auto layers = [&](Scope s) {
      const Attention options{.scale = 5,
                              .bias = has_bias ? s.param("bias", bias, normal_init(1)) : Tensor()};
      const Tensor x = noise_input(s, "x", {has_bias ? 4 : 1, tokens, width});
      return Tensors{{"y", layer_norm(s / "norm", x + self_attention(s, x, 2, options))}};
    };
    expect_agreement(layers, DType::f16, 4e-3, {"\"attention\"", "\"attention_grad\""});
  }
}

}  // namespace
}  // namespace sculler
