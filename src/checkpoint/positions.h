#pragma once

#include "sculler/nn/model.h"

namespace sculler {

struct PatchGrid {
  int64_t rows;
  int64_t columns;

  int64_t count() const { return rows * columns; }
  bool operator==(const PatchGrid&) const = default;
};

/// PyTorch's two kinds of bicubic interpolation. timm uses the first, and transformers the second.
enum class Cubic { antialiased, plain };

/// [1, extra + positions, features]. The first `extra` belong to tokens that are not patches, and are kept.
Array resample_positions(const Array& stored, int64_t extra, const PatchGrid& from, const PatchGrid& to,
                         Cubic cubic);

/// `stored`, with a vision transformer's "pos_embed" resampled as timm does it, from the grid of patches of
/// `trained_on` to that of `input`. Weights that have none, or that do not fit `variables`, stay as they are.
Arrays with_positions_for(const Dict<Variable>& variables, const Arrays& stored,
                          const Preprocessing& trained_on, const Preprocessing& input);

}  // namespace sculler
