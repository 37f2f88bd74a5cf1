#include "models/patches.h"

#include "base/errors.h"
#include "nn/cubic.h"
#include "sculler/graph/ops.h"

namespace sculler {
namespace {

// Resamples the first of two axes, and swaps them.
Tensor resampled_and_swapped(const Tensor& grid, int64_t length) {
  std::vector<float> weights;
  for (int64_t i = 0; i < length; ++i)
    std::ranges::copy(antialiased_cubic_weights(grid.dim(0), length, i), std::back_inserter(weights));
  const Tensor lines =
      matmul(from_array(Array::of(weights, {length, grid.dim(0)})), reshape(grid, {grid.dim(0), -1}));
  return transpose(reshape(lines, {length, grid.dim(1), -1}), {1, 0, 2});
}

}  // namespace

Tensor learnt_positions(Scope s, const Tensor& pictures, int patch, int64_t extra, int64_t width,
                        const Init& init) {
  const auto [height, across] = s.pass().own_size.value_or(std::array{pictures.dim(1), pictures.dim(2)});
  const Dims own{height / patch, across / patch, width};
  const Dims wanted{pictures.dim(1) / patch, pictures.dim(2) / patch, width};
  Tensor stored = s.param("pos_embed", {1, extra + own[0] * own[1], width}, init);
  if (own == wanted) return stored;
  const Tensor grid = reshape(slice(stored, 1, extra, stored.dim(1)), own);
  const Tensor resampled =
      reshape(resampled_and_swapped(resampled_and_swapped(grid, wanted[0]), wanted[1]), {1, -1, width});
  return extra > 0 ? concatenate({slice(stored, 1, 0, extra), resampled}, 1) : resampled;
}

Tensor kept_tokens(Scope s, const Tensor& tokens, int64_t extra, double drop_rate) {
  if (drop_rate < 0 || drop_rate >= 1)
    refuse("`patch_drop` is {}; it must be at least 0 and less than 1", drop_rate);
  if (!s.training() || drop_rate == 0) return {};
  const int64_t batch = tokens.dim(0);
  const int64_t count = tokens.dim(1);
  const int64_t kept = extra + std::max<int64_t>(1, (count - extra) * (1 - drop_rate));
  const Tensor places = arange(count);
  const Tensor lots = where(places < extra, -1, uniform(s.key(), {batch, count}));
  // A token's rank is the number of those that come before it.
  const Tensor own = reshape(lots, {batch, count, 1});
  const Tensor others = reshape(lots, {batch, 1, count});
  const Tensor is_before = (others < own) | (equal(others, own) & (places < reshape(places, {count, 1})));
  const Tensor ranks = sum(cast(is_before, DType::i32), {2});
  return scatter_add(full({batch, kept}, 0, DType::i32), 1, ranks, broadcast_to(places, {batch, count}));
}

}  // namespace sculler
