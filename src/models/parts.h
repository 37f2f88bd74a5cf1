#pragma once

#include <array>

#include "nn/dense.h"
#include "sculler/nn/activations.h"
#include "sculler/nn/layers.h"
#include "sculler/nn/model.h"

// What several families are made of.
namespace sculler {

using Activation = Tensor (*)(Tensor);

/// The number of blocks in each of four stages.
using Depths = std::array<int, 4>;

int block_count(const Depths& depths);

/// The rate of drop path for one of `count` blocks, where it rises evenly from 0 to `last`.
double rising_rate(double last, int block, int count);

/// The nearest multiple of `divisor`, or the next if that is less than `least` times the channels.
int64_t round_channels(double channels, int64_t divisor = 8, double least = 0.9);

/// Normal, with a variance of 2 over the fan-out within one of a convolution's groups.
Init grouped_kaiming_normal(int groups);

struct Squeeze {
  int64_t channels = 0;  ///< Between the two layers.
  std::array<Name, 2> layers{"fc1", "fc2"};
  Activation activation = relu;
  Activation gate = sigmoid;
  bool random_bias = false;  ///< PyTorch's first values, in place of 0.
};

/// Squeeze and excitation: scales each channel by a function of all the channels' means.
Tensor squeeze_excite(Scope s, Tensor x, const Squeeze& options);

/// [batch, height, width, channels] as [batch, tokens, channels].
Tensor as_tokens(Tensor x);

/// Multiplies each channel by the weight `name`, in f32.
Tensor layer_scale(Scope s, Name name, Tensor x, double first_value);

/// `x` plus a branch under drop path. The sum is bf16 if the branch is, and otherwise f32: f16 could
/// overflow, and in 16 bits a branch that layer_scale starts small would be rounded away.
Tensor add_branch(Scope s, Tensor x, Tensor branch, double drop_rate);

/// `block(s, x, rest...)`, as a unit of gradient checkpointing.
template <class Block, class... Rest>
Tensor run_block(Block block, Scope s, Tensor x, const Rest&... rest) {
  return recomputed(s, x, [&](Scope inner, Tensor input) { return block(inner, input, rest...); });
}

/// One of ModelOptions::settings.
double setting(const ModelOptions& options, Name name, double otherwise);

/// The setting "patch_size", which is a whole number.
int patch_size(const ModelOptions& options, int otherwise);

/// [batch, ..., channels] to [batch, features], as ModelOptions::global_pool says. The default is the mean.
Tensor global_pool(Tensor x, const ModelOptions& options);

/// The logits, or the features themselves for a model of no classes.
Tensor classify(Scope s, Tensor features, const ModelOptions& options, const Dense& init = {});

}  // namespace sculler
