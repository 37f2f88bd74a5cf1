// Products of matrices on one thread, worked out in f32. Highway compiles this header once for each
// instruction set.
#if defined(SCULLER_CPU_MATRICES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULLER_CPU_MATRICES_INL
#undef SCULLER_CPU_MATRICES_INL
#else
#define SCULLER_CPU_MATRICES_INL
#endif

#include "base/arithmetic.h"
#include "cpu/epilogue.h"
#include "cpu/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {

/// A left factor: a matrix, or else what `gather` writes to `scratch` a block at a time.
template <class T>
struct Blocks {
  MatrixOf<T> stored{};
  std::function<Matrix(Range rows, Range columns, float* scratch)> gather{};
};

template <class T>
Blocks(MatrixOf<T>) -> Blocks<T>;

/// Neither matrix is transposed.
template <class From, class To>
void copy_rows(MatrixOf<From> from, int64_t rows, int64_t columns, MatrixOf<To> to) {
  for (int64_t i = 0; i < rows; ++i) copy_numbers(from.from(i, 0).first, columns, to.from(i, 0).first);
}

template <class T>
Matrix block_of(const Blocks<T>& left, Range rows, Range columns, float* scratch) {
  if (left.gather) return left.gather(rows, columns, scratch);
  const MatrixOf<T> block = left.stored.from(rows.first, columns.first);
  if constexpr (std::is_same_v<T, float>) {
    // Columns that lie further apart would evict each other from the cache.
    if (block.column_step <= 256) return block;
  }
  if (block.column_step == 1) {
    copy_rows(block, rows.count, columns.count, Matrix{scratch, columns.count, 1});
    return {scratch, columns.count, 1};
  }
  copy_rows(block.transposed(), columns.count, rows.count, Matrix{scratch, rows.count, 1});
  return {scratch, 1, rows.count};
}

// The last panel is filled up with zeros.
template <class T>
void pack_panels(MatrixOf<T> matrix, int64_t depth, int64_t width, float* panels) {
  const int64_t whole = width / kPanel * kPanel;
  if (whole < width) std::fill_n(panels + whole * depth, depth * kPanel, 0.F);
  if (matrix.column_step == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      const T* row = matrix.from(k, 0).first;
      for (int64_t i = 0; i < whole; i += kPanel)
        copy_numbers(row + i, kPanel, panels + i * depth + k * kPanel);
      std::copy(row + whole, row + width, panels + whole * depth + k * kPanel);
    }
    return;
  }
  for (int64_t i = 0; i < width; ++i) {
    const T* column = matrix.from(0, i).first;
    float* to = panels + i / kPanel * kPanel * depth + i % kPanel;
    for (int64_t k = 0; k < depth; ++k) to[k * kPanel] = column[k];
  }
}

// Only rows that lie end to end are asked for.
template <class T>
Lookahead lookahead_for(MatrixOf<T> matrix, Range rows, int64_t width, int64_t turns) {
  if (matrix.column_step != 1 || matrix.row_step != width) return {};
  return {matrix.first, rows.first * width, rows.count * width, turns};
}

// `added` may be null.
template <class T>
HWY_NOINLINE void multiply_into(Matrix left, int64_t rows, const float* panel, int64_t depth, Matrix added,
                                MatrixOf<T> product, int64_t width, Lookaheads& lookaheads) {
  Lookaheads look = lookaheads;  // A copy stays in registers.
  const auto take = [=](int64_t row, Vector low, Vector high) {
    const float* more = added.first + row * added.row_step;
    T* to = product.first + row * product.row_step;
    if (width % kLanes == 0) {
      store(more ? low + load(more) : low, to);
      if (width == kPanel) store(more ? high + load(more + kLanes) : high, to + kLanes);
      return;
    }
    std::array<float, kPanel> sums;
    store(low, sums.data());
    store(high, sums.data() + kLanes);
    for (int64_t i = 0; i < width; ++i) to[i] = more ? more[i] + sums[i] : sums[i];
  };
  if (width <= kLanes) {
    multiply_panel<1>(left, rows, panel, depth, take, look);
  } else {
    multiply_panel<2>(left, rows, panel, depth, take, look);
  }
  lookaheads = look;
}

/// The part of a product that a thread works out.
struct Part {
  Range rows;
  Range depth;
  Range columns;
};

/// Sets that part of `product`, whose rows are not strided, or else `adds` to one in f32.
template <class Left, class Right, class Product>
void multiply(const Blocks<Left>& left, MatrixOf<Right> right, MatrixOf<Product> product, const Part& part,
              bool adds = false, const Epilogue& finish = {}) {
  constexpr int64_t kMostDepth = 6144 / kPanel;  // A panel stays in the first cache,
  constexpr int64_t kMostRows = 96;              // and a block of the left factor in the second.
  constexpr int64_t kMostColumns = 1024;
  const int64_t deepest = ceil_div(part.depth.count, ceil_div(part.depth.count, kMostDepth));
  const int64_t widest = std::min(kMostColumns, ceil_div(part.columns.count, kPanel) * kPanel);
  // Where all the panels stay in the second cache, the product is best written nearly in order.
  const int64_t highest = deepest * widest <= 32768 && part.rows.count > 1024 ? 48 : kMostRows;
  const Scratch panels(deepest * widest);
  const Scratch block(deepest * highest);
  // Only whole sums are rounded.
  constexpr bool kRounds = !std::is_same_v<Product, float>;
  const Scratch unrounded(kRounds && deepest < part.depth.count ? part.rows.count * part.columns.count : 0);
  const auto sums_from = [&](int64_t row, int64_t column) {
    if constexpr (kRounds) {
      return Matrix{unrounded.at(0), part.columns.count, 1}.from(row - part.rows.first,
                                                                 column - part.columns.first);
    } else {
      return product.from(row, column);
    }
  };
  // A weight's gradient reads its way down the depth of both factors, and the others down their rows.
  const bool is_deep = part.depth.count > std::max(part.rows.count, deepest);
  Lookaheads next;
  for (int64_t k = part.depth.first; k < part.depth.end(); k += deepest) {
    const Range depth = part.depth.from(k, deepest);
    const bool is_last = depth.end() == part.depth.end();
    for (int64_t column = part.columns.first; column < part.columns.end(); column += widest) {
      const int64_t width = part.columns.from(column, widest).count;
      const auto turns = [&](int64_t rows) {
        return rows / kSumRows * ceil_div(width, kPanel) * (depth.count / 2);
      };
      pack_panels(right.from(k, column), depth.count, width, panels.at(0));
      if (is_deep) {
        const Range deeper = part.depth.from(depth.end(), deepest);
        next = {lookahead_for(left.stored.transposed(), deeper, part.rows.count, turns(part.rows.count)),
                lookahead_for(right, deeper, width, turns(part.rows.count))};
      }
      for (int64_t row = part.rows.first; row < part.rows.end(); row += highest) {
        const Range rows = part.rows.from(row, highest);
        if (!is_deep) {
          const Range lower = part.rows.from(rows.end(), highest);
          next = {lookahead_for(left.stored, lower, depth.count, turns(rows.count)),
                  lookahead_for(product, lower, width, turns(rows.count))};
        }
        const Matrix factors = block_of(left, rows, depth, block.at(0));
        for (int64_t i = 0; i < width; i += kPanel) {
          const Matrix added = adds || k > part.depth.first ? sums_from(row, column + i) : Matrix{};
          const auto into = [&](auto to) {
            multiply_into(factors, rows.count, panels.at(i * depth.count), depth.count, added, to,
                          std::min(kPanel, width - i), next);
          };
          is_last ? into(product.from(row, column + i)) : into(sums_from(row, column + i));
        }
        if (finish && is_last) finish(rows, {column, width});
      }
    }
  }
}

}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
