#pragma once

#include "sculler/nn/scope.h"

namespace sculler {

/// PyTorch's softmax, taken in f32 or wider and returned in the type of `x`. Minus infinity gets 0, unless a
/// whole row is that, which gives NaN.
Tensor softmax(Tensor x, int axis = -1);

/// Each is [batch, heads, tokens, features of a head]. The query may have other tokens than the rest.
struct Heads {
  Tensor query;
  Tensor key;
  Tensor value;
};

struct Attention {
  std::optional<double> scale{};  ///< Of the scores. By default 1 / sqrt(features of a head).

  /// Floats that are added to the scores, such as minus infinity to hide a key. They broadcast to [n, heads,
  /// queries, keys], and that repeats along the batch, which n divides.
  Tensor bias{};
};

/// softmax(query key' * scale + bias) value, as PyTorch's scaled_dot_product_attention, in the type of the
/// value. The softmax is taken in f32 or wider. Hiding every key from a query leaves its result undefined.
Tensor attend(const Heads& heads, const Attention& options = {});

/// [batch, tokens, features] to [batch, heads, tokens, features / heads], and back.
Tensor split_heads(Tensor x, int64_t heads);
Tensor merge_heads(Tensor x);

/// One linear layer from [batch, tokens, features] to the query, the key and the value.
Heads project_heads(Scope s, Tensor x, int64_t heads);

/// timm's Attention: "qkv", attention among the tokens of [batch, tokens, features], and "proj". As in its
/// ViT, the weights start normal with a deviation of 0.02, and the biases at 0.
Tensor self_attention(Scope s, Tensor x, int64_t heads, const Attention& options = {});

}  // namespace sculler
