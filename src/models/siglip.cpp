// The image towers of Zhai et al., "Sigmoid Loss for Language Image Pre-Training" (2023), and of Tschannen et
// al., "SigLIP 2" (2025), whose weights have tags that begin with "v2".

#include <cmath>
#include <numbers>

#include "models/transformer.h"

namespace sculler::siglip {
namespace {

using namespace transformer;

Tensor tanh_gelu(Tensor x) {
  const Tensor wide = cast(x, DType::f32);
  const Tensor cubic = std::sqrt(2 / std::numbers::pi) * (wide + 0.044715 * wide * wide * wide);
  return cast(0.5 * wide * (1 + tanh(cubic)), x.dtype());
}

Variant with_tanh(Variant variant) {
  variant.activation = tanh_gelu;
  return variant;
}

}  // namespace

Dict<Architecture> family() {
  using enum Pixels;
  constexpr Size kSo400m{1152, 27, 16, 4304};
  constexpr Size kGiantOpt{1536, 40, 16};
  const Variant map{.class_token = false, .poolings = {"map", "avg", "max", "avgmax"}};
  const Variant gap{
      .class_token = false, .last_norm = LastNorm::before_pooling, .poolings = {"avg", "max", "avgmax"}};
  // timm has this form only at the sizes that are new in SigLIP 2.
  const Variant map_tanh = with_tanh(map);
  const Variant gap_tanh = with_tanh(gap);
  const std::vector<Member<Config>> members{
      {"vit_base_patch16_siglip_224", {kBase, 16, map}, {"v2_webli", 224, 0.9, inception}},
      {"vit_base_patch16_siglip_256", {kBase, 16, map}, {"v2_webli", 256, 0.9, inception}},
      {"vit_base_patch16_siglip_384", {kBase, 16, map}, {"v2_webli", 384, 0.9, inception}},
      {"vit_base_patch16_siglip_512", {kBase, 16, map}, {"v2_webli", 512, 0.9, inception}},
      {"vit_base_patch16_siglip_gap_224", {kBase, 16, gap}, {"v2_webli", 224, 0.9, inception}},
      {"vit_base_patch16_siglip_gap_256", {kBase, 16, gap}, {"v2_webli", 256, 0.9, inception}},
      {"vit_base_patch16_siglip_gap_384", {kBase, 16, gap}, {"v2_webli", 384, 0.9, inception}},
      {"vit_base_patch16_siglip_gap_512", {kBase, 16, gap}, {"v2_webli", 512, 0.9, inception}},
      {"vit_base_patch32_siglip_256", {kBase, 32, map_tanh}, {"v2_webli", 256, 0.9, inception}},
      {"vit_base_patch32_siglip_gap_256", {kBase, 32, gap_tanh}, {"v2_webli", 256, 0.9, inception}},
      {"vit_large_patch16_siglip_256", {kLarge, 16, map}, {"v2_webli", 256, 0.9, inception}},
      {"vit_large_patch16_siglip_384", {kLarge, 16, map}, {"v2_webli", 384, 0.9, inception}},
      {"vit_large_patch16_siglip_512", {kLarge, 16, map_tanh}, {"v2_webli", 512, 0.9, inception}},
      {"vit_large_patch16_siglip_gap_256", {kLarge, 16, gap}, {"v2_webli", 256, 0.9, inception}},
      {"vit_large_patch16_siglip_gap_384", {kLarge, 16, gap}, {"v2_webli", 384, 0.9, inception}},
      {"vit_large_patch16_siglip_gap_512", {kLarge, 16, gap_tanh}, {"v2_webli", 512, 0.9, inception}},
      {"vit_so400m_patch14_siglip_224", {kSo400m, 14, map}, {"v2_webli", 224, 0.9, inception}},
      {"vit_so400m_patch14_siglip_378", {kSo400m, 14, map}, {"v2_webli", 378, 0.9, inception}},
      {"vit_so400m_patch14_siglip_384", {kSo400m, 14, map}, {"webli", 384, 0.9, inception}},
      {"vit_so400m_patch14_siglip_gap_224", {kSo400m, 14, gap}, {"v2_webli", 224, 0.9, inception}},
      {"vit_so400m_patch14_siglip_gap_378", {kSo400m, 14, gap}, {"v2_webli", 378, 0.9, inception}},
      {"vit_so400m_patch14_siglip_gap_384", {kSo400m, 14, gap}, {"webli", 384, 1, inception}},
      {"vit_so400m_patch14_siglip_gap_448", {kSo400m, 14, gap}, {"pali_mix", 448, 1, inception}},
      {"vit_so400m_patch14_siglip_gap_896", {kSo400m, 14, gap}, {"pali_pt", 896, 1, inception}},
      {"vit_so400m_patch16_siglip_256", {kSo400m, 16, map_tanh}, {"v2_webli", 256, 0.9, inception}},
      {"vit_so400m_patch16_siglip_384", {kSo400m, 16, map_tanh}, {"v2_webli", 384, 0.9, inception}},
      {"vit_so400m_patch16_siglip_512", {kSo400m, 16, map_tanh}, {"v2_webli", 512, 0.9, inception}},
      {"vit_so400m_patch16_siglip_gap_256", {kSo400m, 16, gap_tanh}, {"v2_webli", 256, 0.9, inception}},
      {"vit_so400m_patch16_siglip_gap_384", {kSo400m, 16, gap_tanh}, {"v2_webli", 384, 0.9, inception}},
      {"vit_so400m_patch16_siglip_gap_512", {kSo400m, 16, gap_tanh}, {"v2_webli", 512, 0.9, inception}},
      {"vit_giantopt_patch16_siglip_256", {kGiantOpt, 16, map_tanh}, {"v2_webli", 256, 0.9, inception}},
      {"vit_giantopt_patch16_siglip_384", {kGiantOpt, 16, map_tanh}, {"v2_webli", 384, 0.9, inception}},
      {"vit_giantopt_patch16_siglip_gap_256", {kGiantOpt, 16, gap_tanh}, {"v2_webli", 256, 0.9, inception}},
      {"vit_giantopt_patch16_siglip_gap_384", {kGiantOpt, 16, gap_tanh}, {"v2_webli", 384, 0.9, inception}},
  };
  return family_of(build, members);
}

}  // namespace sculler::siglip
