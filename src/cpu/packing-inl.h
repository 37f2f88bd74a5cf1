// Lays out the factors of a product as its innermost loop reads them. Highway compiles this header once for
// each instruction set.
#if defined(SCULLER_CPU_PACKING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULLER_CPU_PACKING_INL
#undef SCULLER_CPU_PACKING_INL
#else
#define SCULLER_CPU_PACKING_INL
#endif

#include "base/arithmetic.h"
#include "cpu/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {

// Packs what a matrix of [depth, count] has from row `k` on into one row of floats.
template <Packing kPacking, class T>
HWY_INLINE void pack_row(MatrixOf<T> matrix, int64_t k, int64_t depth, int64_t count, float* to) {
  const T* row = matrix.from(k, 0).first;
  if constexpr (kPacking == kSingles) {
    copy_numbers(row, count, to);
  } else {
    const auto paired = [](Vector first, Vector second) {
      return hn::Or(hn::BitCast(Floats(), hn::ShiftRight<16>(hn::BitCast(kBits, first))), second);
    };
    const T* next = row + matrix.row_step;
    if (count >= kLanes && k + 1 < depth)
      return for_each_vector(count, [=](int64_t i) { store(paired(load(row + i), load(next + i)), to + i); });
    for (int64_t i = 0; i < count; i += kLanes) {
      const int64_t some = std::min(kLanes, count - i);
      store_first(some, paired(load_first(some, row + i), load_first(k + 1 < depth ? some : 0, next + i)),
                  to + i);
    }
  }
}

/// A block of a left factor: where it lies, if it can be read there, or else in `scratch`.
template <Packing kPacking, class T>
Matrix pack_block(MatrixOf<T> block, int64_t rows, int64_t depth, float* scratch) {
  if constexpr (std::is_same_v<T, float>) {
    // Columns that lie further apart would evict each other from the cache.
    if (block.column_step <= 256) return block;
  }
  if (block.column_step != 1) {
    for (int64_t k = 0; k < depth; k += kPacking)
      pack_row<kPacking>(block.transposed(), k, depth, rows, scratch + k / kPacking * rows);
    return {scratch, 1, rows};
  }
  const Matrix packed{scratch, ceil_div(depth, int64_t{kPacking}), 1};
  if constexpr (kPacking == kSingles) {
    copy_rows(block, rows, depth, packed);
  } else {
    if (depth % 2 == 0 && block.row_step % 2 == 0 &&
        std::bit_cast<uintptr_t>(block.first) % sizeof(float) == 0)
      return {reinterpret_cast<float*>(block.first), block.row_step / 2, 1};
    for (int64_t row = 0; row < rows; ++row) *packed.from(row, depth / 2 - 1 + depth % 2).first = 0;
    copy_rows(block, rows, depth, MatrixOf<T>{reinterpret_cast<T*>(scratch), 2 * packed.row_step, 1});
  }
  return packed;
}

using FourFloats [[gnu::vector_size(16)]] = float;
using FourHalves [[gnu::vector_size(8)]] = uint16_t;

/// Writes the transpose of `from`. Both lie row by row.
template <class T>
void copy_transposed(MatrixOf<T> from, int64_t rows, int64_t columns, MatrixOf<T> to) {
  // In squares of 4 by 4, and then the edges.
  using Four = std::conditional_t<std::is_same_v<T, float>, FourFloats, FourHalves>;
  const auto zip = [](Four a, Four b) {
    return std::pair(__builtin_shufflevector(a, b, 0, 4, 1, 5), __builtin_shufflevector(a, b, 2, 6, 3, 7));
  };
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t y = 0; y < whole_rows; y += 4) {
    for (int64_t x = 0; x < whole_columns; x += 4) {
      Four square[4];
      for (int i = 0; i < 4; ++i)
        hwy::CopyBytes<sizeof(Four)>(from.first + (y + i) * from.row_step + x, &square[i]);
      const auto [even_low, even_high] = zip(square[0], square[2]);
      const auto [odd_low, odd_high] = zip(square[1], square[3]);
      std::tie(square[0], square[1]) = zip(even_low, odd_low);
      std::tie(square[2], square[3]) = zip(even_high, odd_high);
      for (int i = 0; i < 4; ++i)
        hwy::CopyBytes<sizeof(Four)>(&square[i], to.first + (x + i) * to.row_step + y);
    }
  }
  const auto copy = [&](int64_t y, int64_t x) {
    to.first[x * to.row_step + y] = from.first[y * from.row_step + x];
  };
  for (int64_t x = whole_columns; x < columns; ++x) {
    for (int64_t y = 0; y < whole_rows; ++y) copy(y, x);
  }
  for (int64_t y = whole_rows; y < rows; ++y) {
    for (int64_t x = 0; x < columns; ++x) copy(y, x);
  }
}

/// A block of a right factor. The last panel is filled up with zeros. `scratch` has room for a panel.
template <Packing kPacking, class T>
void pack_panels(MatrixOf<T> matrix, int64_t depth, int64_t width, float* panels, float* scratch) {
  const int64_t floats = ceil_div(depth, int64_t{kPacking});
  const int64_t whole = width / kPanel * kPanel;
  if (whole < width) std::fill_n(panels + whole * floats, floats * kPanel, 0.F);
  if (matrix.column_step == 1) {
    for (int64_t k = 0; k < depth; k += kPacking) {
      float* to = panels + k / kPacking * kPanel;
      for (int64_t i = 0; i < whole; i += kPanel)
        pack_row<kPacking>(matrix.from(0, i), k, depth, kPanel, to + i * floats);
      if (whole < width)
        pack_row<kPacking>(matrix.from(0, whole), k, depth, width - whole, to + whole * floats);
    }
    return;
  }
  for (int64_t i = 0; i < width; i += kPanel) {
    const int64_t count = std::min(kPanel, width - i);
    copy_transposed(pack_block<kPacking>(matrix.transposed().from(i, 0), count, depth, scratch), count,
                    floats, {panels + i * floats, kPanel, 1});
  }
}

}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
