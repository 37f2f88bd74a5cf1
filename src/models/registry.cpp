#include "sculler/models/registry.h"

#include "base/errors.h"
#include "base/text.h"
#include "models/families.h"

namespace sculler {

namespace {

Dict<Architecture>& registry() {
  static Dict<Architecture> all = [] {
    Dict<Architecture> merged;
#define SCULLER_MERGE_FAMILY(name) merged.merge(name::family());
    SCULLER_FAMILIES(SCULLER_MERGE_FAMILY)
    return merged;
  }();
  return all;
}

void check_options(Name name, const Architecture& architecture, const ModelOptions& options) {
  if (options.num_classes < 1) refuse("`num_classes` is {}; it must be at least 1", options.num_classes);
  const std::vector<std::string>& poolings = architecture.poolings;
  if (!options.global_pool.empty() && std::ranges::count(poolings, options.global_pool) == 0) {
    refuse("`global_pool` is {}; {} takes {}", options.global_pool, name,
           abridged(poolings, poolings.size()));
  }
  for (const auto& [setting, value] : options.settings) {
    if (std::ranges::count(architecture.settings, setting) > 0) continue;
    refuse("{} has no setting {} here; {}", name, setting,
           architecture.settings.empty() ? "leave it out" : "it has " + abridged(architecture.settings, 9));
  }
  if (options.head != "timm" && options.head != "fastai" && options.head != "fastai-avg") {
    refuse("`head` is {}; it takes timm, fastai or fastai-avg", options.head);
  }
}

Model with_own_head(const Architecture& architecture, const ModelOptions& options) {
  const auto with_classes = [&](int64_t classes) -> Layer {
    ModelOptions changed = options;
    changed.num_classes = classes;
    return [forward = architecture.forward, changed](Scope s, Tensor x) { return forward(s, x, changed); };
  };
  ModelInfo info = architecture.info;
  if (!info.features) info.features = with_classes(0);
  return {with_classes(options.num_classes), info};
}

}  // namespace

const Dict<Architecture>& architectures() { return registry(); }

void register_model(Name name, std::function<Model(const ModelOptions&)> create) {
  if (registry().contains(name)) refuse("there is a model {} already; choose another name", name);
  if (architecture_of(name) != name)
    refuse("a dot would begin the tag of {}; choose a name without one", name);
  ModelInfo info = create({}).info();
  if (!info.features) {
    info.features = [name = std::string(name)](Scope /*s*/, Tensor /*x*/) -> Tensor {
      refuse("{} does not say what its features are; set ModelInfo::features", name);
    };
  }
  const auto forward = [create](Scope s, Tensor x, const ModelOptions& options) {
    return create(options)(s, x);
  };
  registry().set(name, {.forward = forward, .info = info});
}

void refuse_unknown_model(Name name) {
  std::vector<std::string> known = architectures().names();
  for (const auto& [other, listing] : importable_architectures()) {
    if (!architectures().contains(other)) known.push_back(other);
  }
  const std::string hint = did_you_mean(architecture_of(name), known);
  refuse("there is no model {}{}", architecture_of(name),
         hint.empty() ? "; `sculler models` lists them" : hint);
}

const Architecture& find_architecture(Name name) {
  const std::string architecture = architecture_of(name);
  if (architectures().contains(architecture)) return architectures()[architecture];
  if (importable_architectures().contains(architecture))
    refuse("{} is not built in; vision_recipe and import_model import it", architecture);
  refuse_unknown_model(name);
}

Architecture architecture_for(Name name, const ModelOptions& options) {
  return options.graph ? imported_architecture(name, options) : find_architecture(name);
}

std::string architecture_of(Name name) { return std::string(name.substr(0, name.find('.'))); }

Model create_model(Name name, const ModelOptions& options) {
  Architecture architecture = architecture_for(name, options);
  architecture.info.architecture = architecture_of(name);
  architecture.info.options = options;
  check_options(architecture.info.architecture, architecture, options);
  return options.head == "timm" ? with_own_head(architecture, options)
                                : with_fastai_head(architecture, options);
}

std::string pretrained_repository(Name name) {
  const Architecture& architecture = find_architecture(name);
  const size_t dot = name.find('.');
  if (dot == Name::npos && architecture.default_tag.empty())
    refuse(
        "{} has no pretrained weights; train it from scratch, or name a run's model_best as local-dir:PATH",
        architecture_of(name));
  return fmt::format("timm/{}.{}",
                     architecture.published_as.empty() ? name.substr(0, dot) : architecture.published_as,
                     dot == Name::npos ? architecture.default_tag : name.substr(dot + 1));
}

Architecture with_defaults(Architecture architecture, const Defaults& defaults) {
  architecture.default_tag = defaults.tag;
  Preprocessing& input = architecture.info.input;
  input.height = input.width = defaults.size;
  input.crop_pct = defaults.crop_pct;
  input.interpolation = defaults.interpolation;
  input.crop_mode = defaults.crop_mode;
  if (defaults.pixels == Pixels::inception) input.mean = input.std = {0.5, 0.5, 0.5};
  if (defaults.pixels == Pixels::clip) {
    input.mean = {0.48145466, 0.4578275, 0.40821073};
    input.std = {0.26862954, 0.26130258, 0.27577711};
  }
  return architecture;
}

}  // namespace sculler
