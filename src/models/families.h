#pragma once

#include "sculler/models/registry.h"

namespace sculler {

struct Architecture {
  using Forward = std::function<Tensor(Scope, Tensor, const ModelOptions&)>;

  Forward forward;  ///< With no classes, it stops before the classifier.
  ModelInfo info;

  /// The tag of the weights that timm takes when a name has none. Empty if there are no weights.
  std::string default_tag{};

  /// The architecture under whose name the hub keeps its weights, if that is another.
  std::string published_as{};

  double default_drop_path = 0;  ///< What timm's train.py trains with when --drop-path is not given.

  /// Up to the pooling, for a model that keeps the picture's grid.
  Forward feature_map{};

  std::vector<std::string> poolings{"avg", "max", "avgmax", "catavgmax"};  ///< The first is the default.
  std::vector<std::string> settings{};  ///< The names that it takes in ModelOptions::settings.
};

/// Every architecture, family by family.
const Dict<Architecture>& architectures();

/// Ignores a tag. An unknown name throws, with the nearest ones.
const Architecture& find_architecture(Name name);

/// The imported one of `options`, or else the built-in one.
Architecture architecture_for(Name name, const ModelOptions& options);

Architecture imported_architecture(Name name, const ModelOptions& options);

struct Listing {
  int size = 0;
  std::string default_tag{};
};

/// The architectures of timm that are known to import. A later timm may have more.
const Dict<Listing>& importable_architectures();

/// With the nearest names that are built in or import.
[[noreturn]] void refuse_unknown_model(Name name);

/// The name without its tag: "resnet18" for "resnet18.a1_in1k".
std::string architecture_of(Name name);

/// The hub's repository of a model's weights, such as "timm/resnet18.a1_in1k".
std::string pretrained_repository(Name name);

// What follows is for writing a family.

/// The mean and deviation by which pixels are normalised. Inception's maps them to [-1, 1].
enum class Pixels { imagenet, inception, clip };

/// An architecture's default weights, and the preprocessing that timm takes from them even when it trains
/// from scratch.
struct Defaults {
  Name tag{};
  int size = 224;
  double crop_pct = 0.875;
  Pixels pixels = Pixels::imagenet;
  Name interpolation = "bicubic";
  Name crop_mode = "center";
};

/// A row of a family's table.
template <class Config>
struct Member {
  Name name;
  Config config;
  Defaults defaults{};
};

Architecture with_defaults(Architecture architecture, const Defaults& defaults);

template <class Config>
Dict<Architecture> family_of(Architecture (*build)(const Config&),
                             const std::vector<Member<Config>>& members) {
  Dict<Architecture> family;
  for (const Member<Config>& member : members) {
    family.set(member.name, with_defaults(build(member.config), member.defaults));
  }
  return family;
}

// The registry. Each family is a file here that defines NAME::family().
// clang-format off
#define SCULLER_FAMILIES(EACH) \
  EACH(resnet) \
  EACH(vit) \
  EACH(clip) \
  EACH(siglip) \
  EACH(dinov3) \
  EACH(eva) \
  EACH(pe) \
  EACH(convnext) \
  EACH(efficientnet) \
  EACH(mobilenet) \
  EACH(mobilenet_v4) \
  EACH(regnet) \
  EACH(mixer) \
  EACH(swin) \
  EACH(xcit) \
  EACH(mnist) \
  EACH(whitened_cnn) \
  EACH(crnn)

#define SCULLER_DECLARE_FAMILY(name) namespace name { Dict<Architecture> family(); }
SCULLER_FAMILIES(SCULLER_DECLARE_FAMILY)
// clang-format on

/// An architecture with fastai's head in place of its own.
Model with_fastai_head(const Architecture& architecture, const ModelOptions& options);

}  // namespace sculler
