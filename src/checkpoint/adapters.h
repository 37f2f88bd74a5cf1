#pragma once

#include "sculler/nn/model.h"

// Hu et al., "LoRA: Low-Rank Adaptation of Large Language Models" (2021). A linear layer's weight W stays as
// it is, and the layer uses W + B A. The two factors are stored under W's name, with ".lora_B" and ".lora_A".
namespace sculler {

/// A model's variables with the factors, which are trained with its norms and its head. The rest is fixed.
Dict<Variable> with_adapters(const Dict<Variable>& variables, const ModelInfo& model, int rank);

/// `weights`, and first values for any factors of `variables` that they lack. Those change no layer.
Arrays with_first_adapters(Arrays weights, const Dict<Variable>& variables, uint64_t seed);

// The weights that the model uses, without any factors.
Arrays with_adapters_merged(const Arrays& weights);
Tensors with_adapters_merged(const Tensors& weights);

}  // namespace sculler
