// Products in f32, and convolutions as products with a matrix of patches that is never stored whole.

#include "cpu/elements.h"
#include "graph/window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/patch_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {
namespace {

/// With fewer, packing the right factor on each thread costs too much.
constexpr int64_t kFewestRows = 128;

void multiply_on_all_threads(const Blocks& left, Matrix right, float* product, int64_t rows, int64_t depth,
                             int64_t columns, const Epilogue& finish) {
  // A weight's gradient is small and deep. Each thread sums a part of the depth by itself.
  const int64_t size = rows * columns;
  if (const int64_t parts = kernel_threads(); depth >= 2 * parts * std::max({rows, columns, kFewestRows})) {
    const Scratch sums(parts * size);
    for_each_chunk(parts, [&](int64_t i) {
      multiply(left, right, {sums.at(i * size), columns, 1},
               {{0, rows}, Range{0, depth}.part(i, parts), {0, columns}});
    });
    return for_each_chunk(rows, [&](int64_t row) {
      float* to = product + row * columns;
      copy_floats(sums.at(row * columns), columns, to);
      for (int64_t i = 1; i < parts; ++i)
        std::transform(to, to + columns, sums.at(i * size + row * columns), to, std::plus());
      finish({row, 1}, {0, columns});
    });
  }
  Shares(rows, ceil_div(columns, kPanel), std::max(kFewestRows, columns / kernel_threads()))
      .run([&](int64_t /*share*/, Range own, Range panels) {
        multiply(left, right, {product, columns, 1},
                 {own, {0, depth}, Range{0, columns}.from(panels.first * kPanel, panels.count * kPanel)},
                 /*adds=*/false, finish);
      });
}

// The first two settings say which operands are transposed.
void multiply_blocks(const Call& call) {
  const auto factor = [&](int which) {
    const Matrix stored{elements<float>(call.in[which]), call.in[which].dims()[1], 1};
    return call.settings[which] != 0 ? stored.transposed() : stored;
  };
  const Dims& dims = call.out[0].dims();
  multiply_on_all_threads({factor(0)}, factor(1), elements<float>(call.out[0]), dims[0],
                          call.in[0].size() / dims[0], dims[1], epilogue_of(call));
}

// A row for each output pixel, of what its window covers: [height, width, channels].
class Patches {
 public:
  Patches(const Call& call, const Array& input, const Dims& output)
      : window_(window_from(call.settings)),
        pixels_(elements<float>(input)),
        in_(input.dims()),
        out_(output) {}

  int64_t rows() const { return out_[0] * out_[1] * out_[2]; }
  int64_t columns() const { return window_.size[0] * window_.size[1] * in_[3]; }

  // Calls `visit` for each stretch of a block that lies within the pictures, with its place in the block.
  template <class Visit>
  void for_each_stretch(Range rows, Range columns, const Visit& visit) const {
    const int64_t line = window_.size[1] * in_[3];
    const int64_t length = in_[2] * in_[3];
    const int64_t step = window_.stride[1] * in_[3];
    for (int64_t row = rows.first; row < rows.end();) {
      const Range xs = Range{0, out_[2]}.from(row % out_[2], rows.end() - row);
      const int64_t top = row / out_[2] % out_[1] * window_.stride[0] - window_.pad_before[0];
      const int64_t end_line = std::min(ceil_div(columns.end(), line), in_[1] - top);
      for (int64_t tap = std::max(columns.first / line, -top); tap < end_line; ++tap) {
        float* pixels = pixels_ + (row / out_[2] / out_[1] * in_[1] + top + tap) * length;
        const int64_t least = std::max<int64_t>(0, columns.first - tap * line);
        const int64_t most = std::min(line, columns.end() - tap * line);
        int64_t left = xs.first * step - window_.pad_before[1] * in_[3];
        int64_t place = (row - rows.first) * columns.count + tap * line - columns.first;
        for (int64_t i = 0; i < xs.count; ++i, left += step, place += columns.count) {
          const int64_t first = std::max(least, -left);
          const int64_t end = std::min(most, length - left);
          if (first < end) visit(pixels + left + first, end - first, place + first);
        }
      }
      row += xs.count;
    }
  }

  Matrix block(Range rows, Range columns, float* scratch) const {
    std::fill_n(scratch, rows.count * columns.count, 0.F);
    for_each_stretch(rows, columns, [scratch](const float* from, int64_t count, int64_t place) {
      copy_floats(from, count, scratch + place);
    });
    return {scratch, columns.count, 1};
  }

 private:
  graph::Window window_;
  float* pixels_;
  Dims in_, out_;
};

// Calls `visit` with each weight, and its place in [columns of the patches, outputs].
template <class Visit>
void for_each_weight(const Array& weight, const Visit& visit) {
  constexpr int64_t kOutputsAtOnce = 16;
  const Dims& dims = weight.dims();
  for_each_chunk(ceil_div(dims[0], kOutputsAtOnce), [&, inputs = dims[1],
                                                     taps = dims[2] * dims[3]](int64_t chunk) {
    const Range outputs = Range{0, dims[0]}.from(chunk * kOutputsAtOnce, kOutputsAtOnce);
    float* values = elements<float>(weight);
    for (int64_t input = 0; input < inputs; ++input) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t output = outputs.first; output < outputs.end(); ++output)
          visit(values[(output * inputs + input) * taps + tap], (tap * inputs + input) * dims[0] + output);
      }
    }
  });
}

Scratch weights_by_column(const Array& weight) {
  Scratch matrix(weight.size());
  for_each_weight(weight, [to = matrix.at(0)](float value, int64_t place) { to[place] = value; });
  return matrix;
}

void convolve_patches(const Call& call) {
  const Dims& dims = call.out[0].dims();
  const Patches patches(call, call.in[0], dims);
  const Scratch weights = weights_by_column(call.in[1]);
  multiply_on_all_threads({.gather = std::bind_front(&Patches::block, &patches)}, {weights.at(0), dims[3], 1},
                          elements<float>(call.out[0]), patches.rows(), patches.columns(), dims[3],
                          epilogue_of(call));
}

void patches_weight_grad(const Call& call) {
  const Dims& dims = call.in[1].dims();
  const Patches patches(call, call.in[0], dims);
  const Scratch sums(call.out[0].size());
  const auto transposed = [&](Range taps, Range pixels, float* scratch) {
    return patches.block(pixels, taps, scratch).transposed();
  };
  multiply_on_all_threads({.gather = transposed}, {elements<float>(call.in[1]), dims[3], 1}, sums.at(0),
                          patches.columns(), patches.rows(), dims[3], epilogue_of(call));
  for_each_weight(call.out[0], [from = sums.at(0)](float& value, int64_t place) { value = from[place]; });
}

// Patches overlap, so a thread takes whole pictures.
void patches_input_grad(const Call& call) {
  constexpr int64_t kRowsAtOnce = 384;
  const Dims& dims = call.in[0].dims();
  const Patches patches(call, call.out[0], dims);
  const Scratch weights = weights_by_column(call.in[1]);
  const Range columns{0, patches.columns()};
  const int64_t parts = std::min<int64_t>(dims[0], kernel_threads());
  for_each_chunk(parts, [&](int64_t part) {
    const Range pictures = Range{0, dims[0]}.part(part, parts);
    std::ranges::fill(call.out[0].rows(pictures.first, pictures.count).values<float>(), 0.F);
    const Range all{pictures.first * dims[1] * dims[2], pictures.count * dims[1] * dims[2]};
    const int64_t most = ceil_div(all.count, ceil_div(all.count, kRowsAtOnce));
    const Scratch gradients(most * columns.count);
    for (int64_t row = all.first; row < all.end(); row += most) {
      const Range rows = all.from(row, most);
      multiply({{elements<float>(call.in[0]) + row * dims[3], dims[3], 1}}, {weights.at(0), 1, dims[3]},
               {gradients.at(0), columns.count, 1}, {{0, rows.count}, {0, dims[3]}, columns});
      patches.for_each_stretch(rows, columns,
                               [from = gradients.at(0)](float* to, int64_t count, int64_t place) {
#pragma omp simd
                                 for (int64_t i = 0; i < count; ++i) to[i] += from[place + i];
                               });
    }
  });
}

Dict<Kernel> kernels() {
  return {{"blocked_matmul", multiply_blocks},
          {"patch_convolution", convolve_patches},
          {"patch_convolution_input_grad", patches_input_grad},
          {"patch_convolution_weight_grad", patches_weight_grad}};
}

}  // namespace
}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::cpu {

HWY_EXPORT(kernels);

Dict<Kernel> patch_kernels() { return HWY_DYNAMIC_DISPATCH(kernels)(); }

}  // namespace sculler::cpu
#endif
