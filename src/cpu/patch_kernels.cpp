// Products, and convolutions as products with a matrix of patches that is never stored whole.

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

template <class T, class Product>
void multiply_on_all_threads(const Blocks<T>& left, MatrixOf<T> right, Product* product, int64_t rows,
                             int64_t depth, int64_t columns, const Epilogue& finish) {
  // A weight's gradient is small and deep. Each thread sums a part of the depth by itself.
  const int64_t size = rows * columns;
  if (const int64_t parts = kernel_threads(); depth >= 2 * parts * std::max({rows, columns, kFewestRows})) {
    const Scratch sums(parts * size);
    for_each_chunk(parts, [&](int64_t i) {
      multiply(left, right, Matrix{sums.at(i * size), columns, 1},
               {{0, rows}, Range{0, depth}.part(i, parts), {0, columns}});
    });
    return for_each_chunk(rows, [&](int64_t row) {
      float* total = sums.at(row * columns);
      for (int64_t i = 1; i < parts; ++i)
        std::transform(total, total + columns, total + i * size, total, std::plus());
      copy_numbers(total, columns, product + row * columns);
      finish({row, 1}, {0, columns});
    });
  }
  Shares(rows, ceil_div(columns, kPanel), std::max(kFewestRows, columns / kernel_threads()))
      .run([&](int64_t /*share*/, Range own, Range panels) {
        multiply(left, right, MatrixOf<Product>{product, columns, 1},
                 {own, {0, depth}, Range{0, columns}.from(panels.first * kPanel, panels.count * kPanel)},
                 /*adds=*/false, finish);
      });
}

// The first two settings say which operands are transposed.
template <class T>
void multiply_blocks(const Call& call) {
  const auto factor = [&](int which) {
    const MatrixOf<T> stored{elements<T>(call.in[which]), call.in[which].dims()[1], 1};
    return call.settings[which] != 0 ? stored.transposed() : stored;
  };
  const Dims& dims = call.out[0].dims();
  multiply_on_all_threads(Blocks<T>{factor(0)}, factor(1), elements<T>(call.out[0]), dims[0],
                          call.in[0].size() / dims[0], dims[1], epilogue_of(call));
}

// A row for each output pixel, of what its window covers: [height, width, channels].
class Patches {
 public:
  Patches(const Call& call, Dims input, Dims output)
      : window_(window_from(call.settings)), in_(std::move(input)), out_(std::move(output)) {}

  int64_t rows() const { return out_[0] * out_[1] * out_[2]; }
  int64_t columns() const { return window_.size[0] * window_.size[1] * in_[3]; }

  // Calls `visit` for each stretch of a block that lies within the pictures: its place there, its length, and
  // its place in the block.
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
        const int64_t pixels = (row / out_[2] / out_[1] * in_[1] + top + tap) * length;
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

  template <class T>
  MatrixOf<T> block(const T* pixels, Range rows, Range columns, T* scratch) const {
    std::fill_n(reinterpret_cast<std::byte*>(scratch), sizeof(T) * rows.count * columns.count, std::byte());
    for_each_stretch(rows, columns, [=](int64_t from, int64_t count, int64_t place) {
      copy_numbers(pixels + from, count, scratch + place);
    });
    return {scratch, columns.count, 1};
  }

 private:
  graph::Window window_;
  Dims in_, out_;
};

// Each output's filter, in the order of a patch.
template <class T>
ScratchOf<T> filters_of(const Array& weight) {
  const Dims& dims = weight.dims();
  const int64_t taps = dims[2] * dims[3];
  ScratchOf<T> filters(weight.size());
  for_each_chunk(dims[0], [&](int64_t output) {
    const int64_t first = output * dims[1] * taps;
    copy_transposed<T>({elements<T>(weight) + first, taps, 1}, dims[1], taps,
                       {filters.at(first), dims[1], 1});
  });
  return filters;
}

// The reverse, from a column for each output.
template <class T>
void store_filters(Matrix columns, const Array& weight) {
  const Dims& dims = weight.dims();
  const int64_t taps = dims[2] * dims[3];
  const int64_t length = dims[1] * taps;
  for_each_chunk(ceil_div(dims[0], kWidestVector), [&](int64_t chunk) {
    const Range outputs = Range{0, dims[0]}.from(chunk * kWidestVector, kWidestVector);
    // The gap keeps the rows from falling into one set of the cache.
    const int64_t step = length + kWidestVector;
    const Scratch filters(outputs.count * step);
    const ScratchOf<T> rounded(length);
    copy_transposed(columns.from(0, outputs.first), length, outputs.count, {filters.at(0), step, 1});
    for (int64_t i = 0; i < outputs.count; ++i) {
      copy_numbers(filters.at(i * step), length, rounded.at(0));
      copy_transposed<T>({rounded.at(0), dims[1], 1}, taps, dims[1],
                         {elements<T>(weight) + (outputs.first + i) * length, taps, 1});
    }
  });
}

template <class T>
void convolve_patches(const Call& call) {
  const Dims& dims = call.out[0].dims();
  const Patches patches(call, call.in[0].dims(), dims);
  const ScratchOf<T> filters = filters_of<T>(call.in[1]);
  multiply_on_all_threads(
      Blocks<T>{.gather = std::bind_front(&Patches::block<T>, &patches, elements<T>(call.in[0]))},
      MatrixOf<T>{filters.at(0), 1, patches.columns()}, elements<T>(call.out[0]), patches.rows(),
      patches.columns(), dims[3], epilogue_of(call));
}

template <class T>
void patches_weight_grad(const Call& call) {
  const Dims& dims = call.in[1].dims();
  const Patches patches(call, call.in[0].dims(), dims);
  const Scratch sums(call.out[0].size());
  const auto transposed = [&](Range taps, Range pixels, T* scratch) {
    return patches.block(elements<T>(call.in[0]), pixels, taps, scratch).transposed();
  };
  multiply_on_all_threads(Blocks<T>{.gather = transposed}, MatrixOf<T>{elements<T>(call.in[1]), dims[3], 1},
                          sums.at(0), patches.columns(), patches.rows(), dims[3], epilogue_of(call));
  store_filters<T>({sums.at(0), dims[3], 1}, call.out[0]);
}

// Patches overlap, so a thread takes whole pictures, and adds them up in f32.
template <class T>
void patches_input_grad(const Call& call) {
  constexpr int64_t kRowsAtOnce = 384;
  const Dims& dims = call.in[0].dims();
  const Patches patches(call, call.out[0].dims(), dims);
  const ScratchOf<T> filters = filters_of<T>(call.in[1]);
  const Range columns{0, patches.columns()};
  const int64_t pixels = dims[1] * dims[2];
  const int64_t size = call.out[0].size() / dims[0];
  const int64_t chunks = std::min(dims[0], even_chunks(dims[0] * pixels, kRowsAtOnce));
  for_each_chunk(chunks, [&](int64_t chunk) {
    const Range pictures = Range{0, dims[0]}.part(chunk, chunks);
    const Range all{0, pictures.count * pixels};
    const int64_t most = ceil_div(all.count, ceil_div(all.count, kRowsAtOnce));
    const MatrixOf<T> cotangent{elements<T>(call.in[0]) + pictures.first * pixels * dims[3], dims[3], 1};
    const Scratch gradients(most * columns.count);
    const Scratch sums(pictures.count * size);
    std::fill_n(sums.at(0), pictures.count * size, 0.F);
    for (int64_t row = 0; row < all.count; row += most) {
      const Range rows = all.from(row, most);
      multiply(Blocks<T>{cotangent.from(row, 0)}, MatrixOf<T>{filters.at(0), columns.count, 1},
               Matrix{gradients.at(0), columns.count, 1}, {{0, rows.count}, {0, dims[3]}, columns});
      patches.for_each_stretch(
          rows, columns,
          [from = gradients.at(0), to = sums.at(0)](int64_t first, int64_t count, int64_t place) {
#pragma omp simd
            for (int64_t i = 0; i < count; ++i) to[first + i] += from[place + i];
          });
    }
    copy_numbers(sums.at(0), pictures.count * size, elements<T>(call.out[0]) + pictures.first * size);
  });
}

Dict<Kernel> kernels() {
  return {
      {"blocked_matmul", by_type<multiply_blocks<float>, multiply_blocks<Bfloat16>>},
      {"patch_convolution", by_type<convolve_patches<float>, convolve_patches<Bfloat16>>},
      {"patch_convolution_input_grad", by_type<patches_input_grad<float>, patches_input_grad<Bfloat16>>},
      {"patch_convolution_weight_grad", by_type<patches_weight_grad<float>, patches_weight_grad<Bfloat16>>}};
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
