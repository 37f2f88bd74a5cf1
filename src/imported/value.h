#pragma once

#include "sculler/graph/tensor.h"

namespace sculler::imported {

/// A tensor of PyTorch's as it is held here. Transposing is put off for as long as it can be, so that
/// pictures stay channels-last from one convolution to the next, and the kernels that fuse neighbours still
/// find them.
struct Value {
  /// What it is made from. A later one counts for more.
  enum class Source { numbers, weights, pictures };

  Tensor stored{};
  Dims order{};  ///< Axis i of `stored` is PyTorch's axis order[i].
  Source source = Source::numbers;

  /// Of a batch norm: its next running mean and variance.
  std::vector<Tensor> statistics{};

  int rank() const { return stored.rank(); }
  Dims dims() const;

  /// Where one of PyTorch's axes lies in `stored`.
  int place_of(int64_t axis) const;

  /// With its axes in another order.
  Tensor in_order(const Dims& wanted) const;

  /// With them in PyTorch's.
  Tensor plain() const;

  /// The same value, held with this axis last.
  Value with_last(int64_t axis) const;

  /// Another tensor, whose axes lie as these do.
  Value with(Tensor other) const { return {std::move(other), order, source}; }
};

/// A tensor whose axes are in PyTorch's order.
Value plain_value(const Tensor& tensor);

Value permuted(const Value& x, const Dims& axes);

/// Transposes only where axes that merge do not lie side by side.
Value reshaped(const Value& x, Dims dims);

/// Values of one rank that all lie as the largest does.
std::vector<Value> aligned(std::vector<Value> values);

/// The order of what is left when `dropped` are reduced.
Dims order_without(const Dims& order, const Dims& dropped);

}  // namespace sculler::imported
