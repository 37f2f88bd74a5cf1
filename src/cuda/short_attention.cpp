// Self-attention among a few hundred tokens at most. cuDNN would round those up to a multiple of 128, and
// needs the query, the key and the value copied apart.

#include "cuda/launch.h"
#include "graph/composite.h"
#include "lower/instruction.h"
#include "sculler/graph/gradient.h"
#include "sculler/graph/ops.h"
#include "sculler/nn/attention.h"

namespace sculler::cuda {
namespace {

// Every card with bfloat16 gives a block this much.
constexpr int64_t kMostSharedBytes = 96 * 1024;

// `in` is the projection of [batch, tokens, 3, heads, width], and perhaps a bias.
std::optional<Launch> by_heads(const Node& node, const Values& in) {
  const Tensor& packed = in[0];
  const int64_t width = packed.dim(4);
  const int64_t tiles = ceil_div(packed.dim(1), 16);
  const int64_t shared_bytes = 16 * tiles * (4 * (width + 8) + 8);
  if (size_of(packed.dtype()) != 2 || width % 16 != 0 || width > 64 || shared_bytes > kMostSharedBytes ||
      element_count(packed.dims()) == 0)
    return std::nullopt;
  const int64_t warps = ceil_div(tiles, ceil_div(tiles, 7));
  return Launch{.file = "attention",
                .settings = {packed.dim(1), packed.dim(3), width, in.size() > 1 ? in[1].dim(0) : 1,
                             node.get<graph::Composite>().settings[0]},
                .kernel = node.kind() == Kind::self_attention ? "attention" : "attention_grad",
                .blocks = {packed.dim(0) * packed.dim(3), 1},
                .threads = 32 * warps,
                .resident_blocks = (width > 32 ? 14 : 20) / warps,
                .shared_bytes = shared_bytes};
}

Dims scores_of(const Tensor& packed, int64_t rows) {
  return {rows, packed.dim(3), packed.dim(1), packed.dim(1)};
}

Tensor whole_bias(const Values& in) {
  return in.size() > 1 ? broadcast_to(cast(in[1], DType::f32), scores_of(in[0], in[1].dim(0))) : Tensor();
}

Lowered lower_short_attention(const Card& card, const Node& node, const Values& in) {
  const auto how = by_heads(node, in);
  if (!how) return std::nullopt;
  const Shape totals{DType::f32, {in[0].dim(0), in[0].dim(3), in[0].dim(1)}};
  return Values{launch(card, *how, {in[0], whole_bias(in)}, {node.shapes[0], totals})[0]};
}

Lowered lower_short_attention_grad(const Card& card, const Node& node, const Values& all) {
  const Values in(all.begin(), all.end() - 2);
  const auto how = by_heads(node, in);
  const Node* forward = lower::call_behind(all[in.size()], "attention");
  if (!how || forward == nullptr) return std::nullopt;
  const Tensor bias = whole_bias(in);
  const Shape scores{in[0].dtype(), scores_of(in[0], in[0].dim(0))};
  const Values found =
      launch(card, *how, {in[0], bias, forward->outputs()[0], forward->outputs()[1], all.back()},
             {in[0].shape(), bias.empty() ? std::nullopt : std::optional(scores)});
  if (bias.empty()) return Values{found[0]};
  const Tensor by_period = reshape(cast(found[1], DType::f32), {-1, element_count(bias.dims())});
  return Values{found[0],
                vjp({{"", bias}}, {{"", reshape(sum(by_period, {0}), bias.dims())}}, {{"", in[1]}})[""]};
}

// The weights that self_attention starts with are small, so the scores are scaled up until they matter.
Tensors short_attention_specimens(Scope s) {
  return {{"plain", self_attention(s / "plain", noise_input(s, "tokens", {1, 197, 64}), 1, {.scale = 5})},
          {"biased", self_attention(s / "biased", noise_input(s, "windows", {4, 49, 64}), 2,
                                    {.scale = 7, .bias = s.param("bias", {2, 2, 49, 49}, normal_init(1))})}};
}

}  // namespace

Override short_attention(const Card& card) {
  return {bound_to(card, {{Kind::self_attention, lower_short_attention},
                          {Kind::self_attention_grad, lower_short_attention_grad}}),
          short_attention_specimens};
}

}  // namespace sculler::cuda
