// Fang et al., "EVA-02" (2023), and the image towers of Sun et al., "EVA-CLIP" (2023).

#include "models/transformer.h"

namespace sculler::eva {

Dict<Architecture> family() {
  using namespace transformer;
  using enum Pixels;
  constexpr Size kEvaTiny{192, 12, 3, 512, Mlp::packed_swiglu};
  constexpr Size kEvaSmall{384, 12, 6, 1024, Mlp::packed_swiglu};
  constexpr Size kEvaBase{768, 12, 12, 2048, Mlp::normed_swiglu};
  constexpr Size kEvaLarge{1024, 24, 16, 2730, Mlp::normed_swiglu};
  constexpr Rotary kRotary{.span = 16};
  const Variant fused{.rotary = kRotary, .qkv = Qkv::unbiased_key, .poolings = {"avg", "token"}};
  const Variant separate{.rotary = kRotary, .qkv = Qkv::separate, .poolings = {"avg", "token"}};
  const Variant with_clip{
      .rotary = kRotary, .qkv = Qkv::separate, .normed_attention = true, .poolings = {"token", "avg"}};
  const std::vector<Member<Config>> members{
      {"eva02_tiny_patch14_224", {kEvaTiny, 14, fused}, {"mim_in22k", 224, 0.9, clip}},
      {"eva02_tiny_patch14_336", {kEvaTiny, 14, fused}, {"mim_in22k_ft_in1k", 336, 1, clip}},
      {"eva02_small_patch14_224", {kEvaSmall, 14, fused}, {"mim_in22k", 224, 0.9, clip}},
      {"eva02_small_patch14_336", {kEvaSmall, 14, fused}, {"mim_in22k_ft_in1k", 336, 1, clip}},
      {"eva02_base_patch14_224", {kEvaBase, 14, separate}, {"mim_in22k", 224, 0.9, clip}},
      {"eva02_base_patch14_448",
       {kEvaBase, 14, separate},
       {"mim_in22k_ft_in22k_in1k", 448, 1, clip, "bicubic", "squash"}},
      {"eva02_base_patch16_clip_224", {kEvaBase, 16, with_clip}, {"merged2b", 224, 0.9, clip}},
      {"eva02_large_patch14_224", {kEvaLarge, 14, separate}, {"mim_in22k", 224, 0.9, clip}},
      {"eva02_large_patch14_448",
       {kEvaLarge, 14, separate},
       {"mim_in22k_ft_in22k_in1k", 448, 1, clip, "bicubic", "squash"}},
      {"eva02_large_patch14_clip_224", {kEvaLarge, 14, with_clip}, {"merged2b", 224, 0.9, clip}},
      {"eva02_large_patch14_clip_336", {kEvaLarge, 14, with_clip}, {"merged2b", 336, 1, clip}},
  };
  return family_of(build, members);
}

}  // namespace sculler::eva
