#include "models/mobile_network.h"

#include <fmt/core.h>

#include <cmath>

#include "nn/dense.h"
#include "sculler/nn/attention.h"

namespace sculler::mobile {
namespace {

using Names = std::array<Name, 2>;

int depth_of(const Stage& stage) {
  int depth = 0;
  for (const Blocks& run : stage) depth += run.count;
  return depth;
}

// The stage's depth is rounded up, and shared out among its runs from the last to the first.
void deepen(Stage& stage, double factor) {
  int before = depth_of(stage);
  int after = std::ceil(before * factor);
  for (auto run = stage.rbegin(); run != stage.rend(); ++run) {
    const int share = std::max(1.0, std::nearbyint(static_cast<double>(run->count) / before * after));
    before -= run->count;
    after -= share;
    run->count = share;
  }
}

// A stage with a run for each block.
Stage unrolled(const Stage& stage) {
  Stage blocks;
  for (const Blocks& run : stage) blocks.insert(blocks.end(), run.count, run);
  for (size_t i = 1; i < blocks.size(); ++i) blocks[i].stride = 1;
  return blocks;
}

// Pads so that the output has the input's size over the stride, rounded up.
Tensor pad_as_tensorflow(Tensor x, const Conv& conv) {
  for (const int axis : {1, 2}) {
    const int64_t total = conv.kernel - 1 - (x.dim(axis) - 1) % conv.stride;
    x = pad(x, axis, total / 2, total - total / 2);
  }
  return x;
}

// A convolution and its batch norm, by their names.
Tensor normed_conv(const Network& network, Scope s, Names names, Tensor x, int64_t channels, Conv conv) {
  conv.init = grouped_kaiming_normal(conv.groups);
  if (network.tensorflow && conv.stride > 1) {
    x = pad_as_tensorflow(x, conv);
    conv.padding = 0;
  }
  return batch_norm(s / names[1], conv2d(s / names[0], x, channels, conv), network.norm);
}

// It narrows to a quarter of the block's input, or in MobileNetV3 of its expansion.
Tensor squeeze(const Network& network, Scope s, Tensor x, int64_t block_input) {
  const Names layers{"conv_reduce", "conv_expand"};
  if (network.v3) return squeeze_excite(s, x, {round_channels(x.dim(-1) / 4.0), layers, relu, hard_sigmoid});
  return squeeze_excite(s, x, {block_input / 4, layers, network.activation});
}

Tensor universal_branch(const Network& network, Scope s, Tensor x, const Blocks& block) {
  const auto conv = [&](Name layer, int64_t channels, const Conv& options) {
    return normed_conv(network, s / layer, {"conv", "bn"}, x, channels, options);
  };
  const auto depthwise = [&](Name layer, int kernel, int stride) {
    return conv(layer, x.dim(-1),
                {.kernel = kernel, .stride = stride, .groups = static_cast<int>(x.dim(-1))});
  };
  if (block.first_kernel > 0)
    x = depthwise("dw_start", block.first_kernel, block.kernel > 0 ? 1 : block.stride);
  x = network.activation(conv("pw_exp", round_channels(x.dim(-1) * block.expansion), {.kernel = 1}));
  if (block.kernel > 0) x = network.activation(depthwise("dw_mid", block.kernel, block.stride));
  return conv("pw_proj", block.channels, {.kernel = 1});
}

Array xavier_uniform(Random random, const Dims& dims) {
  return uniform_init(std::sqrt(6.0 / ((dims[0] + dims[1]) * dims[2] * dims[3])))(random, dims);
}

// Since the heads share their keys, they are so many more queries of one head.
Tensor attention_branch(const Network& network, Scope s, Tensor x, const Blocks& block) {
  const auto project = [&](Name layer, const Tensor& y, int64_t channels) {
    return conv2d(s / "attn" / layer / "proj", y, channels, {.kernel = 1, .init = xavier_uniform});
  };
  const auto one_head = [&](const Tensor& y) { return reshape(y, {x.dim(0), 1, -1, block.head_width}); };
  const auto shared = [&](Name layer, Tensor y) {
    if (block.key_stride > 1) {
      const Conv down{
          .stride = block.key_stride, .groups = static_cast<int>(y.dim(-1)), .init = xavier_uniform};
      y = conv2d(s / "attn" / layer / "down_conv", y, y.dim(-1), down);
      y = batch_norm(s / "attn" / layer / "norm", y, network.norm);
    }
    return one_head(project(layer, y, block.head_width));
  };
  x = batch_norm(s / "norm", x, network.norm);
  const Tensor queries = project("query", x, block.heads * block.head_width);
  const Tensor mixed = attend({one_head(queries), shared("key", x), shared("value", x)});
  return project("output", reshape(mixed, queries.dims()), block.channels);
}

Tensor branch(const Network& network, Scope s, Tensor x, const Blocks& block) {
  if (block.kind == universal) return universal_branch(network, s, x, block);
  if (block.kind == multi_query) return attention_branch(network, s, x, block);
  const Activation activate = block.activation ? block.activation : network.activation;
  const auto conv = [&](Names names, int64_t channels, const Conv& options) {
    return normed_conv(network, s, names, x, channels, options);
  };
  const int64_t input = x.dim(-1);
  const int64_t expanded = round_channels(input * block.expansion);
  const Conv pointwise{.kernel = 1};
  Conv spatial{.kernel = block.kernel, .stride = block.stride};

  if (block.kind == convolution) return activate(conv({"conv", "bn1"}, block.channels, spatial));
  if (block.kind == fused) {
    x = activate(conv({"conv_exp", "bn1"}, expanded, spatial));
    return conv({"conv_pwl", "bn2"}, block.channels, pointwise);
  }
  const bool expands = block.kind == inverted;
  if (expands) x = activate(conv({"conv_pw", "bn1"}, expanded, pointwise));
  spatial.groups = x.dim(-1);
  x = activate(conv({"conv_dw", expands ? "bn2" : "bn1"}, x.dim(-1), spatial));
  if (block.squeeze) x = squeeze(network, s / "se", x, input);
  return conv(expands ? Names{"conv_pwl", "bn3"} : Names{"conv_pw", "bn2"}, block.channels, pointwise);
}

Tensor block(Scope s, Tensor x, const Network& network, const Blocks& kind, double drop_rate) {
  Tensor y = branch(network, s, x, kind);
  const bool is_scaled = network.layer_scale > 0 && (kind.kind == universal || kind.kind == multi_query);
  if (is_scaled) y = layer_scale(s / "layer_scale", "gamma", y, network.layer_scale);
  if (kind.stride > 1 || x.dim(-1) != y.dim(-1) || (network.v4 && kind.kind == convolution)) return y;
  return cast(x, y.dtype()) + drop_path(s / "drop_path", y, drop_rate);
}

Norm norm_for(const Network& network, const ModelOptions& options) {
  return {setting(options, "bn_eps", network.norm.eps),
          setting(options, "bn_momentum", network.norm.momentum)};
}

Tensor feature_map(Network network, Scope s, Tensor x, const ModelOptions& options) {
  network.norm = norm_for(network, options);
  x = network.activation(normed_conv(network, s, {"conv_stem", "bn1"}, x, network.stem, {.stride = 2}));

  int count = 0;
  for (const Stage& stage : network.stages) count += depth_of(stage);
  int done = 0;
  for (int stage = 0; stage < std::ssize(network.stages); ++stage) {
    const Stage blocks = unrolled(network.stages[stage]);
    for (int i = 0; i < std::ssize(blocks); ++i, ++done) {
      // The rate stops one step short of the one that was asked for.
      x = run_block(block, s / "blocks" / stage / i, x, network, blocks[i], options.drop_path * done / count);
    }
  }
  if (network.v3) return x;
  return network.activation(normed_conv(network, s, {"conv_head", "bn2"}, x, network.head, {.kernel = 1}));
}

Tensor forward(const Network& network, Scope s, Tensor x, const ModelOptions& options) {
  x = global_pool(feature_map(network, s, x, options), options);
  if (network.v3) {
    x = conv2d(s / "conv_head", reshape(x, {x.dim(0), 1, 1, -1}), network.head,
               {.kernel = 1, .init = kaiming_normal()});
    x = network.v4 ? batch_norm(s / "norm_head", x, norm_for(network, options))
                   : add_bias(s / "conv_head", x);
    x = flatten(network.activation(x));
  }
  return classify(s / "classifier", dropout(s / "drop", x, options.drop_rate), options,
                  {.weight = uniform_init(1 / std::sqrt(options.num_classes))});
}

}  // namespace

Network scaled(Network network, const Scaling& scaling) {
  const auto widen = [&](int64_t& channels) {
    channels = round_channels(channels * scaling.width, 8, scaling.least);
  };
  for (Stage& stage : network.stages) {
    const bool is_outer = &stage == &network.stages.front() || &stage == &network.stages.back();
    if (!(scaling.fixed_ends && is_outer)) deepen(stage, scaling.depth);
    for (Blocks& run : stage) widen(run.channels);
  }
  if (!scaling.fixed_ends) {
    widen(network.stem);
    widen(network.head);
  }
  return network;
}

Network tf(Network network) {
  network.tensorflow = true;
  network.norm.eps = 1e-3;
  return network;
}

Architecture build(const Network& network) {
  ModelInfo info{.first_conv = "conv_stem", .classifier = "classifier"};
  info.groups.push_back({"conv_stem.", "bn1."});
  for (size_t stage = 0; stage < network.stages.size(); ++stage) {
    for (int i = 0; i < depth_of(network.stages[stage]); ++i) {
      info.groups.push_back({fmt::format("blocks.{}.{}.", stage, i)});
    }
  }
  if (!network.v3) info.groups.back().insert(info.groups.back().end(), {"conv_head.", "bn2."});
  info.groups.push_back({"classifier."});
  return {.forward = std::bind_front(forward, network),
          .info = info,
          .feature_map = std::bind_front(feature_map, network),
          .settings = {"bn_eps", "bn_momentum"}};
}

}  // namespace sculler::mobile
