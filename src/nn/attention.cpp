#include "sculler/nn/attention.h"

#include <bit>
#include <cmath>

#include "base/errors.h"
#include "graph/composite.h"
#include "graph/primitives.h"
#include "nn/dense.h"
#include "nn/functional.h"
#include "sculler/graph/ops.h"

namespace sculler {
namespace {

void check_heads(const Heads& heads) {
  const auto& [query, key, value] = heads;
  const auto has_heads = [&](const Tensor& x) {
    return x.rank() == 4 && is_float(x.dtype()) && x.dim(0) == heads.query.dim(0) &&
           x.dim(1) == heads.query.dim(1);
  };
  if (!has_heads(query) || !has_heads(key) || !has_heads(value) || key.dim(3) != query.dim(3) ||
      key.dim(2) != value.dim(2)) {
    graph::reject(
        "attend", {query, key, value},
        "it takes floats of [batch, heads, queries, d], [batch, heads, keys, d] and [batch, heads, keys, e]");
  }
}

// With all four axes.
Tensor checked_bias(const Heads& heads, const Tensor& bias) {
  const Dims scores{heads.query.dim(0), heads.query.dim(1), heads.query.dim(2), heads.key.dim(2)};
  Dims dims = bias.dims();
  if (dims.size() < 4) dims.insert(dims.begin(), 4 - dims.size(), 1);
  bool fits = is_float(bias.dtype()) && dims.size() == 4 && dims[0] > 0 && scores[0] % dims[0] == 0;
  for (const int axis : {1, 2, 3}) fits = fits && (dims[axis] == 1 || dims[axis] == scores[axis]);
  if (!fits) {
    graph::reject(
        "attend", {full(scores, 0), bias},
        "the bias must be floats that broadcast to these scores; for a mask, pass where(mask, 0, -INFINITY)");
  }
  return reshape(bias, dims);
}

Tensor add_repeated(const Tensor& scores, const Tensor& bias) {
  const Dims repeats{-1, bias.dim(0), scores.dim(1), scores.dim(2), scores.dim(3)};
  return reshape(reshape(scores, repeats) + cast(bias, scores.dtype()), scores.dims());
}

// Over the last axis.
Tensor softmax_as(DType result, const Tensor& x) {
  const auto body = [result](const graph::Values& in) {
    const Tensor wide = graph::at_least_f32(in[0]);
    const Dims per_row = graph::with_length(wide.shape(), wide.rank() - 1, 1).dims;
    const Tensor weights = exp(wide - reshape(stop_gradient(amax(wide, {-1})), per_row));
    return cast(weights / reshape(sum(weights, {-1}), per_row), result);
  };
  return graph::composite(graph::Kind::softmax, {x}, body, {graph::Kind::softmax_grad});
}

double scale_for(const Heads& heads, const Attention& options) {
  return options.scale.value_or(1 / std::sqrt(heads.query.dim(-1)));
}

// Of [batch, tokens, 3 * features].
Heads split_thirds(const Tensor& all, int64_t heads) {
  const int64_t features = all.dim(-1) / 3;
  const auto third = [&](int i) {
    return split_heads(slice(all, -1, i * features, (i + 1) * features), heads);
  };
  return {third(0), third(1), third(2)};
}

}  // namespace

Tensor softmax(Tensor x, int axis) {
  axis = graph::resolve_axis("softmax", x, axis);
  if (axis == x.rank() - 1) return softmax_as(x.dtype(), x);
  Dims swapped = graph::axes_except(x.rank());
  std::swap(swapped[axis], swapped.back());
  return transpose(softmax_as(x.dtype(), transpose(x, swapped)), swapped);
}

Tensor attend(const Heads& heads, const Attention& options) {
  check_heads(heads);
  const double scale = scale_for(heads, options);
  graph::Values operands{heads.query, heads.key, heads.value};
  if (!options.bias.empty()) operands.push_back(checked_bias(heads, options.bias));
  const auto body = [scale](const graph::Values& in) {
    // Scaling the query, not the product, keeps that within the range of f16.
    const Tensor query = cast(graph::at_least_f32(in[0]) * scale, in[1].dtype());
    Tensor scores = matmul(query, transpose(in[1], {0, 1, 3, 2}));
    if (in.size() > 3) scores = add_repeated(graph::at_least_f32(scores), in[3]);
    return matmul(softmax_as(in[2].dtype(), scores), in[2]);
  };
  return graph::composite(graph::Kind::attention, operands, body,
                          {graph::Kind::attention_grad, {std::bit_cast<int64_t>(scale)}});
}

Tensor split_heads(Tensor x, int64_t heads) {
  if (x.rank() != 3 || heads < 1 || x.dim(2) % heads != 0) {
    graph::reject("split_heads", {x},
                  fmt::format("it takes [batch, tokens, features], for {} equal heads", heads));
  }
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, -1}), {0, 2, 1, 3});
}

Tensor merge_heads(Tensor x) { return reshape(transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), -1}); }

Heads project_heads(Scope s, Tensor x, int64_t heads) {
  return split_thirds(dense(s, x, 3 * x.dim(-1)), heads);
}

Tensor attend_to_itself(const Tensor& packed, const Attention& options) {
  if (packed.rank() != 5 || packed.dim(2) != 3)
    graph::reject("self_attention", {packed}, "it takes [batch, tokens, 3, heads, features of a head]");
  const auto split = [](const Tensor& all) {
    return split_thirds(reshape(all, {all.dim(0), all.dim(1), -1}), all.dim(3));
  };
  const double scale = scale_for(split(packed), options);
  graph::Values operands{packed};
  if (!options.bias.empty()) operands.push_back(checked_bias(split(packed), options.bias));
  const auto body = [scale, split](const graph::Values& in) {
    return merge_heads(attend(split(in[0]), {scale, in.size() > 1 ? in[1] : Tensor()}));
  };
  return graph::composite(graph::Kind::self_attention, operands, body,
                          {graph::Kind::self_attention_grad, {std::bit_cast<int64_t>(scale)}});
}

Tensor self_attention(Scope s, Tensor x, int64_t heads, const Attention& options) {
  const graph::InLayer layer(s.path());
  const Tensor all = dense(s / "qkv", x, 3 * x.dim(-1));
  const int64_t width = split_thirds(all, heads).query.dim(-1);
  return dense(s / "proj", attend_to_itself(reshape(all, {x.dim(0), x.dim(1), 3, heads, width}), options),
               x.dim(-1));
}

}  // namespace sculler
