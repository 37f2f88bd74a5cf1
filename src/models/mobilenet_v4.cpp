// Qin et al., "MobileNetV4" (2024).

#include "models/mobile_network.h"

namespace sculler::mobilenet_v4 {
namespace {

using namespace mobile;

// Universal blocks, by the kernels before and after the expansion.
Blocks uib(int first_kernel, int kernel, double expansion, int count = 1) {
  return {.kind = universal,
          .count = count,
          .kernel = kernel,
          .expansion = expansion,
          .first_kernel = first_kernel};
}

Blocks mqa(int heads, int64_t head_width, int key_stride = 1) {
  return {.kind = multi_query, .heads = heads, .head_width = head_width, .key_stride = key_stride};
}

// A stage that halves the picture.
Stage stage(int64_t channels, Stage runs) {
  for (Blocks& run : runs) run.channels = channels;
  runs.front().stride = 2;
  return runs;
}

// The stem and the head keep their widths.
Network v4(int64_t stem, std::vector<Stage> stages, double width) {
  stages.push_back({{convolution, 1, 1, 1, 1, 960}});
  return scaled({.stem = stem, .stages = stages, .activation = relu, .v3 = true, .v4 = true},
                {.width = width, .fixed_ends = true});
}

Network conv_small(double width) {
  return v4(32,
            {{{convolution, 1, 3, 2, 1, 32}, {convolution, 1, 1, 1, 1, 32}},
             {{convolution, 1, 3, 2, 1, 96}, {convolution, 1, 1, 1, 1, 64}},
             stage(96, {uib(5, 5, 3), uib(0, 3, 2, 4), uib(3, 0, 4)}),
             stage(128, {uib(3, 3, 6), uib(5, 5, 4), uib(0, 5, 4), uib(0, 5, 3), uib(0, 3, 4, 2)})},
            width);
}

Network medium(const Stage& third, const Stage& fourth, double width) {
  return v4(32,
            {{{fused, 1, 3, 2, 4, 48}},
             stage(80, {uib(3, 5, 4), uib(3, 3, 2)}),
             stage(160, third),
             stage(256, fourth)},
            width);
}

Network large(const Stage& third, const Stage& fourth, double width) {
  return v4(24,
            {{{fused, 1, 3, 2, 4, 48}},
             stage(96, {uib(3, 5, 4), uib(3, 3, 4)}),
             stage(192, third),
             stage(512, fourth)},
            width);
}

Network conv_medium(double width) {
  return medium(
      {uib(3, 5, 6), uib(3, 3, 4, 2), uib(3, 5, 4), uib(3, 3, 4), uib(3, 0, 4), uib(0, 0, 2), uib(3, 0, 4)},
      {uib(5, 5, 6), uib(5, 5, 4), uib(3, 5, 4, 2), uib(0, 0, 4), uib(3, 0, 4), uib(3, 5, 2), uib(5, 5, 4),
       uib(0, 0, 4, 2), uib(5, 0, 2)},
      width);
}

Network conv_large(double width) {
  return large({uib(3, 5, 4), uib(3, 3, 4, 3), uib(3, 5, 4), uib(5, 3, 4, 5), uib(3, 0, 4)},
               {uib(5, 5, 4, 4), uib(5, 0, 4), uib(5, 3, 4), uib(5, 0, 4, 2), uib(5, 3, 4), uib(5, 5, 4),
                uib(5, 0, 4, 3)},
               width);
}

Network hybrid_medium(double width) {
  const Blocks early = mqa(4, 64, 2);
  const Blocks late = mqa(4, 64);
  Network network =
      medium({uib(3, 5, 6), uib(0, 0, 2), uib(3, 3, 4), uib(3, 5, 4), early, uib(3, 3, 4), early,
              uib(3, 0, 4), early, uib(3, 3, 4), early, uib(3, 0, 4)},
             {uib(5, 5, 6), uib(5, 5, 4), uib(3, 5, 4, 2), uib(0, 0, 2), uib(3, 5, 2), uib(0, 0, 2),
              uib(0, 0, 4), late, uib(3, 0, 4), late, uib(5, 5, 4), late, uib(5, 0, 4), late, uib(5, 0, 4)},
             width);
  network.layer_scale = 1e-5;
  return network;
}

Network hybrid_large(double width) {
  const Blocks early = mqa(8, 48, 2);
  const Blocks late = mqa(8, 64);
  Network network =
      large({uib(3, 5, 4), uib(3, 3, 4, 3), uib(3, 5, 4), uib(5, 3, 4, 2), early, uib(5, 3, 4), early,
             uib(5, 3, 4), early, uib(5, 3, 4), early, uib(3, 0, 4)},
            {uib(5, 5, 4, 4), uib(5, 0, 4), uib(5, 3, 4), uib(5, 0, 4, 2), uib(5, 3, 4), uib(5, 5, 4), late,
             uib(5, 0, 4), late, uib(5, 0, 4), late, uib(5, 0, 4), late, uib(5, 0, 4)},
            width);
  network.activation = gelu;
  network.layer_scale = 1e-5;
  return network;
}

}  // namespace

Dict<Architecture> family() {
  using enum Pixels;
  const std::vector<Member<Network>> members{
      {"mobilenetv4_conv_large", conv_large(1), {"e600_r384_in1k", 384, 0.95}},
      {"mobilenetv4_conv_medium", conv_medium(1), {"e500_r256_in1k", 256, 0.95}},
      {"mobilenetv4_conv_small", conv_small(1), {"e2400_r224_in1k", 224, 0.875}},
      {"mobilenetv4_conv_small_035", conv_small(0.35), {"", 224, 0.875, inception}},
      {"mobilenetv4_conv_small_050", conv_small(0.5), {"e3000_r224_in1k", 224, 0.875, inception}},
      {"mobilenetv4_hybrid_large", hybrid_large(1), {"ix_e600_r384_in1k", 384, 0.95}},
      {"mobilenetv4_hybrid_large_075", hybrid_large(0.75), {"", 256, 0.95}},
      {"mobilenetv4_hybrid_medium", hybrid_medium(1), {"e200_r256_in12k_ft_in1k", 256, 0.95}},
      {"mobilenetv4_hybrid_medium_075", hybrid_medium(0.75), {"", 224, 0.95}},
  };
  return family_of(build, members);
}

}  // namespace sculler::mobilenet_v4
