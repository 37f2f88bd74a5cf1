#include "models/transformer.h"

#include <fmt/core.h>

#include <cmath>

#include "models/patches.h"
#include "nn/dense.h"
#include "sculler/nn/attention.h"

namespace sculler::transformer {
namespace {

constexpr double kDeviation = 0.02;

// How many tokens come before the patches.
int learnt_tokens(const Variant& variant) {
  return (variant.class_token ? 1 : 0) + (variant.distilled ? 1 : 0) + variant.registers;
}

// The class token and any other learnt ones, then the patches. The picture's size decides their number.
Tensor embed(Scope s, Tensor x, const Config& config) {
  const int64_t width = config.size.width;
  const Variant& variant = config.variant;
  const auto learnt = [&](Name name, int64_t count, double stddev) {
    return broadcast_to(s.param(name, {1, count, width}, normal_init(stddev)), {x.dim(0), count, width});
  };
  const auto positioned = [&](Positions which, const Tensor& tokens) {
    if (variant.positions != which) return tokens;
    const int extra = which == Positions::all ? learnt_tokens(variant) : 0;
    return tokens + learnt_positions(s, x, config.patch, extra, width, normal_init(kDeviation));
  };

  const double stddev = variant.rotary ? kDeviation : 1e-6;
  std::vector<Tensor> tokens;
  if (variant.class_token) tokens.push_back(learnt("cls_token", 1, stddev));
  if (variant.distilled) tokens.push_back(learnt("dist_token", 1, kDeviation));
  if (variant.registers > 0) tokens.push_back(learnt("reg_token", variant.registers, stddev));

  const Conv conv{.kernel = config.patch, .stride = config.patch, .padding = 0, .bias = !variant.pre_norm};
  const Tensor patches = cast(as_tokens(conv2d(s / "patch_embed.proj", x, width, conv)), DType::f32);
  tokens.push_back(positioned(Positions::patches, patches));
  const Tensor all = positioned(Positions::all, concatenate(tokens, 1));
  return variant.pre_norm ? layer_norm(s / "norm_pre", all, variant.norm) : all;
}

// One of `count` equal parts of the features.
Tensor part(const Tensor& x, int index, int count) {
  return slice(x, -1, x.dim(-1) / count * index, x.dim(-1) / count * (index + 1));
}

std::array<Tensor, 3> query_key_value(Scope s, Tensor x, Qkv qkv) {
  const int64_t width = x.dim(-1);
  const Dense unbiased{.bias = {}};
  if (qkv == Qkv::separate) {
    return {dense(s / "q_proj", x, width), dense(s / "k_proj", x, width, unbiased),
            dense(s / "v_proj", x, width)};
  }
  const Tensor all = dense(s / "qkv", x, 3 * width, qkv == Qkv::biased ? Dense{} : unbiased);
  const auto biased = [&](Name name, const Tensor& y) {
    return qkv == Qkv::unbiased_key ? y + cast(s.param(name, {width}, constant(0)), y.dtype()) : y;
  };
  return {biased("q_bias", part(all, 0, 3)), part(all, 1, 3), biased("v_bias", part(all, 2, 3))};
}

Tensor rotary_attention(Scope s, Tensor x, const Config& config, const Rotation& rotate, const Dense& last) {
  const auto split = [&](const Tensor& y) { return split_heads(y, config.size.heads); };
  const auto [query, key, value] = query_key_value(s, x, config.variant.qkv);
  x = merge_heads(attend({rotate(split(query)), rotate(split(key)), split(value)}));
  if (config.variant.normed_attention) x = layer_norm(s / "norm", x, config.variant.norm);
  return dense(s / "proj", x, x.dim(-1), last);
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

Tensor hidden_features(Scope s, Tensor x, const Size& size, const Variant& variant) {
  if (size.mlp == Mlp::plain) return variant.activation(dense(s / "fc1", x, size.hidden));
  if (size.mlp == Mlp::packed_swiglu) {
    const Dense second_half_is_one{by_halves(normal_init(kDeviation), normal_init(1e-6)),
                                   by_halves(constant(0), constant(1))};
    x = dense(s / "fc1", x, 2 * size.hidden, variant.rotary ? Dense{} : second_half_is_one);
    return silu(part(x, 0, 2)) * part(x, 1, 2);
  }
  const Tensor gate = silu(dense(s / "fc1_g", x, size.hidden));
  x = gate * dense(s / "fc1_x", x, size.hidden);
  return size.mlp == Mlp::normed_swiglu ? layer_norm(s / "norm", x, variant.norm) : x;
}

Tensor feed_forward(Scope s, Tensor x, const Size& size, const Variant& variant, const Dense& last = {}) {
  return dense(s / "fc2", hidden_features(s, x, size, variant), x.dim(-1), last);
}

Tensor block(Scope s, Tensor x, const Config& config, const Rotation& rotate, int index, double drop_rate) {
  const Variant& variant = config.variant;
  const auto scaled = [&](Name name, Name name_in_eva, const Tensor& branch) {
    const double first = variant.layer_scale;
    return first > 0 ? layer_scale(s, variant.rotary ? name_in_eva : name, branch, first) : branch;
  };
  // In Eva, the deeper a branch is, the smaller it starts.
  const Dense last{normal_init(variant.rotary ? kDeviation / std::sqrt(2 * (index + 1)) : kDeviation)};

  Tensor y = layer_norm(s / "norm1", x, variant.norm);
  y = variant.rotary ? rotary_attention(s / "attn", y, config, rotate, last)
                     : self_attention(s / "attn", y, config.size.heads);
  x = add_branch(s / "drop_path1", x, scaled("ls1.gamma", "gamma_1", y), drop_rate);
  y = feed_forward(s / "mlp", layer_norm(s / "norm2", x, variant.norm), config.size, variant, last);
  return add_branch(s / "drop_path2", x, scaled("ls2.gamma", "gamma_2", y), drop_rate);
}

// What falls beyond two deviations is drawn again.
Init truncated_normal(double stddev) {
  return [=](Random random, const Dims& dims) {
    Array array = normal_init(stddev)(random, dims);
    uint64_t draws = 0;
    for (float& value : array.values<float>()) {
      while (std::abs(value) > 2 * stddev)
        value = normal_init(stddev)(random.fold(draws++), {1}).values<float>()[0];
    }
    return array;
  };
}

// One learnt query attends to all the tokens.
Tensor attention_pool(Scope s, Tensor x, const Size& size, const Variant& variant) {
  const int64_t width = size.width;
  const auto split = [&](const Tensor& y) { return split_heads(y, size.heads); };
  const Tensor latent = s.param("latent", {1, 1, width}, truncated_normal(1 / std::sqrt(width)));
  const Tensor query = broadcast_to(dense(s / "q", latent, width), {x.dim(0), 1, width});
  const Tensor both = dense(s / "kv", x, 2 * width);
  x = merge_heads(attend({split(query), split(part(both, 0, 2)), split(part(both, 1, 2))}));
  x = dense(s / "proj", reshape(x, {x.dim(0), width}), width);
  return x + feed_forward(s / "mlp", layer_norm(s / "norm", x, variant.norm), size, variant);
}

// To [batch, features].
Tensor pool(Scope s, Tensor x, const Config& config, const ModelOptions& options) {
  const Variant& variant = config.variant;
  const auto normed = [&](Name name, const Tensor& y) {
    return variant.last_norm == LastNorm::none ? y : layer_norm(s / name, y, variant.norm);
  };
  const std::string& pooling = options.global_pool.empty() ? variant.poolings.front() : options.global_pool;
  if (pooling == "token") return reshape(normed("norm", slice(x, 1, 0, 1)), {x.dim(0), -1});
  if (pooling == "map")
    return attention_pool(s / "attn_pool", normed("norm", x), variant.pool.value_or(config.size), variant);
  x = slice(x, 1, learnt_tokens(variant), x.dim(1));
  return variant.last_norm == LastNorm::by_pooling ? normed("fc_norm", global_pool(x, options))
                                                   : global_pool(normed("norm", x), options);
}

// As in timm, it has no dropout.
Tensor distilled_head(Scope s, Tensor x, const Variant& variant, const ModelOptions& options) {
  x = layer_norm(s / "norm", slice(x, 1, 0, 2), variant.norm);
  const auto token = [&](int i) { return reshape(slice(x, 1, i, i + 1), {x.dim(0), -1}); };
  const Tensor own = classify(s / "head", token(0), options);
  return (own + classify(s / "head_dist", token(1), options)) / 2;
}

Tensor forward(Config config, Scope s, Tensor pictures, const ModelOptions& options) {
  const Size& size = config.size;
  Variant& variant = config.variant;
  config.patch = patch_size(options, config.patch);
  variant.norm.eps = setting(options, "norm_eps", variant.norm.eps);  // transformers has this, and timm not.
  variant.layer_scale = setting(options, "init_values", variant.layer_scale);

  Tensor x = embed(s, pictures, config);
  const Tokens tokens{learnt_tokens(variant), pictures.dim(1) / config.patch, pictures.dim(2) / config.patch};
  const Tensor kept = kept_tokens(s / "patch_drop", x, tokens.learnt, setting(options, "patch_drop_rate", 0));
  if (!kept.empty()) x = gather(x, 1, reshape(kept, {x.dim(0), -1, 1}));
  const Rotation rotate =
      variant.rotary ? rotation(*variant.rotary, tokens, size.width / size.heads, kept) : nullptr;
  for (int i = 0; i < size.depth; ++i)
    x = run_block(block, s / "blocks" / i, x, config, rotate, i,
                  rising_rate(options.drop_path, i, size.depth));

  if (variant.distilled) return distilled_head(s, x, variant, options);
  x = dropout(s / "head_drop", pool(s, x, config, options), options.drop_rate);
  return classify(s / "head", x, options, {normal_init(variant.rotary ? kDeviation / 1000 : kDeviation)});
}

}  // namespace

Architecture build(const Config& config) {
  ModelInfo info{.first_conv = "patch_embed.proj",
                 .classifier = "head",
                 .no_weight_decay = {"pos_embed", "cls_token", "dist_token"}};
  if (config.variant.distilled) info.other_classifiers = {"head_dist"};
  // timm leaves the register tokens out of the stem and of `no_weight_decay`, and counts the norm before the
  // blocks with the one after them.
  info.groups.push_back({"cls_token", "dist_token", "pos_embed", "patch_embed."});
  for (int i = 0; i < config.size.depth; ++i) info.groups.push_back({fmt::format("blocks.{}.", i)});
  info.groups.back().emplace_back("norm");
  info.groups.push_back({"head"});
  info.fixed_input_size = true;
  return {.forward = std::bind_front(forward, config),
          .info = info,
          .poolings = config.variant.poolings,
          .settings = {"patch_size", "init_values", "norm_eps", "patch_drop_rate"}};
}

}  // namespace sculler::transformer
