#pragma once

#include "models/families.h"
#include "models/parts.h"
#include "models/rotary.h"

// The vision transformer, of which ViT, DeiT, DINO, CLIP, SigLIP, EVA-02 and PE are settings.
namespace sculler::transformer {

enum class Mlp {
  plain,
  packed_swiglu,  ///< The gate and what it multiplies are the halves of one layer.
  swiglu,
  normed_swiglu,
};

struct Size {
  int width = 0;
  int depth = 0;
  int heads = 0;
  int hidden = 4 * width;
  Mlp mlp = Mlp::plain;
};

constexpr Size kTiny{192, 12, 3};
constexpr Size kSmall{384, 12, 6};
constexpr Size kMedium{512, 12, 8};
constexpr Size kBase{768, 12, 12};
constexpr Size kLarge{1024, 24, 16};
constexpr Size kHuge{1280, 32, 16};
constexpr Size kGiant{1408, 40, 16, 6144};
constexpr Size kGigantic{1664, 48, 16, 8192};

/// Which tokens have a learnt position.
enum class Positions { all, patches, none };

/// The layers that make the query, the key and the value.
enum class Qkv {
  biased,
  unbiased,
  unbiased_key,
  separate,  ///< Three layers, of which the key's has no bias.
};

enum class LastNorm {
  by_pooling,  ///< After a mean or a maximum, and before any other pooling.
  before_pooling,
  none,
};

struct Variant {
  bool class_token = true;
  bool distilled = false;  ///< With a second token and head, which learnt from a teacher.
  int registers = 0;
  Positions positions = Positions::all;
  bool pre_norm = false;  ///< A norm before the blocks, in place of the patches' bias.

  LayerNorm norm{.eps = 1e-6};
  Activation activation = gelu;
  double layer_scale = 0;  ///< The first scale of each branch, or 0 for none.

  /// timm builds a model that has these as its Eva, whose first values and names differ a little.
  std::optional<Rotary> rotary{};
  Qkv qkv = Qkv::biased;          ///< Only with `rotary`.
  bool normed_attention = false;  ///< Likewise.

  LastNorm last_norm = LastNorm::by_pooling;
  std::vector<std::string> poolings{"token", "avg", "max", "avgmax"};  ///< The first is the default.
  std::optional<Size> pool{};  ///< Of the pooling "map", if not the blocks'.
};

struct Config {
  Size size{};
  int patch = 16;
  Variant variant{};
};

Architecture build(const Config& config);

}  // namespace sculler::transformer
