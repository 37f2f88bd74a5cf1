#include "nn/dense.h"

#include "graph/graph.h"
#include "nn/functional.h"
#include "sculler/nn/activations.h"
#include "sculler/nn/layers.h"

namespace sculler {

Tensor apply_linear(const Scope& s, const Tensor& x, const Tensor& weight) {
  // A sum with a product, as under LoRA, is applied by its parts, so that no gradient has the whole's size.
  const graph::Node& sum = graph::Node::of(weight);
  if (s.training() && sum.kind() == graph::Kind::add &&
      graph::Node::of(sum.inputs[1]).kind() == graph::Kind::matmul) {
    const graph::Values& factors = graph::Node::of(sum.inputs[1]).inputs;
    return apply_linear(s, x, sum.inputs[0]) + apply_linear(s, apply_linear(s, x, factors[1]), factors[0]);
  }
  return matmul(x, transpose(cast(weight, x.dtype()), {1, 0}));
}

Tensor dense(Scope s, Tensor x, int64_t features, const Dense& init) {
  const graph::InLayer layer(s.path());
  const Tensor weight = s.param("weight", {features, x.dim(-1)}, init.weight);
  const Tensor y = apply_linear(s, cast(x, s.compute()), weight);
  return init.bias ? add_bias(s, y, init.bias) : y;
}

Tensor add_bias(Scope s, Tensor x, const Init& init) {
  return x + cast(s.param("bias", {x.dim(-1)}, init), x.dtype());
}

Tensor mlp(Scope s, Tensor x, int64_t hidden, const Dense& init, double drop_rate) {
  const Tensor y = dropout(s / "drop1", gelu(dense(s / "fc1", x, hidden, init)), drop_rate);
  return dropout(s / "drop2", dense(s / "fc2", y, x.dim(-1), init), drop_rate);
}

}  // namespace sculler
