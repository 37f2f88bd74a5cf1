// oneDNN picks among many implementations by shape, threads and processor, and some of them are faulty. So
// convolutions and products of random shapes are compared with the portable lowering. --gtest_random_seed
// draws others.

#include <fmt/format.h>

#include "graph/window.h"
#include "sculler/graph/gradient.h"
#include "support/tensors.h"

namespace sculler::testing {
namespace {

struct Bilinear {
  std::string name;
  Dims first;
  Dims second;
  std::function<Tensor(Tensor, Tensor)> function;
};

int64_t one_of(Random& random, const Dims& choices) { return choices[random.below(std::ssize(choices))]; }

Bilinear convolution_of(const Dims& x, const Dims& weight, const graph::Window& window) {
  return {fmt::format("{} by {}, stride {}, padding {} and {}, dilation {}", to_string(x), to_string(weight),
                      fmt::join(window.stride, "x"), fmt::join(window.pad_before, "x"),
                      fmt::join(window.pad_after, "x"), fmt::join(window.dilation, "x")),
          x, weight, [window](Tensor a, Tensor b) { return graph::convolution(a, b, window); }};
}

// Square, and padded as the layers pad.
Bilinear layer_of(const Dims& x, const Dims& weight, int64_t stride, int64_t dilation) {
  const int64_t padding = weight[2] / 2 * dilation;
  return convolution_of(x, weight,
                        {{weight[2], weight[3]},
                         {stride, stride},
                         {padding, padding},
                         {padding, padding},
                         {dilation, dilation},
                         x[3] / weight[1]});
}

Bilinear random_convolution(Random& random) {
  graph::Window window{.groups = one_of(random, {1, 1, 1, 2, 4})};
  const int64_t channels = one_of(random, {1, 3, 4, 8, 16, 20});
  Dims x{one_of(random, {1, 2, 3}), 0, 0, window.groups * channels};
  Dims weight{window.groups * one_of(random, {1, 2, 5, 16, 24}), channels, 0, 0};
  for (const int axis : {0, 1}) {
    weight[2 + axis] = window.size[axis] = one_of(random, {1, 1, 2, 3, 3, 5, 7});
    window.stride[axis] = one_of(random, {1, 1, 2, 3});
    window.dilation[axis] = one_of(random, {1, 1, 1, 2, 4});
    window.pad_before[axis] = one_of(random, {0, 1, 2, 4});
    window.pad_after[axis] = one_of(random, {0, 1, 2, 4});
    x[1 + axis] = std::max(one_of(random, {1, 2, 4, 7, 15, 30}),
                           window.span(axis) - window.pad_before[axis] - window.pad_after[axis]);
  }
  if (random.below(2) == 0) return convolution_of(x, weight, window);
  x[1] = x[2];
  weight[2] = weight[3] = weight[2] | 1;
  return layer_of(x, weight, window.stride[0], window.dilation[0]);
}

Bilinear random_three_by_three(Random& random) {
  const Dims sides{3, 4, 5, 7, 14, 33};
  const Dims channels{16, 17, 24, 40, 64, 100};
  const Dims paddings{0, 1, 1, 1, 2, 3};
  const Dims x{one_of(random, {1, 2, 5}), one_of(random, sides), one_of(random, sides),
               one_of(random, channels)};
  return convolution_of(x, {one_of(random, channels), x[3], 3, 3},
                        {.size = {3, 3},
                         .pad_before = {one_of(random, paddings), one_of(random, paddings)},
                         .pad_after = {one_of(random, paddings), one_of(random, paddings)}});
}

Bilinear random_depthwise(Random& random) {
  const int64_t channels = one_of(random, {1, 3, 16, 37});
  const Dims sides{1, 2, 7, 14, 15, 70};
  const int64_t size = one_of(random, {3, 3, 5, 7, 9});
  return layer_of({one_of(random, {1, 3}), one_of(random, sides), one_of(random, sides), channels},
                  {channels, 1, size, size}, one_of(random, {1, 1, 2, 3}), one_of(random, {1, 1, 2}));
}

// Its gradients have each factor transposed.
Bilinear product_of(int64_t batch, int64_t rows, int64_t inner, int64_t columns) {
  return {fmt::format("{} of {}x{}x{}", batch, rows, inner, columns),
          {batch, rows, inner},
          {batch, inner, columns},
          matmul};
}

Bilinear random_plain_product(Random& random) {
  const Dims sides{1, 7, 24, 100, 401, 1100};
  const Dims first{one_of(random, sides), one_of(random, sides)};
  const Dims second{one_of(random, sides), first[1]};
  return {fmt::format("{} by the transpose of {}", to_string(first), to_string(second)), first, second,
          [](Tensor a, Tensor b) { return matmul(a, transpose(b, {1, 0})); }};
}

Bilinear random_product(Random& random) {
  Dims sides{one_of(random, {1, 3, 17, 64}), one_of(random, {1, 2, 32, 49}), one_of(random, {1, 197, 4100})};
  std::ranges::rotate(sides, sides.begin() + random.below(3));
  return product_of(one_of(random, {1, 3, 6}), sides[0], sides[1], sides[2]);
}

void expect_agreement(const std::vector<Bilinear>& subjects) {
  Arrays inputs;
  for (const Bilinear& subject : subjects) {
    inputs.set(subject.name + ": first", random_array(subject.first, 1, -0.5, 1));
    inputs.set(subject.name + ": second", random_array(subject.second, 2, -0.5, 1));
  }
  // The reference rounds only its inputs.
  const auto rounding_to = [&](DType given, DType computed) {
    return [&, given, computed](const Tensors& in) {
      const auto rounded = [&](const Tensor& x) { return cast(cast(x, given), computed); };
      Tensors results;
      Tensors cotangents;
      for (const auto& [name, first, second, function] : subjects) {
        results.set(name, function(rounded(in[name + ": first"]), rounded(in[name + ": second"])));
        const Dims& dims = results[name].dims();
        cotangents.set(name, rounded(reshape(1 + sin(arange(element_count(dims), DType::f32)), dims)));
      }
      Tensors out = vjp(results, cotangents, in);
      for (const auto& [name, result] : results) out.set(name, cast(result, DType::f32));
      return out;
    };
  };
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Arrays actual = evaluate(rounding_to(dtype, dtype), inputs);
    for (const auto& [name, expected] :
         evaluate(rounding_to(dtype, DType::f32), inputs, cpu_devices(1, /*portable=*/true))) {
      EXPECT_LT(relative_error(actual[name], expected), dtype == DType::f32 ? 1e-4 : 2e-2)
          << name << " in " << to_string(dtype);
    }
  }
}

TEST(Shapes, ThatOneDnnGetsWrongAreRight) {
  expect_agreement(
      {layer_of({2, 32, 32, 64}, {64, 8, 3, 3}, 1, 2), layer_of({1, 30, 30, 4}, {16, 1, 5, 5}, 1, 4),
       layer_of({4, 1, 1, 64}, {64, 64, 3, 3}, 2, 1), layer_of({2, 3, 3, 16}, {16, 16, 7, 7}, 4, 1),
       layer_of({2, 30, 30, 3}, {64, 3, 1, 1}, 2, 1), layer_of({2, 30, 30, 1}, {5, 1, 1, 1}, 2, 1),
       layer_of({2, 7, 7, 16}, {1, 16, 1, 1}, 1, 2), product_of(3, 4100, 3, 1), product_of(2, 2048, 64, 64)});
}

TEST(Shapes, ThatXlaGetsWrongAreRight) {
  const auto padded = [](graph::Window::Pair before, graph::Window::Pair after) {
    return convolution_of({2, 9, 8, 2}, {2, 2, 3, 3},
                          {.size = {3, 3}, .pad_before = before, .pad_after = after});
  };
  expect_agreement({padded({3, 3}, {1, 1}), padded({4, 4}, {0, 0}), padded({3, 3}, {1, 3})});
}

TEST(Shapes, WithTapsThatMeetOnlyPaddingAreRight) {
  expect_agreement(
      {layer_of({3, 1, 1, 20}, {24, 20, 3, 3}, 1, 1), layer_of({3, 2, 2, 20}, {24, 20, 3, 3}, 2, 1),
       layer_of({2, 2, 9, 16}, {16, 16, 7, 7}, 1, 1),
       convolution_of({2, 1, 2, 4}, {5, 4, 5, 3},
                      {.size = {5, 3}, .stride = {1, 3}, .pad_before = {1, 4}, .pad_after = {4, 0}})});
}

TEST(Shapes, DrawnAtRandomAreRight) {
  Random random(GTEST_FLAG_GET(random_seed));
  std::vector<Bilinear> subjects(24);
  for (size_t i = 0; i < subjects.size(); ++i)
    subjects[i] = i % 4 ? random_convolution(random) : random_product(random);
  for (int i = 0; i < 8; ++i) subjects.push_back(random_three_by_three(random));
  for (int i = 0; i < 8; ++i) subjects.push_back(random_depthwise(random));
  for (int i = 0; i < 4; ++i) subjects.push_back(random_plain_product(random));
  expect_agreement(subjects);
}

}  // namespace
}  // namespace sculler::testing
