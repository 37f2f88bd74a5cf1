#pragma once

#include <functional>

#include "sculler/graph/tensor.h"

// Su et al., "RoFormer" (2021), in two dimensions: each pair of a query's or a key's features is turned by an
// angle that grows with its patch's row or column.
namespace sculler {

/// The angle at place i of n is (start + span * (i + offset) / n) times a frequency.
struct Rotary {
  double span = 0;
  double offset = 0;
  double start = 0;
  double temperature = 10000;  ///< The frequencies fall from 1 towards its inverse.
  bool columns_first = false;  ///< Whether the first half of the pairs follows the column, and not the row.
  bool halves = false;         ///< Whether a pair is a feature from each half, and not two neighbours.
};

struct Tokens {
  int64_t learnt = 0;  ///< They come before the patches, and are not turned.
  int64_t rows = 0;
  int64_t columns = 0;
};

/// Turns [batch, heads, tokens, features of a head], in f32.
using Rotation = std::function<Tensor(Tensor)>;

/// `kept` is empty, or the [batch, tokens] places of the tokens that are left.
Rotation rotation(const Rotary& rotary, const Tokens& tokens, int64_t features, const Tensor& kept);

}  // namespace sculler
