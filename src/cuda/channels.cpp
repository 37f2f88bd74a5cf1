// Batch norm, with the activation and the residual after it, in as few passes as there can be. XLA would
// store the cotangent between the activation and the norm, and read it twice.

#include <numbers>

#include "cuda/launch.h"
#include "lower/instruction.h"
#include "sculler/graph/ops.h"
#include "sculler/nn/activations.h"
#include "sculler/nn/layers.h"

namespace sculler::cuda {
namespace {

// As in kernels/channels.cu.
enum class Activation { none, relu, relu6, hard_swish, silu, gelu };

Activation activation_of(const Node& call) {
  return static_cast<Activation>(call.get<lower::CustomCall>().settings.back());
}

Launch over_rows(const Card& card, Name kernel, const Tensor& x, Activation activation) {
  constexpr int64_t kMostThreads = 256;
  constexpr int64_t kResident = 3;
  const int64_t runs = x.dim(-1) / kRun;
  const int64_t across = ceil_div(runs, 32);
  const int64_t lanes = ceil_div(runs, across);
  const int64_t groups = kMostThreads / lanes;
  const int64_t down =
      std::clamp<int64_t>(card.multiprocessors * kResident / across, 1, ceil_div(rows_of(x), 4 * groups));
  return {.file = "channels",
          .settings = {rows_of(x), x.dim(-1), groups, lanes, static_cast<int>(activation)},
          .kernel = kernel,
          .blocks = {across, down},
          .threads = groups * lanes,
          .resident_blocks = kResident,
          .shared_bytes = groups * lanes * kRun * 4};
}

Shape sums_shape(const Launch& how, const Tensor& x) { return {DType::f32, {how.blocks[1], 2, x.dim(-1)}}; }

// `operands` begin as (x, mean, scale, shift, residual) do.
Values call_affine(const Card& card, Activation activation, Values operands) {
  const Tensor x = operands[0];
  const bool keeps_signs = activation == Activation::relu && operands.size() == 5;
  operands.resize(5);
  const Shape signs{DType::u8, {rows_of(x), x.dim(-1) / kRun}};
  return {launch(card, over_rows(card, "affine", x, activation), operands,
                 {x.shape(), keeps_signs ? std::optional(signs) : std::nullopt})[0]};
}

// `operands` begin as (x, mean, scale, shift, dy, more_dy, signs) do. It gives the sums by block, and perhaps
// dz.
Values call_sums(const Card& card, Activation activation, Values operands, bool keeps_dz) {
  operands.resize(7);
  const Tensor& x = operands[0];
  const Launch how = over_rows(card, "sums", x, activation);
  return launch(card, how, operands,
                {sums_shape(how, x), keeps_dz ? std::optional(x.shape()) : std::nullopt});
}

// The operands of the norm that gives `z`, if nothing has been applied after it but perhaps a residual.
Values norm_behind(const Tensor& z) {
  const Node* call = lower::call_behind(z, "affine");
  return call != nullptr && activation_of(*call) == Activation::none ? call->inputs : Values();
}

// Those that an activation takes along. GELU is worth a kernel by itself, for the sum of its gradient.
Values taken_along(Activation activation, const Tensor& z) {
  Values norm = norm_behind(z);
  if (norm.size() == 4 || (norm.size() == 5 && activation == Activation::relu)) return norm;
  return activation == Activation::gelu && has_runs(z) && size_of(z.dtype()) == 2 ? Values{z} : Values();
}

// The call that took `dz` back through the activation after the norm of (x, mean).
const Node* activation_behind(const Tensor& dz, const Tensor& x, const Tensor& mean) {
  const Node* call = lower::call_behind(dz, "sums");
  return call != nullptr && graph::is_same(call->inputs[0], x) && graph::is_same(call->inputs[1], mean)
             ? call
             : nullptr;
}

// Without a residual, x tells the activation's slope, and dz need never be stored.
bool can_work_out_dz(const Node* call) { return call != nullptr && call->inputs.size() == 5; }

Lowered lower_channel_moments(const Card& card, const Node& /*node*/, const Values& in) {
  if (!has_runs(in[0])) return std::nullopt;
  const Launch how = over_rows(card, "moments", in[0], Activation::none);
  const Values sums = totals_of(launch(card, how, in, {sums_shape(how, in[0])})[0]);
  const Tensor mean = sums[0] / rows_of(in[0]);
  return Values{mean, maximum(sums[1] / rows_of(in[0]) - mean * mean, 0)};
}

Lowered lower_channel_affine(const Card& card, const Node& /*node*/, const Values& in) {
  if (!has_runs(in[0])) return std::nullopt;
  return call_affine(card, Activation::none, {in.begin(), in.begin() + 4});
}

Lowered lower_residual(const Card& card, const Node& /*node*/, const Values& in) {
  for (const int side : {0, 1}) {
    Values operands = norm_behind(in[side]);
    if (operands.size() != 4) continue;
    operands.push_back(in[1 - side]);
    return call_affine(card, Activation::none, operands);
  }
  return std::nullopt;
}

Lowered lower_activation(Activation activation, const Card& card, const Node& /*node*/, const Values& in) {
  const Values operands = taken_along(activation, in[0]);
  return operands.empty() ? std::nullopt : Lowered(call_affine(card, activation, operands));
}

// (z, result, cotangent)
Lowered lower_activation_grad(Activation activation, const Card& card, const Node& /*node*/,
                              const Values& in) {
  Values operands = taken_along(activation, in[0]);
  if (operands.empty()) return std::nullopt;
  operands.resize(4);
  operands.push_back(in[2]);
  return Values{call_sums(card, activation, operands, /*keeps_dz=*/true)[1]};
}

// (cotangent, result). After a residual the path forks, and the two cotangents are added on the way.
Lowered lower_relu_grad(const Card& card, const Node& /*node*/, const Values& in) {
  const Node* forward = lower::call_behind(in[1], "affine");
  if (forward == nullptr || activation_of(*forward) != Activation::relu) return std::nullopt;
  Values operands(forward->inputs.begin(), forward->inputs.begin() + 4);
  operands.push_back(in[0]);
  if (forward->inputs.size() == 5) {
    operands.insert(operands.end(), {Tensor(), forward->outputs()[1]});
    if (const Node& source = Node::of(in[0]); source.kind() == Kind::add)
      std::ranges::copy(source.inputs, operands.begin() + 4);
  }
  return Values{call_sums(card, Activation::relu, operands, /*keeps_dz=*/true)[1]};
}

// (x, mean, dz)
Lowered lower_channel_sums(const Card& card, const Node& /*node*/, const Values& in) {
  if (!has_runs(in[0])) return std::nullopt;
  const Node* call = activation_behind(in[2], in[0], in[1]);
  if (call == nullptr)
    return totals_of(call_sums(card, Activation::none, {in[0], in[1], {}, {}, in[2]}, /*keeps_dz=*/false)[0]);
  if (!can_work_out_dz(call)) return totals_of(call->outputs()[0]);
  return totals_of(call_sums(card, activation_of(*call), call->inputs, /*keeps_dz=*/false)[0]);
}

// (x, mean, dz, scale, slope, offset)
Lowered lower_channel_grad(const Card& card, const Node& node, const Values& in) {
  if (!has_runs(in[0])) return std::nullopt;
  const Node* call = activation_behind(in[2], in[0], in[1]);
  const bool is_fused = can_work_out_dz(call);
  Values operands = is_fused ? call->inputs : Values{in[0], in[1], in[3], {}, in[2]};
  operands.insert(operands.end(), {in[4], in[5]});
  return launch(card,
                over_rows(card, "input_grad", in[0], is_fused ? activation_of(*call) : Activation::none),
                operands, {node.shapes[0]});
}

// The gradient of a bias before an activation.
Lowered lower_sum_of_dz(const Card& /*card*/, const Node& node, const Values& in) {
  const Tensor dz = origin_of(in[0]);
  const Node* call = lower::call_behind(dz, "sums");
  if (call == nullptr || !sums_rows_of(node, dz)) return std::nullopt;
  return Values{totals_of(call->outputs()[0])[0]};
}

Tensors channel_specimens(Scope s) {
  const auto normed = [&](Name name, int64_t channels) {
    const Tensor x = noise_input(s / name, "input", {3, 11, 9, channels});
    return batch_norm(s / name, x + 1, {.init_scale = 2});
  };
  // Slopes jump at multiples of 3, where rounding decides the side. So those places have no weight.
  const auto activated = [](Tensor (*activation)(Tensor), const Tensor& z) {
    return std::pair(activation(z), stop_gradient(sin(z * (std::numbers::pi / 3))));
  };
  Tensors outputs{{"gelu", gelu(noise_input(s, "input", {3, 99, 24}) + noise_input(s, "bias", {24}))}};
  const Dict<Tensor (*)(Tensor)> activations{
      {"relu", relu}, {"relu6", relu6}, {"hard_swish", hard_swish}, {"silu", silu}};
  for (const auto& [name, activation] : activations) {
    const auto [y, weight] = activated(activation, normed(name, 24));
    outputs.set(name, y * weight);
  }
  const auto [y, weight] =
      activated(relu, normed("residual", 264) + noise_input(s, "shortcut", {3, 11, 9, 264}));
  outputs.merge({{"first_fork", y * weight}, {"second_fork", y * (weight * weight)}});
  return outputs;
}

}  // namespace

Override channel_passes(const Card& card) {
  Override passes{bound_to(card, {{Kind::channel_moments, lower_channel_moments},
                                  {Kind::channel_affine, lower_channel_affine},
                                  {Kind::channel_sums, lower_channel_sums},
                                  {Kind::channel_grad, lower_channel_grad},
                                  {Kind::add, lower_residual},
                                  {Kind::relu_grad, lower_relu_grad},
                                  {Kind::sum, lower_sum_of_dz}}),
                  channel_specimens};
  passes.lowerings[Kind::relu] = std::bind_front(lower_activation, Activation::relu, card);
  const auto activates = [&](Activation activation, Kind kind, Kind gradient) {
    passes.lowerings[kind] = std::bind_front(lower_activation, activation, card);
    passes.lowerings[gradient] = std::bind_front(lower_activation_grad, activation, card);
  };
  activates(Activation::relu6, Kind::relu6, Kind::relu6_grad);
  activates(Activation::hard_swish, Kind::hard_swish, Kind::hard_swish_grad);
  activates(Activation::silu, Kind::silu, Kind::silu_grad);
  activates(Activation::gelu, Kind::gelu, Kind::gelu_grad);
  return passes;
}

}  // namespace sculler::cuda
