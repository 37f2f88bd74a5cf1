// Gives a convolution or a product the norm or bias, residual and activation that follow it, unless something
// else needs the values in between. So an evaluation step writes each layer's output once.

#include "cpu/channel_kernels.h"
#include "cpu/cpu.h"
#include "lower/instruction.h"
#include "sculler/graph/ops.h"

namespace sculler::cpu {
namespace {

using graph::Node;
using graph::Values;
using lower::CustomCall;

// As "channel_affine" applies them: activation((x - mean) * scale + shift + residual).
struct Stages {
  Values affine{};  ///< The three vectors, or none.
  Tensor residual{};
  Activation activation = Activation::none;
};

Stages stages_of(const Node& call, const Values& in, size_t first) {
  if (in.size() == first) return {};
  return {{in.begin() + first, in.begin() + first + 3},
          in.size() > first + 3 ? in.back() : Tensor(),
          static_cast<Activation>(call.get<CustomCall>().settings.back())};
}

bool takes_epilogue(const Node& node) {
  if (node.kind() != Kind::custom_call) return false;
  const std::string& target = node.get<CustomCall>().target;
  // What is added to a weight's gradient, whose first factor is transposed, is better left to XLA.
  if (target == "blocked_matmul") return node.get<CustomCall>().settings[0] == 0;
  return target == "winograd" || target == "patch_convolution" || target == "depthwise_convolution" ||
         target == "depthwise_convolution_input_grad";
}

Tensor before_reshapes(Tensor x) {
  while (Node::of(x).kind() == Kind::reshape) x = Node::of(x).inputs[0];
  return x;
}

// The vector with a value for each channel that `x` repeats, in f32, or nothing.
Tensor by_channel(const Tensor& x) {
  const Node& node = Node::of(x);
  const bool is_one = node.kind() == Kind::broadcast && node.get<Dims>() == Dims{x.rank() - 1} &&
                      node.inputs[0].dim(0) == x.dim(-1);
  return is_one ? cast(node.inputs[0], DType::f32) : Tensor();
}

Values biased(const Tensor& bias) { return {zeros_like(bias), full(bias.dims(), 1), bias}; }

// A node, seen from one of its operands.
class Follower {
 public:
  Follower(const Node& node, const Values& in, int operand, const lower::Uses& uses) : node_(node) {
    for (Tensor was = node.inputs[operand], now = in[operand]; uses.at(was) == 1;) {
      if (Node::of(was).kind() == Kind::reshape) {
        was = Node::of(was).inputs[0];
        continue;
      }
      now = before_reshapes(now);
      if (!takes_epilogue(Node::of(now)) || in[operand].rank() == 0 || now.dim(-1) != in[operand].dim(-1))
        return;
      source_ = &Node::of(now);
      so_far_ = stages_of(*source_, source_->inputs, 2);
      return;
    }
  }

  // The operand's call, with more stages, if they come after those that it has.
  std::optional<Values> with(const Stages& more) const {
    const bool has_residual = !so_far_.residual.empty();
    if (source_ == nullptr || so_far_.activation != Activation::none ||
        (!more.affine.empty() && !so_far_.affine.empty()) || (!more.residual.empty() && has_residual))
      return std::nullopt;
    return call({so_far_.affine.empty() ? more.affine : so_far_.affine,
                 has_residual ? so_far_.residual : more.residual, more.activation});
  }

  // A layer scale, which multiplies both the scale and the shift.
  std::optional<Values> times(const Tensor& factors) const {
    if (source_ == nullptr || factors.empty() || so_far_.affine.empty() || !so_far_.residual.empty() ||
        so_far_.activation != Activation::none)
      return std::nullopt;
    return call({{so_far_.affine[0], so_far_.affine[1] * factors, so_far_.affine[2] * factors}});
  }

 private:
  Values call(Stages stages) const {
    const Shape& shape = source_->shapes[0];
    CustomCall fused = source_->get<CustomCall>();
    if (so_far_.affine.empty()) fused.settings.emplace_back();
    fused.settings.back() = static_cast<int>(stages.activation);
    if (stages.affine.empty()) stages.affine = biased(full({shape.dims.back()}, 0));
    Values operands{source_->inputs[0], source_->inputs[1], stages.affine[0], stages.affine[1],
                    stages.affine[2]};
    if (!stages.residual.empty()) operands.push_back(reshape(stages.residual, shape.dims));
    return {reshape(lower::custom_call(fused, operands, {shape})[0], node_.shapes[0].dims)};
  }

  const Node& node_;
  const Node* source_ = nullptr;
  Stages so_far_;
};

// Writing over a cotangent that nothing else needs saves fetching other memory only to replace it. XLA would
// copy one that has been reshaped, so the call takes it as it was.
std::optional<Values> in_place(const Node& node, Values in, const lower::Uses& uses) {
  CustomCall call = node.get<CustomCall>();
  call.overwrites = cotangent_among_operands(call.target);
  if (!call.overwrites || uses.at(node.inputs[*call.overwrites]) > 1) return std::nullopt;
  const Dims& dims = node.shapes[0].dims;
  std::vector<Shape> shapes = node.shapes;
  if (const Tensor source = before_reshapes(in[*call.overwrites]);
      source.rank() > 1 && source.dim(-1) == dims.back()) {
    shapes[0] = source.shape();
    for (Tensor& operand : in) operand = operand.dims() == dims ? reshape(operand, source.dims()) : operand;
    in[*call.overwrites] = source;
  }
  Values results = lower::custom_call(call, in, shapes);
  results[0] = reshape(results[0], dims);
  return results;
}

// In bf16, XLA would add up a residual stream from its start again for each use.
std::optional<Values> added_once(const Node& node, const Values& in, const lower::Uses& uses) {
  const auto is_from_a_kernel = [](const Tensor& x) { return Node::of(x).kind() == Kind::custom_call; };
  if (in[0].dtype() != DType::bf16 || in[0].rank() < 3 || uses.at(node.outputs()[0]) == 1 ||
      std::ranges::none_of(in, is_from_a_kernel))
    return std::nullopt;
  const Values nothing = biased(full({in[0].dim(-1)}, 0));
  return lower::custom_call({"channel_affine", {static_cast<int>(Activation::none)}},
                            {in[0], nothing[0], nothing[1], nothing[2], in[1]}, node.shapes);
}

}  // namespace

lower::Lowerings fusions(const lower::Uses& uses) {
  using Fused = std::optional<Values>;
  const auto call = [&uses](const Node& node, const Values& in) -> Fused {
    if (node.get<CustomCall>().target != "channel_affine") return in_place(node, in, uses);
    return Follower(node, in, 0, uses).with(stages_of(node, in, 1));
  };
  const auto add = [&uses](const Node& node, const Values& in) -> Fused {
    if (const Tensor bias = by_channel(in[1]); !bias.empty())
      return Follower(node, in, 0, uses).with({.affine = biased(bias)});
    for (const int side : {0, 1}) {
      if (Fused fused = Follower(node, in, side, uses).with({.residual = in[1 - side]})) return fused;
    }
    return added_once(node, in, uses);
  };
  const auto multiply = [&uses](const Node& node, const Values& in) {
    return Follower(node, in, 0, uses).times(by_channel(in[1]));
  };
  return {{Kind::custom_call, call}, {Kind::add, add}, {Kind::multiply, multiply}};
}

}  // namespace sculler::cpu
