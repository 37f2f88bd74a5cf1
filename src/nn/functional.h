#pragma once

#include "graph/batch_norm.h"
#include "sculler/nn/attention.h"

// The layers for a caller that has their weights already.
namespace sculler {

struct Affine {
  Tensor weight;
  Tensor bias;
  double eps;
};

/// `x` times the transpose of `weight`, in the type of `x`.
Tensor apply_linear(const Scope& s, const Tensor& x, const Tensor& weight);

/// Layer norm.
Tensor normalize_features(const Tensor& x, const Affine& affine);

/// Batch norm in evaluation.
Tensor normalize_by_running(const Tensor& x, const Affine& affine, const graph::Moments& running);

/// Batch norm in training, and the next running moments.
std::pair<Tensor, graph::Moments> normalize_by_batch(const Pass& pass, const Tensor& x, const Affine& affine,
                                                     const graph::Moments& running, double momentum);

/// From the queries, keys and values as [batch, tokens, 3, heads, features of a head], to [batch, tokens,
/// features]. It is one node, so that a kernel can read the projection where it lies.
Tensor attend_to_itself(const Tensor& packed, const Attention& options);

/// When training, zeroes `x` where a draw of `dims`, which broadcast to it, falls under the rate, and scales
/// the rest.
Tensor drop(const Scope& s, const Tensor& x, double rate, const Dims& dims);

}  // namespace sculler
