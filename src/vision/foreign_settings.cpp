#include "vision/foreign_settings.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <filesystem>

#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "io/storage.h"
#include "io/unicode.h"

namespace sculler {
namespace {

// Null where timm writes None, '' or {} for what is unset.
YAML::Node setting_in(const Dict<std::string>& settings, Name key) {
  const YAML::Node value = settings.contains(key) ? YAML::Load(settings[key]) : YAML::Node();
  return (value.IsScalar() ? value.Scalar().empty() : value.size() == 0) ? YAML::Node() : value;
}

template <class T>
std::vector<T> one_or_several(const YAML::Node& value) {
  return value.IsSequence() ? value.as<std::vector<T>>() : std::vector{value.as<T>()};
}

// One side, both, or the channels and both.
void set_size(const YAML::Node& value, Preprocessing& input) {
  const std::vector<int> size = one_or_several<int>(value);
  if (size.empty() || size.size() > 3) throw YAML::BadConversion(value.Mark());
  if (size.size() == 3) input.channels = size[0];
  input.height = size[size.size() == 3 ? 1 : 0];
  input.width = size.back();
}

std::vector<double> for_unit_pixels(const YAML::Node& value) {
  std::vector<double> numbers = one_or_several<double>(value);
  // Some libraries count them in levels from 0 to 255.
  if (std::ranges::max(numbers) > 2) {
    for (double& number : numbers) number /= 255;
  }
  return numbers;
}

void use_for_input(Name key, const YAML::Node& value, Preprocessing& input) {
  if (key == "img_size" || key == "input_size") set_size(value, input);
  if (key == "in_chans") input.channels = value.as<int>();
  if (key == "crop_pct") input.crop_pct = value.as<double>();
  if (key == "crop_mode") input.crop_mode = value.as<std::string>();
  if (key == "interpolation") input.interpolation = value.as<std::string>();
  if (key == "mean") input.mean = for_unit_pixels(value);
  if (key == "std") input.std = for_unit_pixels(value);
}

void use_setting(const std::string& key, const YAML::Node& value, ModelCard& card) {
  use_for_input(key, value, card.input);
  // A size for testing goes with the size that the published weights were trained at.
  if (key == "img_size" || key == "input_size") card.test_input.reset();
  if (card.test_input) use_for_input(key, value, *card.test_input);
  if (key == "gp" || key == "global_pool")
    card.options.global_pool = value.Scalar() == "fast" ? "avg" : value.as<std::string>();
  if (key == "bn_eps" &&
      (card.options.graph || std::ranges::count(find_architecture(card.architecture).settings, key) > 0))
    card.options.settings.set(key, value.as<double>());
}

void use_keywords(const YAML::Node& keywords, ModelCard& card) {
  for (const auto& entry : keywords) {
    const auto key = entry.first.as<std::string>();
    if (key == "img_size" || key == "in_chans" || key == "global_pool") {
      use_setting(key, entry.second, card);
    } else if (key.find("drop") == std::string::npos && !key.starts_with("dynamic_img") &&
               key != "num_classes" && !entry.second.IsNull()) {
      card.options.settings.set(key, entry.second.as<double>());
    }
  }
}

}  // namespace

void read_settings_beside(Checkpoint& checkpoint, const std::string& model) {
  const std::string path = std::filesystem::path(checkpoint.source).replace_filename("args.yaml");
  if (!checkpoint.settings.empty() || (is_remote(path) && !is_bucket(path))) return;
  const std::optional<Array> file = Storage().fetch(path);
  if (!file) return;
  Checkpoint beside;
  try {
    const YAML::Node all = YAML::Load(at_place(path, [&] { return std::string(utf8_text(file->bytes())); }));
    for (const auto& entry : all.IsMap() ? all : YAML::Node()) {
      YAML::Node value = entry.second;
      value.SetStyle(YAML::EmitterStyle::Flow);
      beside.settings.set(entry.first.Scalar(), YAML::Dump(value));
    }
  } catch (const YAML::Exception& error) {
    refuse("{}, beside the weights, is not YAML ({}); repair or remove it", path, error.msg);
  }
  const std::string own = architecture_of(recorded_model(beside));
  const std::string named = architecture_of(model.empty() ? checkpoint.model_name : model);
  if (own.empty() || (!named.empty() && own != named && own.find(':') == std::string::npos)) return;
  logging::info("{} is taken for the settings of {}.", path, checkpoint.source);
  checkpoint.settings = beside.settings;
}

std::string recorded_model(const Checkpoint& checkpoint) {
  const YAML::Node recorded = setting_in(checkpoint.settings, "model");
  Name name = recorded.IsScalar() ? recorded.Scalar() : checkpoint.model_name;
  for (const Name hub : {"hf-hub:timm/", "hf_hub:timm/", "timm/"}) {
    if (name.starts_with(hub)) name.remove_prefix(hub.size());
  }
  return std::string(name);
}

std::vector<std::string> use_settings(const Checkpoint& checkpoint, const std::vector<std::string>& given,
                                      ModelCard& card) {
  std::vector<std::string> used;
  std::vector<std::string> shown;
  for (const std::string key : {"model_kwargs", "gp", "bn_eps", "img_size", "in_chans", "input_size",
                                "crop_pct", "crop_mode", "interpolation", "mean", "std"}) {
    const std::string name = key == "input_size" ? "img_size" : key;
    const bool is_replaced = std::ranges::count(given, name) > 0;
    try {
      const YAML::Node value = setting_in(checkpoint.settings, key);
      // One of these by itself is of something else, such as noise.
      const bool is_half = (key == "mean" || key == "std") &&
                           !(checkpoint.settings.contains("mean") && checkpoint.settings.contains("std"));
      if (value.IsNull() || is_half) continue;
      key == "model_kwargs" ? use_keywords(value, card) : use_setting(key, value, card);
    } catch (const YAML::Exception&) {
      if (is_replaced) continue;
      refuse("{} records {} as {}, which sculler cannot follow; {}", checkpoint.source, key,
             checkpoint.settings[key],
             key == "model_kwargs" ? "to build the model without them, save its state_dict alone"
                                   : "give that flag");
    }
    used.push_back(name);
    if (!is_replaced) shown.push_back(fmt::format("{} {}", key, checkpoint.settings[key]));
  }
  if (!shown.empty()) logging::info("Using what {} records: {}.", checkpoint.source, fmt::join(shown, ", "));
  if (used.empty() && !checkpoint.settings.empty()) {
    logging::info("{} records settings ({}), but none of the model's input, so that is as usual for {}.",
                  checkpoint.source, abridged(checkpoint.settings.names()), card.architecture);
  }

  const YAML::Node names = setting_in(checkpoint.settings, "class_names");
  if (names.IsSequence() && static_cast<int64_t>(names.size()) == card.options.num_classes) {
    card.classes.clear();
    for (const auto& name : names) card.classes.push_back(nfc(name.Scalar()));
  }
  return used;
}

}  // namespace sculler
