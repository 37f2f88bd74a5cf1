#include "sculler/checkpoint/model_card.h"

#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "checkpoint/formats.h"

namespace sculler {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kCardVersion = 2;

// timm writes null for what is unset.
template <class T>
void read_if_set(const Json& object, const char* key, T& value) {
  if (object.contains(key) && !object[key].is_null()) value = object[key].get<T>();
}

void read_size(const Json& config, const char* key, Preprocessing& input) {
  std::array size{input.channels, input.height, input.width};
  read_if_set(config, key, size);
  std::tie(input.channels, input.height, input.width) = std::tuple_cat(size);
}

// The size is in "input_size" too, and rates of dropping are for the flags to say.
void read_model_args(const Json& arguments, ModelOptions& options) {
  for (const auto& item : arguments.items()) {
    const std::string& key = item.key();
    if (key == "img_size" || key == "dynamic_img_size" || key == "in_chans" || key == "drop_rate" ||
        key == "drop_path_rate" || key == "patch_drop_rate")
      continue;
    if (key == "global_pool") {
      options.global_pool = item.value() == "fast" ? "avg" : item.value();
    } else if (item.value().is_number()) {
      options.settings.set(key, item.value());
    } else {
      refuse("its model_args have {}, which sculler cannot build", key);
    }
  }
}

Json model_args_of(const ModelOptions& options) {
  Json arguments = Json::object();
  if (!options.global_pool.empty()) arguments["global_pool"] = options.global_pool;
  for (const auto& [name, value] : options.settings.without("patch_drop_rate"))
    arguments[name] =
        std::abs(value) < 1e9 && value == std::round(value) ? Json(static_cast<int>(value)) : Json(value);
  return arguments;
}

void read_timm_part(const Json& config, ModelCard& card) {
  // Early files on the hub have everything at the top level.
  const Json& pretrained = config.contains("pretrained_cfg") ? config["pretrained_cfg"] : config;
  card.architecture = config.at("architecture");

  read_if_set(pretrained, "num_classes", card.options.num_classes);
  read_if_set(config, "num_classes", card.options.num_classes);
  const Json names = config.value("label_names", Json());
  for (size_t place = 0; place < names.size(); ++place)
    card.classes.push_back(names.is_array() ? names[place] : names.at(std::to_string(place)));
  if (config.contains("label_descriptions") && config["label_descriptions"].is_object()) {
    for (const auto& item : config["label_descriptions"].items())
      card.descriptions.set(item.key(), item.value());
  }
  if (config.contains("model_args")) read_model_args(config["model_args"], card.options);

  read_size(pretrained, "input_size", card.input);
  read_if_set(pretrained, "fixed_input_size", card.fixed_input_size);
  read_if_set(pretrained, "crop_pct", card.input.crop_pct);
  read_if_set(pretrained, "crop_mode", card.input.crop_mode);
  read_if_set(pretrained, "interpolation", card.input.interpolation);
  read_if_set(pretrained, "mean", card.input.mean);
  read_if_set(pretrained, "std", card.input.std);

  Preprocessing test = card.input;
  read_size(pretrained, "test_input_size", test);
  read_if_set(pretrained, "test_crop_pct", test.crop_pct);
  if (test != card.input) card.test_input = test;
}

void read_own_part(const Json& own, ModelCard& card) {
  expect_known_version(own.at("version"), kCardVersion);
  card.options.head = own.value("head", "timm");
  if (own.value("multi_label", false)) card.task = "multi_label";  // Version 1 has no "task".
  read_if_set(own, "task", card.task);
  const Json state = own.value("task_state", Json::object());
  for (const auto& item : state.items())
    card.task_state.set(item.key(), item.value().get<std::vector<double>>());
  card.classes = own.at("classes");
  card.input.exif = own.at("exif");
  card.input.background = own.at("background").get<std::vector<int>>();
  const std::string compute = own.at("compute");
  card.compute = compute == "bf16" ? DType::bf16 : compute == "f16" ? DType::f16 : DType::f32;
  read_if_set(own, "first_weights", card.has_first_weights);
  card.has_white_level = own.contains("white_level");
  read_if_set(own, "white_level", card.input.white_level);
  read_if_set(own, "channels", card.picked_channels);
  if (own.contains("validation_batch")) card.validation_batch = own["validation_batch"];
  if (own.contains("label_split")) {
    const Json& split = own["label_split"];
    card.label_split = LabelSplit{split.at("labels"), split.at("split_column"), split.at("val_fold"),
                                  split.at("group_column")};
  }
  if (own.contains("hold_out")) {
    const Json& rule = own["hold_out"];
    card.hold_out = HoldOutRule{rule.at("fingerprint"), rule.at("fraction"), rule.at("seed"),
                                own["version"] == 1 || rule.value("by_names", false)};
  }
}

}  // namespace

std::string to_config_json(const ModelCard& card) {
  const Preprocessing& input = card.input;
  Json config{{"architecture", card.architecture}, {"num_classes", card.options.num_classes}};
  if (std::ssize(card.classes) == card.options.num_classes) config["label_names"] = card.classes;
  for (const auto& [name, words] : card.descriptions) config["label_descriptions"][name] = words;
  if (const Json arguments = model_args_of(card.options); !arguments.empty())
    config["model_args"] = arguments;
  // timm builds these at the size in their names, whatever "input_size" says.
  if (card.architecture.starts_with("eva02_") || (card.options.graph && card.fixed_input_size))
    config["model_args"]["img_size"] = {input.height, input.width};
  // timm refuses a key here that it does not know, and ignores one at the top level.
  config["pretrained_cfg"] = {{"input_size", {input.channels, input.height, input.width}},
                              {"fixed_input_size", card.fixed_input_size},
                              {"interpolation", input.interpolation},
                              {"crop_pct", input.crop_pct},
                              {"crop_mode", input.crop_mode},
                              {"mean", input.mean},
                              {"std", input.std},
                              {"num_classes", card.options.num_classes}};

  Json& own = config["sculler"] = {{"version", kCardVersion},
                                   {"classes", card.classes},
                                   {"exif", input.exif},
                                   {"background", input.background},
                                   {"compute", to_string(card.compute)},
                                   {"head", card.options.head},
                                   {"task", card.task}};
  for (const auto& [name, numbers] : card.task_state) own["task_state"][name] = numbers;
  if (card.options.graph) own["imported"] = true;
  if (card.has_first_weights) own["first_weights"] = true;
  if (card.has_white_level) own["white_level"] = input.white_level;
  if (!card.picked_channels.empty()) own["channels"] = card.picked_channels;
  if (card.validation_batch) own["validation_batch"] = *card.validation_batch;
  if (const auto& rule = card.hold_out) {
    own["hold_out"] = {{"fingerprint", rule->fingerprint},
                       {"fraction", rule->fraction},
                       {"seed", rule->seed},
                       {"by_names", rule->by_names}};
  }
  if (const auto& split = card.label_split) {
    own["label_split"] = {{"labels", split->labels},
                          {"split_column", split->split_column},
                          {"val_fold", split->val_fold},
                          {"group_column", split->group_column}};
  }
  return config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

ModelCard parse_config_json(const std::string& text, const GraphReader& read_graph) try {
  const Json config = Json::parse(text);
  ModelCard card;
  read_timm_part(config, card);
  if (config.contains("sculler")) read_own_part(config["sculler"], card);
  if (config.value("/sculler/imported"_json_pointer, false)) card.options.graph = read_graph();
  return card;
} catch (const Json::exception& error) {
  refuse("it is not the config.json of a timm model ({})", error.what());
}

}  // namespace sculler
