#pragma once

#include <array>

#include "sculler/base/dict.h"

namespace sculler::graph {

// clang-format off
#define SCULLER_KINDS(EACH)                                                                                  \
  EACH(parameters) EACH(constant) EACH(iota)                                                                 \
  /* Element by element. */                                                                                  \
  EACH(add) EACH(subtract) EACH(multiply) EACH(divide) EACH(negate) EACH(power) EACH(maximum) EACH(minimum)  \
  EACH(abs) EACH(sign) EACH(floor) EACH(round) EACH(exp) EACH(expm1) EACH(log) EACH(log1p) EACH(sqrt)        \
  EACH(rsqrt) EACH(sin) EACH(cos) EACH(tanh) EACH(sigmoid) EACH(erf) EACH(relu) EACH(relu_grad)              \
  EACH(less) EACH(less_equal) EACH(greater) EACH(greater_equal) EACH(equal) EACH(not_equal) EACH(is_finite)  \
  EACH(bitwise_and) EACH(bitwise_or) EACH(bitwise_xor) EACH(bitwise_not) EACH(shift_left) EACH(shift_right)  \
  EACH(where) EACH(cast) EACH(identity)                                                                      \
  /* Rearranging and reducing. */                                                                            \
  EACH(broadcast) EACH(reshape) EACH(transpose) EACH(flip) EACH(concatenate) EACH(slice) EACH(pad)           \
  EACH(dynamic_slice) EACH(dynamic_update) EACH(gather) EACH(scatter_add) EACH(scatter_max)                  \
  EACH(sum) EACH(amax) EACH(squared_norm) EACH(matmul)                                                       \
  /* See window.h and batch_norm.h. */                                                                       \
  EACH(convolution) EACH(convolution_input_grad) EACH(convolution_weight_grad)                               \
  EACH(max_pool) EACH(max_pool_grad)                                                                         \
  EACH(channel_moments) EACH(channel_affine) EACH(channel_sums) EACH(channel_grad)                           \
  /* See composite.h. */                                                                                     \
  EACH(composite) EACH(gelu) EACH(gelu_grad) EACH(silu) EACH(silu_grad) EACH(relu6) EACH(relu6_grad)         \
  EACH(hard_swish) EACH(hard_swish_grad) EACH(softmax) EACH(softmax_grad)                                    \
  EACH(layer_norm) EACH(layer_norm_grad) EACH(attention) EACH(attention_grad)                                \
  EACH(self_attention) EACH(self_attention_grad)                                                             \
  /* Control and devices. */                                                                                 \
  EACH(loop) EACH(cond) EACH(scan) EACH(recompute) EACH(optimization_barrier)                                \
  EACH(per_device) EACH(all_reduce) EACH(all_gather) EACH(reduce_scatter) EACH(partition_id)                 \
  /* What lowering makes. */                                                                                 \
  EACH(instruction) EACH(custom_call)
// clang-format on

/// What a node does.
enum class Kind {
#define SCULLER_ENUMERATOR(name) name,
  SCULLER_KINDS(SCULLER_ENUMERATOR)
};

#define SCULLER_QUOTED(name) Name(#name),
inline constexpr std::array kKindNames{SCULLER_KINDS(SCULLER_QUOTED)};

constexpr bool is_elementwise(Kind kind) { return kind >= Kind::add && kind <= Kind::identity; }

/// For messages, and for the targets of kernels.
constexpr Name name_of(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

}  // namespace sculler::graph
