// Dosovitskiy et al., "An Image is Worth 16x16 Words" (2020), and what DeiT, DeiT III and DINOv2 add to it.

#include "models/transformer.h"

namespace sculler::vit {

Dict<Architecture> family() {
  using namespace transformer;
  using enum Pixels;
  constexpr Size kDinoGiant{1536, 40, 24, 4096, Mlp::packed_swiglu};
  const Variant distilled{.distilled = true, .poolings = {"token"}};
  const Variant deit3{.positions = Positions::patches, .layer_scale = 1e-6};
  const Variant dino{.layer_scale = 1e-5};
  const Variant registers{.registers = 4, .positions = Positions::patches, .layer_scale = 1e-5};
  const std::vector<Member<Config>> members{
      {"vit_tiny_patch16_224", {kTiny, 16}, {"augreg_in21k_ft_in1k", 224, 0.9, inception}},
      {"vit_tiny_patch16_384", {kTiny, 16}, {"augreg_in21k_ft_in1k", 384, 1, inception}},
      {"vit_small_patch8_224", {kSmall, 8}, {"dino", 224, 0.9}},
      {"vit_small_patch16_224", {kSmall, 16}, {"augreg_in21k_ft_in1k", 224, 0.9, inception}},
      {"vit_small_patch16_384", {kSmall, 16}, {"augreg_in21k_ft_in1k", 384, 1, inception}},
      {"vit_small_patch32_224", {kSmall, 32}, {"augreg_in21k_ft_in1k", 224, 0.9, inception}},
      {"vit_small_patch32_384", {kSmall, 32}, {"augreg_in21k_ft_in1k", 384, 1, inception}},
      {"vit_base_patch8_224", {kBase, 8}, {"augreg2_in21k_ft_in1k", 224, 0.9, inception}},
      {"vit_base_patch16_224", {kBase, 16}, {"augreg2_in21k_ft_in1k", 224, 0.9, inception}},
      {"vit_base_patch16_384", {kBase, 16}, {"augreg_in21k_ft_in1k", 384, 1, inception}},
      {"vit_base_patch32_224", {kBase, 32}, {"augreg_in21k_ft_in1k", 224, 0.9, inception}},
      {"vit_base_patch32_384", {kBase, 32}, {"augreg_in21k_ft_in1k", 384, 1, inception}},
      {"vit_large_patch14_224", {kLarge, 14}, {"", 224, 0.9, inception}},
      {"vit_large_patch16_224", {kLarge, 16}, {"augreg_in21k_ft_in1k", 224, 0.9, inception}},
      {"vit_large_patch16_384", {kLarge, 16}, {"augreg_in21k_ft_in1k", 384, 1, inception}},
      {"vit_large_patch32_224", {kLarge, 32}, {"orig_in21k", 224, 0.9, inception}},
      {"vit_large_patch32_384", {kLarge, 32}, {"orig_in21k_ft_in1k", 384, 1, inception}},
      {"vit_huge_patch14_224", {kHuge, 14}, {"orig_in21k", 224, 0.9, inception}},
      {"vit_giant_patch14_224", {kGiant, 14}, {"", 224, 0.9, inception}},
      {"vit_gigantic_patch14_224", {kGigantic, 14}, {"", 224, 0.9, inception}},
      {"vit_small_patch14_dinov2", {kSmall, 14, dino}, {"lvd142m", 518, 1}},
      {"vit_base_patch14_dinov2", {kBase, 14, dino}, {"lvd142m", 518, 1}},
      {"vit_large_patch14_dinov2", {kLarge, 14, dino}, {"lvd142m", 518, 1}},
      {"vit_giant_patch14_dinov2", {kDinoGiant, 14, dino}, {"lvd142m", 518, 1}},
      {"vit_small_patch14_reg4_dinov2", {kSmall, 14, registers}, {"lvd142m", 518, 1}},
      {"vit_base_patch14_reg4_dinov2", {kBase, 14, registers}, {"lvd142m", 518, 1}},
      {"vit_large_patch14_reg4_dinov2", {kLarge, 14, registers}, {"lvd142m", 518, 1}},
      {"vit_giant_patch14_reg4_dinov2", {kDinoGiant, 14, registers}, {"lvd142m", 518, 1}},
      {"deit_tiny_patch16_224", {kTiny, 16}, {"fb_in1k", 224, 0.9}},
      {"deit_small_patch16_224", {kSmall, 16}, {"fb_in1k", 224, 0.9}},
      {"deit_base_patch16_224", {kBase, 16}, {"fb_in1k", 224, 0.9}},
      {"deit_base_patch16_384", {kBase, 16}, {"fb_in1k", 384, 1}},
      {"deit_tiny_distilled_patch16_224", {kTiny, 16, distilled}, {"fb_in1k", 224, 0.9}},
      {"deit_small_distilled_patch16_224", {kSmall, 16, distilled}, {"fb_in1k", 224, 0.9}},
      {"deit_base_distilled_patch16_224", {kBase, 16, distilled}, {"fb_in1k", 224, 0.9}},
      {"deit_base_distilled_patch16_384", {kBase, 16, distilled}, {"fb_in1k", 384, 1}},
      {"deit3_small_patch16_224", {kSmall, 16, deit3}, {"fb_in1k", 224, 0.9}},
      {"deit3_small_patch16_384", {kSmall, 16, deit3}, {"fb_in1k", 384, 1}},
      {"deit3_medium_patch16_224", {kMedium, 16, deit3}, {"fb_in1k", 224, 0.9}},
      {"deit3_base_patch16_224", {kBase, 16, deit3}, {"fb_in1k", 224, 0.9}},
      {"deit3_base_patch16_384", {kBase, 16, deit3}, {"fb_in1k", 384, 1}},
      {"deit3_large_patch16_224", {kLarge, 16, deit3}, {"fb_in1k", 224, 0.9}},
      {"deit3_large_patch16_384", {kLarge, 16, deit3}, {"fb_in1k", 384, 1}},
      {"deit3_huge_patch14_224", {kHuge, 14, deit3}, {"fb_in1k", 224, 0.9}},
  };
  return family_of(build, members);
}

}  // namespace sculler::vit
