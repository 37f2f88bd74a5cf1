#pragma once

#include "sculler/checkpoint/checkpoint.h"

namespace sculler {

/// What the hub keeps for `model`, under that model's name and its tensors'. A repository may serve two
/// architectures, and a CLIP's may hold both towers under OpenCLIP's names.
Checkpoint as_weights_of(Name model, Checkpoint published);

}  // namespace sculler
