// The image towers of Radford et al., "Learning Transferable Visual Models From Natural Language Supervision"
// (2021). In weights that were not fine-tuned, the classifier is the projection to the space of the texts.

#include "models/transformer.h"

namespace sculler::clip {
namespace {

using namespace transformer;

Tensor quick_gelu(Tensor x) {
  const Tensor wide = cast(x, DType::f32);
  return cast(wide * sigmoid(1.702 * wide), x.dtype());
}

}  // namespace

Dict<Architecture> family() {
  const Variant plain{.pre_norm = true, .norm = {.eps = 1e-5}};
  const Variant quick{.pre_norm = true, .norm = {.eps = 1e-5}, .activation = quick_gelu};
  const std::vector<Member<Config>> members{
      {"vit_xsmall_patch16_clip_224",
       {{256, 10, 4}, 16, plain},
       {"tinyclip_yfcc15m", 224, 0.9, Pixels::clip}},
      {"vit_medium_patch16_clip_224", {kMedium, 16, plain}, {"tinyclip_yfcc15m", 224, 0.9, Pixels::clip}},
      {"vit_medium_patch32_clip_224", {kMedium, 32, plain}, {"tinyclip_laion400m", 224, 0.9, Pixels::clip}},
      {"vit_betwixt_patch32_clip_224",
       {{640, 12, 10}, 32, plain},
       {"tinyclip_laion400m", 224, 0.9, Pixels::clip}},
      {"vit_base_patch16_clip_224", {kBase, 16, plain}, {"laion2b_ft_in12k_in1k", 224, 0.95, Pixels::clip}},
      {"vit_base_patch16_clip_384",
       {kBase, 16, plain},
       {"laion2b_ft_in12k_in1k", 384, 1, Pixels::clip, "bicubic", "squash"}},
      {"vit_base_patch16_clip_quickgelu_224", {kBase, 16, quick}, {"metaclip_2pt5b", 224, 1, Pixels::clip}},
      {"vit_base_patch32_clip_224", {kBase, 32, plain}, {"laion2b_ft_in12k_in1k", 224, 0.9, Pixels::clip}},
      {"vit_base_patch32_clip_256", {kBase, 32, plain}, {"datacompxl", 256, 1, Pixels::clip}},
      {"vit_base_patch32_clip_384", {kBase, 32, plain}, {"laion2b_ft_in12k_in1k", 384, 1, Pixels::clip}},
      {"vit_base_patch32_clip_448", {kBase, 32, plain}, {"laion2b_ft_in12k_in1k", 448, 1, Pixels::clip}},
      {"vit_base_patch32_clip_quickgelu_224", {kBase, 32, quick}, {"laion400m_e32", 224, 0.9, Pixels::clip}},
      {"vit_base_patch16_plus_clip_240", {{896, 12, 14}, 16, plain}, {"laion400m_e32", 240, 1, Pixels::clip}},
      {"vit_large_patch14_clip_224",
       {kLarge, 14, plain},
       {"laion2b_ft_in12k_in1k", 224, 1, Pixels::inception}},
      {"vit_large_patch14_clip_336",
       {kLarge, 14, plain},
       {"laion2b_ft_in12k_in1k", 336, 1, Pixels::inception, "bicubic", "squash"}},
      {"vit_large_patch14_clip_quickgelu_224", {kLarge, 14, quick}, {"dfn2b", 224, 1, Pixels::clip}},
      {"vit_large_patch14_clip_quickgelu_336", {kLarge, 14, quick}, {"openai", 336, 1, Pixels::clip}},
      {"vit_huge_patch14_clip_224", {kHuge, 14, plain}, {"laion2b_ft_in12k_in1k", 224, 1, Pixels::clip}},
      {"vit_huge_patch14_clip_336",
       {kHuge, 14, plain},
       {"laion2b_ft_in12k_in1k", 336, 1, Pixels::clip, "bicubic", "squash"}},
      {"vit_huge_patch14_clip_378", {kHuge, 14, plain}, {"dfn5b", 378, 1, Pixels::clip}},
      {"vit_huge_patch14_clip_quickgelu_224", {kHuge, 14, quick}, {"dfn5b", 224, 1, Pixels::clip}},
      {"vit_huge_patch14_clip_quickgelu_378", {kHuge, 14, quick}, {"dfn5b", 378, 1, Pixels::clip}},
      {"vit_giant_patch14_clip_224", {kGiant, 14, plain}, {"laion2b", 224, 1, Pixels::clip}},
      {"vit_gigantic_patch14_clip_224", {kGigantic, 14, plain}, {"laion2b", 224, 1, Pixels::clip}},
      {"vit_gigantic_patch14_clip_378",
       {kGigantic, 14, plain},
       {"metaclip2_worldwide", 378, 1, Pixels::clip, "bicubic", "squash"}},
      {"vit_gigantic_patch14_clip_quickgelu_224",
       {kGigantic, 14, quick},
       {"metaclip_2pt5b", 224, 1, Pixels::clip}},
  };
  Dict<Architecture> all;
  for (auto [name, architecture] : family_of(build, members)) {
    constexpr Name kQuick = "_quickgelu";
    if (const size_t at = name.find(kQuick); at != Name::npos)
      architecture.published_as = std::string(name).erase(at, kQuick.size());
    all.set(name, architecture);
  }
  return all;
}

}  // namespace sculler::clip
