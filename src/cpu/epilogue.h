#pragma once

#include "cpu/kernel.h"
#include "cpu/shares.h"

namespace sculler::cpu {

/// Finishes some of a kernel's results, seen as [rows, channels], while they are still in the cache.
using Epilogue = std::function<void(Range rows, Range channels)>;

/// A convolution or a product may take, after its own two operands, those of a "channel_affine" to apply to
/// its result. The Activation is then its last setting. Without them the epilogue does nothing.
Epilogue epilogue_of(const Call& call);

}  // namespace sculler::cpu
