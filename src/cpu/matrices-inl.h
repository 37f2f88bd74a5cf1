// Products of matrices on one thread, summed in f32. Highway compiles this header once for each
// instruction set.
#if defined(SCULLER_CPU_MATRICES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULLER_CPU_MATRICES_INL
#undef SCULLER_CPU_MATRICES_INL
#else
#define SCULLER_CPU_MATRICES_INL
#endif

#include "cpu/cpu.h"
#include "cpu/epilogue.h"
#include "cpu/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {

/// A left factor: a matrix, or else what `gather` writes to `scratch` a block at a time.
template <class T>
struct Blocks {
  MatrixOf<T> stored{};
  std::function<MatrixOf<T>(Range rows, Range columns, T* scratch)> gather{};
};

template <class T>
Blocks(MatrixOf<T>) -> Blocks<T>;

// Only rows that lie end to end are asked for.
template <class T>
Lookahead lookahead_for(MatrixOf<T> matrix, Range rows, int64_t width, int64_t turns) {
  if (matrix.column_step != 1 || matrix.row_step != width) return {};
  return {matrix.first, rows.first * width, rows.count * width, turns};
}

// `added` may be null.
template <Packing kPacking, class T>
HWY_NOINLINE void multiply_into(Matrix left, int64_t rows, const float* panel, int64_t depth, Matrix added,
                                MatrixOf<T> product, int64_t width, Lookaheads& lookaheads) {
  Lookaheads look = lookaheads;  // A copy stays in registers.
  const auto take = [=](int64_t row, Vector low, Vector high) {
    const float* more = added.first + row * added.row_step;
    T* to = product.first + row * product.row_step;
    const auto put = [=](Vector sums, int64_t i) {
      if (width - i >= kLanes) return store(more ? sums + load(more + i) : sums, to + i);
      store_first(width - i, more ? sums + load_first(width - i, more + i) : sums, to + i);
    };
    put(low, 0);
    if (width > kLanes) put(high, kLanes);
  };
  if (width <= kLanes) {
    multiply_panel<kPacking, 1>(left, rows, panel, depth, take, look);
  } else {
    multiply_panel<kPacking, 2>(left, rows, panel, depth, take, look);
  }
  lookaheads = look;
}

/// The part of a product that a thread works out.
struct Part {
  Range rows;
  Range depth;
  Range columns;
};

template <Packing kPacking, class T, class Product>
void multiply_packed(const Blocks<T>& left, MatrixOf<T> right, MatrixOf<Product> product, const Part& part,
                     bool adds, const Epilogue& finish) {
  constexpr int64_t kMostFloats = 6144 / kPanel;  // A panel stays in the first cache,
  constexpr int64_t kMostRows = 96;               // and a block of the left factor in the second.
  constexpr int64_t kMostColumns = 1024;
  const auto floats_in = [](int64_t depth) { return ceil_div(depth, int64_t{kPacking}); };
  const int64_t all_floats = floats_in(part.depth.count);
  const int64_t most_floats = ceil_div(all_floats, ceil_div(all_floats, kMostFloats));
  const int64_t deepest = most_floats * kPacking;
  const int64_t widest = std::min(kMostColumns, ceil_div(part.columns.count, kPanel) * kPanel);
  // Where all the panels stay in the second cache, the product is best written nearly in order.
  const int64_t highest = most_floats * widest <= 32768 && part.rows.count > 1024 ? 48 : kMostRows;
  const Scratch panels(most_floats * widest);
  const Scratch block(most_floats * highest);
  const ScratchOf<T> gathered(left.gather ? deepest * highest : 0);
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
    const int64_t floats = floats_in(depth.count);
    const bool is_last = depth.end() == part.depth.end();
    for (int64_t column = part.columns.first; column < part.columns.end(); column += widest) {
      const int64_t width = part.columns.from(column, widest).count;
      const auto turns = [&](int64_t rows) {
        return rows / kSumRows * ceil_div(width, kPanel) * (floats / 2);
      };
      pack_panels<kPacking>(right.from(k, column), depth.count, width, panels.at(0), block.at(0));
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
        const Matrix factors = pack_block<kPacking>(
            left.gather ? left.gather(rows, depth, gathered.at(0)) : left.stored.from(row, k), rows.count,
            depth.count, block.at(0));
        for (int64_t i = 0; i < width; i += kPanel) {
          const Matrix added = adds || k > part.depth.first ? sums_from(row, column + i) : Matrix{};
          const auto into = [&](auto to) {
            multiply_into<kPacking>(factors, rows.count, panels.at(i * floats), floats, added, to,
                                    std::min(kPanel, width - i), next);
          };
          is_last ? into(product.from(row, column + i)) : into(sums_from(row, column + i));
        }
        if (finish && is_last) finish(rows, {column, width});
      }
    }
  }
}

/// Sets that part of `product`, whose rows are not strided, or else `adds` to one in f32.
template <class T, class Product>
void multiply(const Blocks<T>& left, MatrixOf<T> right, MatrixOf<Product> product, const Part& part,
              bool adds = false, const Epilogue& finish = {}) {
  if constexpr (HWY_TARGET == HWY_AVX3 && std::is_same_v<T, Bfloat16>) {
    if (has_bfloat16()) return multiply_packed<kPairs>(left, right, product, part, adds, finish);
  }
  multiply_packed<kSingles>(left, right, product, part, adds, finish);
}

}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
