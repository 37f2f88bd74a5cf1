#pragma once

#include "sculler/checkpoint/checkpoint.h"

namespace sculler {

/// A checkpoint of transformers' ViT, DINOv2 or ResNet, with timm's names and with positions for its card's
/// pictures. A tensor that is not known keeps its name, so that the model refuses it.
Checkpoint with_timm_names(Checkpoint checkpoint);

bool has_transformers_positions(const Checkpoint& checkpoint);

/// `stored`, with that checkpoint's positions as transformers resamples them for pictures of any size.
Arrays with_transformers_positions(Arrays stored, const Checkpoint& checkpoint, const Preprocessing& input);

}  // namespace sculler
