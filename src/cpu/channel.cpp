// Lowers what treats each channel alike, and fuses neighbours into one pass. The unfused nodes are dropped if
// nothing else needs them.

#include "cpu/channel_kernels.h"
#include "graph/primitives.h"
#include "lower/instruction.h"
#include "sculler/graph/ops.h"

namespace sculler::cpu {
namespace {

using graph::is_same;
using graph::Node;
using graph::Values;
using lower::call_behind;
using Lowered = std::optional<Values>;

// Below this, a call costs more than XLA's own loop.
constexpr int64_t kFewestSummed = 4096;

Lowered call_kernel(const Node& node, Values operands, Dims settings = {}) {
  if (!has_kernels_for(operands[0].dtype())) return std::nullopt;
  return lower::custom_call({std::string(node.name()), std::move(settings)}, std::move(operands),
                            node.shapes);
}

Lowered lower_as_is(const Node& node, const Values& in) { return call_kernel(node, in); }

// A kernel widens as it reads.
Tensor before_widening(const Tensor& x) {
  const Node& source = Node::of(x);
  const bool is_widened =
      source.kind() == Kind::cast && x.dtype() == DType::f32 && source.inputs[0].dtype() == DType::bf16;
  return is_widened ? source.inputs[0] : x;
}

Lowered lower_norm(const Node& node, Values in) {
  for (Tensor& x : in) x = before_widening(x);
  return call_kernel(node, in);
}

Lowered lower_affine(const Node& node, const Values& in) {
  return call_kernel(node, {in.begin(), in.begin() + 4}, {static_cast<int>(Activation::none)});
}

bool is_bare_affine(const Tensor& x) {
  const Node* call = call_behind(x, "channel_affine");
  return call != nullptr && call->get<lower::CustomCall>().settings[0] == static_cast<int>(Activation::none);
}

// The (x, mean, scale, shift) that give `z`: those of a batch norm, of a bias, or of nothing.
Values affine_behind(const Tensor& z) {
  const Node& source = Node::of(z);
  if (is_bare_affine(z)) return source.inputs;
  const Tensor zeros = full({z.dim(-1)}, 0);
  Values operands{z, zeros, full({z.dim(-1)}, 1), zeros};
  if (source.kind() != Kind::add) return operands;
  const Node& added = Node::of(source.inputs[1]);
  if (added.kind() != Kind::broadcast || added.get<Dims>() != Dims{z.rank() - 1} ||
      added.inputs[0].dims() != zeros.dims())
    return operands;
  return {source.inputs[0], zeros, operands[2], cast(added.inputs[0], DType::f32)};
}

Values activate(Activation activation, const Values& operands) {
  return lower::custom_call({"channel_affine", {static_cast<int>(activation)}}, operands,
                            {operands[0].shape()});
}

bool has_channels(const Tensor& x) { return x.rank() > 1 && has_kernels_for(x.dtype()); }

Lowered lower_activation(Activation activation, const Node& /*node*/, const Values& in) {
  return has_channels(in[0]) ? Lowered(activate(activation, affine_behind(in[0]))) : std::nullopt;
}

Values through_activation(Activation activation, Values affine, const Tensor& cotangent) {
  const Shape sums = affine[1].shape();
  affine.push_back(cotangent);
  return {lower::custom_call({"activation_grad", {static_cast<int>(activation)}}, affine,
                             {cotangent.shape(), sums, sums})[0]};
}

// What the activation was given is worked out again, so it is never stored.
Lowered lower_activation_grad(Activation activation, const Node& /*node*/, const Values& in) {
  return has_channels(in[0]) ? Lowered(through_activation(activation, affine_behind(in[0]), in[2]))
                             : std::nullopt;
}

Lowered lower_relu(const Node& node, const Values& in) {
  const Node& source = Node::of(in[0]);
  for (const int side : {0, 1}) {
    if (source.kind() != Kind::add || !is_bare_affine(source.inputs[side])) continue;
    Values operands = Node::of(source.inputs[side]).inputs;
    operands.push_back(source.inputs[1 - side]);
    return activate(Activation::relu, operands);
  }
  return is_bare_affine(in[0]) || in[0].rank() == 4 ? lower_activation(Activation::relu, node, in)
                                                    : std::nullopt;
}

// Where a residual branch forks, the two cotangents are added on the way.
Lowered lower_relu_grad(const Node& node, const Values& in) {
  const Node* forward = call_behind(in[1], "channel_affine");
  if (forward != nullptr && forward->inputs.size() == 4)
    return through_activation(Activation::relu, forward->inputs, in[0]);
  if (in[0].rank() != 4) return std::nullopt;
  const Node& source = Node::of(in[0]);
  return call_kernel(node,
                     source.kind() == Kind::add ? Values{source.inputs[0], in[1], source.inputs[1]} : in);
}

Lowered lower_channel_sums(const Node& node, const Values& in) {
  const Node* source = call_behind(in[2], "activation_grad");
  if (source == nullptr || !is_same(source->inputs[0], in[0]) || !is_same(source->inputs[1], in[1]))
    return call_kernel(node, in);
  return Values{source->outputs()[1], source->outputs()[2]};
}

// Sums over the axes just before the channels: the gradients of biases and gates, and pooling.
Lowered lower_sum(const Node& node, const Values& in) {
  const Dims& axes = node.get<Dims>();
  Tensor x = in[0];
  if (x.dtype() != DType::f32 || axes.back() != x.rank() - 2 ||
      axes.front() + std::ssize(axes) != x.rank() - 1 || element_count(x.dims()) < kFewestSummed)
    return std::nullopt;
  x = before_widening(x);
  const Node& source = Node::of(x);
  if (call_behind(x, "activation_grad") != nullptr && axes.front() == 0) return Values{source.outputs()[1]};

  const int64_t groups = element_count(node.shapes[0].dims) / x.dim(-1);
  // A factor that is only repeated would have to be written out.
  const auto is_repeated = [](const Tensor& factor) { return Node::of(factor).kind() == Kind::broadcast; };
  const bool is_product = source.kind() == Kind::multiply && std::ranges::none_of(source.inputs, is_repeated);
  Values factors = is_product ? source.inputs : Values{x};
  for (Tensor& factor : factors) factor = reshape(factor, {groups, -1, x.dim(-1)});
  return lower::custom_call({"sum_rows"}, factors, node.shapes);
}

}  // namespace

Family channel_family() {
  Family family{channel_kernels(),
                {{Kind::channel_moments, lower_as_is},
                 {Kind::channel_affine, lower_affine},
                 {Kind::channel_sums, lower_channel_sums},
                 {Kind::channel_grad, lower_as_is},
                 {Kind::squared_norm, lower_norm},
                 {Kind::sum, lower_sum},
                 {Kind::relu, lower_relu},
                 {Kind::relu_grad, lower_relu_grad}}};
  const auto activates = [&](Activation activation, Kind kind, Kind gradient) {
    family.overrides[kind] = std::bind_front(lower_activation, activation);
    family.overrides[gradient] = std::bind_front(lower_activation_grad, activation);
  };
  activates(Activation::relu6, Kind::relu6, Kind::relu6_grad);
  activates(Activation::hard_swish, Kind::hard_swish, Kind::hard_swish_grad);
  activates(Activation::silu, Kind::silu, Kind::silu_grad);
  activates(Activation::gelu, Kind::gelu, Kind::gelu_grad);
  return family;
}

}  // namespace sculler::cpu
