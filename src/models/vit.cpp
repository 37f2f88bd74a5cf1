// Dosovitskiy et al., "An Image is Worth 16x16 Words" (2020), and what DeiT, DeiT III and DINOv2 add to it.

#include <fmt/core.h>

#include "models/families.h"
#include "models/parts.h"
#include "nn/dense.h"
#include "sculler/nn/attention.h"

namespace sculler::vit {
namespace {

struct Size {
  int width = 0;
  int depth = 0;
  int heads = 0;
  int hidden = 4 * width;
  bool swiglu = false;
};

struct Variant {
  double layer_scale = 0;  ///< The first scale of each branch, or 0 for none.
  bool only_patches_have_positions = false;
  int registers = 0;
  bool distilled = false;  ///< With a second token and head, which learnt from a teacher.
};

struct Config {
  Size size{};
  int patch = 16;
  Variant variant{};
  LayerNorm norm{.eps = 1e-6};
};

// The class token and any other learnt ones, then the patches. The picture's size decides their number.
Tensor embed(Scope s, Tensor x, const Config& config) {
  const int64_t width = config.size.width;
  const Variant& variant = config.variant;
  const auto learnt = [&](Name name, int64_t count, double stddev) {
    return broadcast_to(s.param(name, {1, count, width}, normal_init(stddev)), {x.dim(0), count, width});
  };
  const auto positioned = [&](const Tensor& tokens) {
    return tokens + learnt("pos_embed", tokens.dim(1), 0.02);
  };

  std::vector<Tensor> tokens{learnt("cls_token", 1, 1e-6)};
  if (variant.distilled) tokens.push_back(learnt("dist_token", 1, 0.02));
  if (variant.registers > 0) tokens.push_back(learnt("reg_token", variant.registers, 1e-6));

  const Conv projection{.kernel = config.patch, .stride = config.patch, .padding = 0, .bias = true};
  const Tensor patches = cast(as_tokens(conv2d(s / "patch_embed.proj", x, width, projection)), DType::f32);
  tokens.push_back(variant.only_patches_have_positions ? positioned(patches) : patches);
  return variant.only_patches_have_positions ? concatenate(tokens, 1) : positioned(concatenate(tokens, 1));
}

// One first value for the first half of a weight's rows, and another for the second.
Init by_halves(const Init& first, const Init& second) {
  return [=](Random random, const Dims& dims) {
    Array array = first(random, dims);
    const Array rest = array.rows(dims[0] / 2, dims[0] / 2);
    std::ranges::copy(second(random.fold("rest"), rest.dims()).bytes(), rest.bytes().begin());
    return array;
  };
}

// Half of the hidden features are multiplied by the other half, which start at 1.
Tensor swiglu(Scope s, Tensor x, int64_t hidden) {
  const Dense init{by_halves(normal_init(0.02), normal_init(1e-6)), by_halves(constant(0), constant(1))};
  const Tensor y = dense(s / "fc1", x, hidden, init);
  return dense(s / "fc2", silu(slice(y, -1, 0, hidden / 2)) * slice(y, -1, hidden / 2, hidden), x.dim(-1));
}

Tensor block(Scope s, Tensor x, const Config& config, double drop_rate) {
  const Size& size = config.size;
  const auto scaled = [&](Name layer, const Tensor& branch) {
    const double first = config.variant.layer_scale;
    return first > 0 ? layer_scale(s / layer, "gamma", branch, first) : branch;
  };
  Tensor y = self_attention(s / "attn", layer_norm(s / "norm1", x, config.norm), size.heads);
  x = add_branch(s / "drop_path1", x, scaled("ls1", y), drop_rate);
  y = layer_norm(s / "norm2", x, config.norm);
  y = size.swiglu ? swiglu(s / "mlp", y, size.hidden) : mlp(s / "mlp", y, size.hidden);
  return add_branch(s / "drop_path2", x, scaled("ls2", y), drop_rate);
}

// Pooled patches are normalised after the pooling, and tokens before they are picked.
Tensor head(Scope s, Tensor x, const Config& config, const ModelOptions& options) {
  const Variant& variant = config.variant;
  const int own_tokens = variant.distilled ? 2 : 1;
  if (!options.global_pool.empty() && options.global_pool != "token") {
    x = layer_norm(s / "fc_norm", global_pool(slice(x, 1, own_tokens + variant.registers, x.dim(1)), options),
                   config.norm);
    return classify(s / "head", dropout(s / "head_drop", x, options.drop_rate), options);
  }
  x = layer_norm(s / "norm", slice(x, 1, 0, own_tokens), config.norm);
  const auto token = [&](int i) { return reshape(slice(x, 1, i, i + 1), {x.dim(0), -1}); };
  // As in timm, a distilled model has no dropout.
  if (variant.distilled) {
    const Tensor own = classify(s / "head", token(0), options);
    return (own + classify(s / "head_dist", token(1), options)) / 2;
  }
  return classify(s / "head", dropout(s / "head_drop", token(0), options.drop_rate), options);
}

Tensor forward(Config config, Scope s, Tensor x, const ModelOptions& options) {
  config.patch = patch_size(options, config.patch);
  config.variant.layer_scale = setting(options, "init_values", config.variant.layer_scale);
  config.norm.eps = setting(options, "norm_eps", config.norm.eps);  // transformers has this, and timm not.
  x = embed(s, x, config);
  for (int i = 0; i < config.size.depth; ++i) {
    x = run_block(block, s / "blocks" / i, x, config, rising_rate(options.drop_path, i, config.size.depth));
  }
  return head(s, x, config, options);
}

Architecture build(const Config& config) {
  ModelInfo info{.first_conv = "patch_embed.proj",
                 .classifier = "head",
                 .no_weight_decay = {"pos_embed", "cls_token", "dist_token"}};
  if (config.variant.distilled) info.other_classifiers = {"head_dist"};
  // timm leaves the register tokens out of the stem and of `no_weight_decay`.
  info.groups.push_back({"cls_token", "dist_token", "pos_embed", "patch_embed."});
  for (int i = 0; i < config.size.depth; ++i) info.groups.push_back({fmt::format("blocks.{}.", i)});
  info.groups.back().emplace_back("norm.");
  info.groups.push_back({"head"});
  info.fixed_input_size = true;
  Architecture built{.forward = std::bind_front(forward, config),
                     .info = info,
                     .poolings = {"token", "avg", "max", "avgmax"},
                     .settings = {"patch_size", "init_values", "norm_eps"}};
  if (config.variant.distilled) built.poolings.resize(1);
  return built;
}

}  // namespace

Dict<Architecture> family() {
  using enum Pixels;
  constexpr Size kTiny{192, 12, 3};
  constexpr Size kSmall{384, 12, 6};
  constexpr Size kMedium{512, 12, 8};
  constexpr Size kBase{768, 12, 12};
  constexpr Size kLarge{1024, 24, 16};
  constexpr Size kHuge{1280, 32, 16};
  constexpr Size kDinoGiant{.width = 1536, .depth = 40, .heads = 24, .hidden = 8192, .swiglu = true};
  constexpr Variant kDistilled{.distilled = true};
  constexpr Variant kDeit3{.layer_scale = 1e-6, .only_patches_have_positions = true};
  constexpr Variant kDino{.layer_scale = 1e-5};
  constexpr Variant kRegisters{.layer_scale = 1e-5, .only_patches_have_positions = true, .registers = 4};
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
      {"vit_giant_patch14_224", {{1408, 40, 16, 6144}, 14}, {"", 224, 0.9, inception}},
      {"vit_gigantic_patch14_224", {{1664, 48, 16, 8192}, 14}, {"", 224, 0.9, inception}},
      {"vit_small_patch14_dinov2", {kSmall, 14, kDino}, {"lvd142m", 518, 1}},
      {"vit_base_patch14_dinov2", {kBase, 14, kDino}, {"lvd142m", 518, 1}},
      {"vit_large_patch14_dinov2", {kLarge, 14, kDino}, {"lvd142m", 518, 1}},
      {"vit_giant_patch14_dinov2", {kDinoGiant, 14, kDino}, {"lvd142m", 518, 1}},
      {"vit_small_patch14_reg4_dinov2", {kSmall, 14, kRegisters}, {"lvd142m", 518, 1}},
      {"vit_base_patch14_reg4_dinov2", {kBase, 14, kRegisters}, {"lvd142m", 518, 1}},
      {"vit_large_patch14_reg4_dinov2", {kLarge, 14, kRegisters}, {"lvd142m", 518, 1}},
      {"vit_giant_patch14_reg4_dinov2", {kDinoGiant, 14, kRegisters}, {"lvd142m", 518, 1}},
      {"deit_tiny_patch16_224", {kTiny, 16}, {"fb_in1k", 224, 0.9}},
      {"deit_small_patch16_224", {kSmall, 16}, {"fb_in1k", 224, 0.9}},
      {"deit_base_patch16_224", {kBase, 16}, {"fb_in1k", 224, 0.9}},
      {"deit_base_patch16_384", {kBase, 16}, {"fb_in1k", 384, 1}},
      {"deit_tiny_distilled_patch16_224", {kTiny, 16, kDistilled}, {"fb_in1k", 224, 0.9}},
      {"deit_small_distilled_patch16_224", {kSmall, 16, kDistilled}, {"fb_in1k", 224, 0.9}},
      {"deit_base_distilled_patch16_224", {kBase, 16, kDistilled}, {"fb_in1k", 224, 0.9}},
      {"deit_base_distilled_patch16_384", {kBase, 16, kDistilled}, {"fb_in1k", 384, 1}},
      {"deit3_small_patch16_224", {kSmall, 16, kDeit3}, {"fb_in1k", 224, 0.9}},
      {"deit3_small_patch16_384", {kSmall, 16, kDeit3}, {"fb_in1k", 384, 1}},
      {"deit3_medium_patch16_224", {kMedium, 16, kDeit3}, {"fb_in1k", 224, 0.9}},
      {"deit3_base_patch16_224", {kBase, 16, kDeit3}, {"fb_in1k", 224, 0.9}},
      {"deit3_base_patch16_384", {kBase, 16, kDeit3}, {"fb_in1k", 384, 1}},
      {"deit3_large_patch16_224", {kLarge, 16, kDeit3}, {"fb_in1k", 224, 0.9}},
      {"deit3_large_patch16_384", {kLarge, 16, kDeit3}, {"fb_in1k", 384, 1}},
      {"deit3_huge_patch14_224", {kHuge, 14, kDeit3}, {"fb_in1k", 224, 0.9}},
  };
  return family_of(build, members);
}

}  // namespace sculler::vit
