// Products of f32 matrices on one thread. Highway compiles this header once for each instruction set.
#if defined(SCULLER_CPU_MATRICES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULLER_CPU_MATRICES_INL
#undef SCULLER_CPU_MATRICES_INL
#else
#define SCULLER_CPU_MATRICES_INL
#endif

#include "base/arithmetic.h"
#include "cpu/epilogue.h"
#include "cpu/lookahead.h"
#include "cpu/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {

/// A left factor: a matrix, or else what `gather` writes to `scratch` a block at a time.
struct Blocks {
  Matrix stored{};
  std::function<Matrix(Range rows, Range columns, float* scratch)> gather{};
};

HWY_INLINE void copy_floats(const float* from, int64_t count, float* to) {
  if (count < kLanes) return static_cast<void>(std::copy_n(from, count, to));
  for (int64_t i = 0; i < count - kLanes; i += kLanes) store(load(from + i), to + i);
  store(load(from + count - kLanes), to + count - kLanes);
}

inline Matrix block_of(const Blocks& left, Range rows, Range columns, float* scratch) {
  if (left.gather) return left.gather(rows, columns, scratch);
  const Matrix block = left.stored.from(rows.first, columns.first);
  if (block.column_step <= 256) return block;
  // These columns of a transposed matrix lie so far apart that they would evict each other from the cache.
  for (int64_t i = 0; i < columns.count; ++i)
    copy_floats(block.from(0, i).first, rows.count, scratch + i * rows.count);
  return {scratch, 1, rows.count};
}

// The last panel is filled up with zeros.
inline void pack_panels(Matrix matrix, int64_t depth, int64_t width, float* panels) {
  const int64_t whole = width / kPanel * kPanel;
  if (whole < width) std::fill_n(panels + whole * depth, depth * kPanel, 0.F);
  if (matrix.column_step == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      const float* row = matrix.from(k, 0).first;
      for (int64_t i = 0; i < whole; i += kPanel)
        copy_floats(row + i, kPanel, panels + i * depth + k * kPanel);
      std::copy(row + whole, row + width, panels + whole * depth + k * kPanel);
    }
    return;
  }
  for (int64_t i = 0; i < width; ++i) {
    const float* column = matrix.from(0, i).first;
    float* to = panels + i / kPanel * kPanel * depth + i % kPanel;
    for (int64_t k = 0; k < depth; ++k) to[k * kPanel] = column[k];
  }
}

// Only rows that lie end to end are asked for.
inline Lookahead lookahead_for(Matrix matrix, Range rows, int64_t width, int64_t turns) {
  if (matrix.column_step != 1 || matrix.row_step != width) return {};
  return {matrix.first, rows.first * width, rows.count * width, turns};
}

inline void multiply_into(Matrix left, int64_t rows, const float* panel, int64_t depth, Matrix product,
                          int64_t width, bool adds, Lookaheads& lookaheads) {
  Lookaheads look = lookaheads;  // A copy stays in registers.
  const auto take = [=](int64_t row, Vector low, Vector high) {
    float* to = product.first + row * product.row_step;
    if (width % kLanes == 0) {
      store(adds ? low + load(to) : low, to);
      if (width == kPanel) store(adds ? high + load(to + kLanes) : high, to + kLanes);
      return;
    }
    std::array<float, kPanel> sums;
    store(low, sums.data());
    store(high, sums.data() + kLanes);
    for (int64_t i = 0; i < width; ++i) to[i] = adds ? to[i] + sums[i] : sums[i];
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

/// Sets that part of `product`, whose rows are not strided, or else `adds` to it.
inline void multiply(const Blocks& left, Matrix right, Matrix product, const Part& part, bool adds = false,
                     const Epilogue& finish = {}) {
  constexpr int64_t kMostDepth = 6144 / kPanel;  // A panel stays in the first cache,
  constexpr int64_t kMostRows = 96;              // and a block of the left factor in the second.
  constexpr int64_t kMostColumns = 1024;
  const int64_t deepest = ceil_div(part.depth.count, ceil_div(part.depth.count, kMostDepth));
  const int64_t widest = std::min(kMostColumns, ceil_div(part.columns.count, kPanel) * kPanel);
  // Where all the panels stay in the second cache, the product is best written nearly in order.
  const int64_t highest = deepest * widest <= 32768 && part.rows.count > 1024 ? 48 : kMostRows;
  const Scratch panels(deepest * widest);
  const Scratch block(deepest * highest);
  // A weight's gradient reads its way down the depth of both factors, and the others down their rows.
  const bool is_deep = part.depth.count > std::max(part.rows.count, deepest);
  Lookaheads next;
  for (int64_t k = part.depth.first; k < part.depth.end(); k += deepest) {
    const Range depth = part.depth.from(k, deepest);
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
          multiply_into(factors, rows.count, panels.at(i * depth.count), depth.count,
                        product.from(row, column + i), std::min(kPanel, width - i),
                        adds || k > part.depth.first, next);
        }
        if (finish && depth.end() == part.depth.end()) finish(rows, {column, width});
      }
    }
  }
}

}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
