// Siméoni et al., "DINOv3" (2025).

#include <numbers>

#include "models/transformer.h"

namespace sculler::dinov3 {
namespace {

using namespace transformer;

Variant variant(Qkv qkv) {
  constexpr double kTurn = 2 * std::numbers::pi;
  return {
      .registers = 4,
      .positions = Positions::none,
      .norm = {.eps = 1e-5},
      .layer_scale = 1e-5,
      .rotary = Rotary{.span = 2 * kTurn, .offset = 0.5, .start = -kTurn, .temperature = 100, .halves = true},
      .qkv = qkv,
      .last_norm = LastNorm::before_pooling,
      .poolings = {"avg", "token", "max", "avgmax"}};
}

}  // namespace

Dict<Architecture> family() {
  constexpr Size kSmallPlus{384, 12, 6, 1536, Mlp::swiglu};
  constexpr Size kHugePlus{1280, 32, 20, 5120, Mlp::swiglu};
  constexpr Size k7b{4096, 40, 32, 8192, Mlp::swiglu};
  const Variant plain = variant(Qkv::unbiased);
  const Variant qkvb = variant(Qkv::unbiased_key);
  const std::vector<Member<Config>> members{
      {"vit_small_patch16_dinov3", {kSmall, 16, plain}, {"lvd1689m", 256, 1}},
      {"vit_small_patch16_dinov3_qkvb", {kSmall, 16, qkvb}, {"lvd1689m", 256, 1}},
      {"vit_small_plus_patch16_dinov3", {kSmallPlus, 16, plain}, {"lvd1689m", 256, 1}},
      {"vit_small_plus_patch16_dinov3_qkvb", {kSmallPlus, 16, qkvb}, {"lvd1689m", 256, 1}},
      {"vit_base_patch16_dinov3", {kBase, 16, plain}, {"lvd1689m", 256, 1}},
      {"vit_base_patch16_dinov3_qkvb", {kBase, 16, qkvb}, {"lvd1689m", 256, 1}},
      {"vit_large_patch16_dinov3", {kLarge, 16, plain}, {"lvd1689m", 256, 1}},
      {"vit_large_patch16_dinov3_qkvb", {kLarge, 16, qkvb}, {"lvd1689m", 256, 1}},
      {"vit_huge_plus_patch16_dinov3", {kHugePlus, 16, plain}, {"lvd1689m", 256, 1}},
      {"vit_huge_plus_patch16_dinov3_qkvb", {kHugePlus, 16, qkvb}, {"lvd1689m", 256, 1}},
      {"vit_7b_patch16_dinov3", {k7b, 16, plain}, {"lvd1689m", 256, 1}},
  };
  return family_of(build, members);
}

}  // namespace sculler::dinov3
