#include "sculler/graph/gradient.h"

#include <map>
#include <set>

#include "base/errors.h"
#include "graph/graph.h"
#include "sculler/graph/ops.h"

namespace sculler {
namespace {

using graph::Node;
using graph::Values;
using TensorSet = std::set<Tensor, graph::Earlier>;

// The nodes through which a change of `varying` reaches `outputs`. Their results join `varying`.
std::vector<const Node*> nodes_between(TensorSet& varying, const Values& outputs) {
  std::vector<const Node*> between;
  for (const auto& [id, node] : graph::ancestors(outputs)) {
    if (node->op.gradient == graph::no_gradient) continue;
    if (std::ranges::none_of(node->inputs, [&](const Tensor& input) { return varying.contains(input); }))
      continue;
    between.push_back(node);
    for (const Tensor& output : node->outputs()) {
      if (is_float(output.dtype())) varying.insert(output);
    }
  }
  return between;
}

class Cotangents {
 public:
  void add(const Tensor& value, const Tensor& cotangent) {
    const auto [total, is_first] = totals_.emplace(value, cotangent);
    if (!is_first) total->second = total->second + cotangent;
  }

  bool contains(const Tensor& value) const { return totals_.contains(value); }
  Tensor operator[](const Tensor& value) const {
    return contains(value) ? totals_.at(value) : zeros_like(value);
  }

 private:
  graph::TensorMap<Tensor> totals_;
};

void propagate(const Node& node, const TensorSet& varying, Cotangents& cotangents) {
  graph::Backward backward{.node = node, .in = node.inputs, .out = node.outputs(), .cotangents = {}};
  if (std::ranges::none_of(backward.out, [&](const Tensor& out) { return cotangents.contains(out); })) return;

  const graph::InLayer layer(node.layer);
  if (node.op.gradient == nullptr) {
    graph::reject(node.name(), {}, "grad cannot pass through it; use stop_gradient on its result");
  }
  for (const Tensor& output : backward.out) backward.cotangents.push_back(cotangents[output]);
  const Values gradients = node.op.gradient(backward);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].empty() && varying.contains(node.inputs[i]))
      cotangents.add(node.inputs[i], gradients[i]);
  }
}

}  // namespace

Tensors vjp(const Tensors& outputs, const Tensors& cotangents, const Tensors& wrt) {
  TensorSet varying;
  for (const auto& [name, tensor] : wrt) {
    if (!is_float(tensor.dtype())) graph::reject("grad", {tensor}, "only a float has a gradient");
    varying.insert(tensor);
  }
  const std::vector<const Node*> nodes = nodes_between(varying, graph::values_of(outputs));

  Cotangents totals;
  for (const auto& [name, output] : outputs) {
    if (cotangents[name].shape() != output.shape()) {
      graph::reject("vjp", {output, cotangents[name]}, fmt::format("{} and its cotangent differ", name));
    }
    if (varying.contains(output)) totals.add(output, cotangents[name]);
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) propagate(**node, varying, totals);

  Tensors gradients;
  for (const auto& [name, tensor] : wrt) gradients.set(name, totals[tensor]);
  return gradients;
}

Tensors grad(Tensor scalar, const Tensors& wrt) {
  if (scalar.rank() != 0 || !is_float(scalar.dtype())) {
    graph::reject("grad", {scalar}, "it takes a float scalar; use sum or mean first");
  }
  return vjp({{"scalar", scalar}}, {{"scalar", full({}, 1, scalar.dtype())}}, wrt);
}

Tensor grad(Tensor scalar, Tensor wrt) { return grad(scalar, Tensors{{"wrt", wrt}})["wrt"]; }

}  // namespace sculler
