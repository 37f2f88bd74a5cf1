#pragma once

#include "cpu/kernel.h"

namespace sculler::cpu {

enum class Activation { none, relu, relu6, hard_swish, silu, gelu };

/// The nodes of graph/batch_norm.h, "relu_grad" and "squared_norm", under their own names, with what can be
/// fused into them:
///
///   "channel_affine"   takes (x, mean, scale, shift) and a residual to add, if any; the one setting is the
///                      Activation that follows
///   "relu_grad"        takes (cotangent, output) and a second cotangent to add to the first, if any
///
/// And two that no node is named after:
///
///   "activation_grad"  takes (x, mean, scale, shift, dy), and gives the cotangent before the Activation, and
///                      the "channel_sums" of that
///   "sum_rows"         sums [groups, rows, channels], or the product of two such, to f32 [groups, channels]
Dict<Kernel> channel_kernels();

/// For those of them whose first result may be written over their cotangent.
inline std::optional<size_t> cotangent_among_operands(Name target) {
  static const Dict<size_t> places{{"activation_grad", 4}, {"channel_grad", 2}, {"relu_grad", 0}};
  return places.contains(target) ? std::optional(places[target]) : std::nullopt;
}

}  // namespace sculler::cpu
