// Layer norm in one pass each way. The backward pass also adds the cotangent that went round the norm, and
// sums the rows for the gradients of every vector nearby.

#include "cuda/launch.h"
#include "graph/composite.h"
#include "graph/replay.h"
#include "lower/instruction.h"
#include "sculler/graph/ops.h"
#include "sculler/nn/layers.h"

namespace sculler::cuda {
namespace {

constexpr int64_t kNormThreads = 128;

// A wider row does not fit in a warp's registers.
bool fits_a_warp(const Tensor& x) { return has_runs(x) && x.dim(-1) <= 1280; }

Launch by_rows(const Card& card, Name kernel, const Tensor& x, int64_t eps_bits) {
  int64_t lanes = 1;
  while (lanes < 32 && lanes * 3 * kRun < x.dim(-1)) lanes *= 2;
  const int64_t groups = kNormThreads / lanes;
  Launch how{.file = "layer_norm",
             .settings = {rows_of(x), x.dim(-1), groups, lanes, eps_bits},
             .kernel = kernel,
             .blocks = {ceil_div(rows_of(x), groups), 1},
             .threads = kNormThreads};
  if (kernel == "layer_norm") return how;
  how.resident_blocks = x.dim(-1) <= 768 ? 3 : 2;
  how.blocks[0] = std::min(how.blocks[0], card.multiprocessors * how.resident_blocks);
  how.shared_bytes = kNormThreads * kRun * 4;
  return how;
}

int64_t eps_bits_of(const Node& node) {
  return graph::is_composite(node) ? node.get<graph::Composite>().settings[0]
                                   : node.get<lower::CustomCall>().settings.back();
}

// `operands` begin as (x, weight, dy, other_dx) do. It gives dx, and the sums by block.
Values call_norm_grad(const Card& card, const Node& like, Values operands) {
  operands.resize(4);
  const Tensor& x = operands[0];
  const Launch how = by_rows(card, "layer_norm_grad", x, eps_bits_of(like));
  return launch(card, how, operands, {x.shape(), Shape{DType::f32, {how.blocks[0], 3, x.dim(-1)}}});
}

// XLA would have cuBLAS add a residual to a linear layer's result, but only after copying it.
bool is_residual_sum(const Tensor& x) {
  const auto is_linear = [](const Tensor& side) {
    const Node& node = Node::of(side);
    return node.kind() == Kind::add && Node::of(origin_of(node.inputs[0])).kind() == Kind::matmul;
  };
  return size_of(x.dtype()) == 2 && Node::of(x).kind() == Kind::add && is_linear(Node::of(x).inputs[1]);
}

Lowered lower_norm(const Card& card, const Node& node, const Values& in) {
  if (!fits_a_warp(in[0])) return std::nullopt;
  const Launch how = by_rows(card, "layer_norm", in[0], eps_bits_of(node));
  const Shape& result = node.shapes[0];
  if (!is_residual_sum(in[0])) return Values{launch(card, how, {in[0], in[1], in[2], {}}, {result, {}})[0]};
  const Values& sides = Node::of(in[0]).inputs;
  const Values found = launch(card, how, {sides[0], in[1], in[2], sides[1]}, {result, result});
  graph::substitute_anew(node.inputs[0], found[1]);
  return Values{found[0]};
}

Lowered lower_narrowed_norm(const Card& card, const Node& node, const Values& in) {
  const Node* call = lower::call_behind(in[0], "layer_norm");
  const Shape& result = node.shapes[0];
  if (call == nullptr || in[0].dtype() != DType::f32 || size_of(result.dtype) != 2) return std::nullopt;
  const Values& wide = call->inputs;
  const Launch how = by_rows(card, "layer_norm", in[0], eps_bits_of(*call));
  return Values{launch(card, how, {wide[0], wide[1], wide[2], {}}, {result, {}})[0]};
}

// (x, weight, bias, result, cotangent)
Lowered lower_norm_grad(const Card& card, const Node& node, const Values& in) {
  if (!fits_a_warp(in[0])) return std::nullopt;
  const Values found = call_norm_grad(card, node, {in[0], in[1], origin_of(in[4])});
  const Values totals = totals_of(found[1]);
  return Values{found[0], totals[0], totals[1]};
}

Lowered lower_joined_cotangents(const Card& card, const Node& node, const Values& in) {
  for (const int side : {0, 1}) {
    const Node* call = lower::call_behind(in[side], "layer_norm_grad");
    const Node& original = Node::of(node.inputs[side]);
    if (call == nullptr || original.kind() != Kind::layer_norm_grad) continue;
    Values operands = call->inputs;
    operands.push_back(in[1 - side]);
    const Values found = call_norm_grad(card, *call, operands);
    // Once its other results come from this call too, nothing needs the first.
    const Values totals = totals_of(found[1]);
    for (const int which : {0, 1}) graph::substitute_anew(original.outputs()[1 + which], totals[which]);
    return Values{found[0]};
  }
  return std::nullopt;
}

Lowered lower_sum_of_dx(const Card& /*card*/, const Node& node, const Values& in) {
  const Tensor dx = origin_of(in[0]);
  const Node* call = lower::call_behind(dx, "layer_norm_grad");
  if (call == nullptr || !sums_rows_of(node, dx)) return std::nullopt;
  return Values{totals_of(call->outputs()[1])[2]};
}

Tensors norm_specimens(Scope s) {
  const Tensor stream = noise_input(s, "stream", {3, 37, 768}) +
                        linear(s / "linear", noise_input(s, "branch", {3, 37, 16}), 768);
  const Tensor wide = s.param("wide", {5, 7, 11, 40}, normal_init(1));
  return {{"residual", layer_norm(s / "first", stream) + stream},
          {"narrowed", cast(layer_norm(s / "second", wide + 3), s.compute())}};
}

}  // namespace

Override layer_norms(const Card& card) {
  return {bound_to(card, {{Kind::layer_norm, lower_norm},
                          {Kind::cast, lower_narrowed_norm},
                          {Kind::layer_norm_grad, lower_norm_grad},
                          {Kind::add, lower_joined_cotangents},
                          {Kind::sum, lower_sum_of_dx}}),
          norm_specimens};
}

}  // namespace sculler::cuda
