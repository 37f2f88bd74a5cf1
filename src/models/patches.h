#pragma once

#include "sculler/nn/scope.h"

// What changes the number of a vision transformer's patches in training.
namespace sculler {

/// A learnt position for each of the `extra` tokens, and then for each patch of `pictures`. Where those have
/// another size than Pass::own_size, the patches' positions are resampled as timm does it.
Tensor learnt_positions(Scope s, const Tensor& pictures, int patch, int64_t extra, int64_t width,
                        const Init& init);

/// The i32 [batch, kept] places of the tokens that training keeps: the `extra` ones, and the same number of
/// each picture's patches, drawn at random. Empty if all are kept.
Tensor kept_tokens(Scope s, const Tensor& tokens, int64_t extra, double drop_rate);

}  // namespace sculler
