#pragma once

#include "cuda/families.h"

// Calls of the kernels in kernels/. Each is compiled for its own shapes, and XLA launches it like one of its
// own.
namespace sculler::cuda {

/// As in kernels/common.cu.
inline constexpr int64_t kRun = 8;

struct Launch {
  Name file;      ///< Its template, whose name is the file's in PascalCase,
  Dims settings;  ///< the arguments of that,
  Name kernel;    ///< and the member to call.

  std::array<int64_t, 2> blocks{1, 1};
  int64_t threads = 0;
  int64_t resident_blocks = 1;  ///< How many a multiprocessor must have the registers for.
  int64_t shared_bytes = 0;
};

/// The kernel gets a nullptr for an empty operand, and for a result without a shape, which comes back empty.
Values launch(const Card& card, const Launch& how, const Values& operands,
              const std::vector<std::optional<Shape>>& results);

/// Adds up [blocks, n, channels], and gives the n vectors.
Values totals_of(const Tensor& by_block);

/// `x` before any reshapes, and before any casts from 16 bits.
Tensor origin_of(const Tensor& x);

inline int64_t rows_of(const Tensor& x) { return element_count(x.dims()) / x.dim(-1); }

/// Whether it is [..., channels] with whole runs of them, in f32 or 16 bits.
bool has_runs(const Tensor& x);

/// Whether a node of Kind::sum keeps only the channels of `x`.
bool sums_rows_of(const Node& node, const Tensor& x);

}  // namespace sculler::cuda
