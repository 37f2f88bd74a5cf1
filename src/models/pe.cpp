// Bolya et al., "Perception Encoder" (2025).

#include "models/transformer.h"

namespace sculler::pe {
namespace {

using namespace transformer;

// `grid` is the number of patches along a side in training. Places count from 1 after a class token.
Config spatial(const Size& size, int patch, double grid, double layer_scale = 0) {
  const bool class_token = size.width <= kLarge.width;
  Variant variant{.class_token = class_token,
                  .pre_norm = true,
                  .norm = {.eps = 1e-5},
                  .layer_scale = layer_scale,
                  .rotary = Rotary{.span = grid, .offset = class_token ? 1.0 : 0.0, .columns_first = true},
                  .last_norm = LastNorm::none,
                  .poolings = {"avg", "max", "avgmax"}};
  if (class_token) variant.poolings.emplace_back("token");
  return {size, patch, variant};
}

Config core(const Size& size, int patch, double grid) {
  Config config = spatial(size, patch, grid);
  config.variant.last_norm = LastNorm::by_pooling;
  config.variant.poolings = {"map", "avg"};
  config.variant.pool = Size{.width = size.width, .heads = 8};
  return config;
}

}  // namespace

Dict<Architecture> family() {
  constexpr Size kPeGigantic{1536, 50, 16, 8960};
  const auto at = [](int size) { return Defaults{"fb", size, 1, Pixels::inception}; };
  const std::vector<Member<Config>> members{
      {"vit_pe_core_tiny_patch16_384", core(kTiny, 16, 24), at(384)},
      {"vit_pe_core_small_patch16_384", core(kSmall, 16, 24), at(384)},
      {"vit_pe_core_base_patch16_224", core(kBase, 16, 14), at(224)},
      {"vit_pe_core_large_patch14_336", core(kLarge, 14, 24), at(336)},
      {"vit_pe_core_gigantic_patch14_448", core(kPeGigantic, 14, 32), at(448)},
      {"vit_pe_spatial_tiny_patch16_512", spatial(kTiny, 16, 32), at(512)},
      {"vit_pe_spatial_small_patch16_512", spatial(kSmall, 16, 32), at(512)},
      {"vit_pe_spatial_base_patch16_512", spatial(kBase, 16, 32), at(512)},
      {"vit_pe_spatial_large_patch14_448", spatial(kLarge, 14, 32), at(448)},
      {"vit_pe_spatial_gigantic_patch14_448", spatial(kPeGigantic, 14, 32, 0.1), at(448)},
      // Those for language models are the same, without the last blocks.
      {"vit_pe_lang_large_patch14_448", spatial({1024, 23, 16}, 14, 32, 0.1), at(448)},
      {"vit_pe_lang_gigantic_patch14_448", spatial({1536, 47, 16, 8960}, 14, 32, 0.1), at(448)},
  };
  return family_of(build, members);
}

}  // namespace sculler::pe
