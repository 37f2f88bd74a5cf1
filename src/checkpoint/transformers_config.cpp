// A key that a file leaves out has the default that transformers gives it.

#include "checkpoint/transformers_config.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "io/unicode.h"

namespace sculler {
namespace {

using Config = nlohmann::json;

Config filled(Config config, const char* defaults) {
  const Config all = Config::parse(defaults);
  for (const auto& item : all.items()) {
    if (config[item.key()].is_null()) config[item.key()] = item.value();
  }
  return config;
}

[[noreturn]] void refuse_setting(const Config& config, const std::string& key, Name wanted) {
  refuse("{} is {}, and sculler can follow only {}; choose another model", key,
         config.value(key, Config()).dump(), wanted);
}

void expect_one_of(const Config& config, const std::string& key, const std::vector<Config>& known) {
  if (std::ranges::count(known, config.value(key, Config())) > 0) return;
  std::string shown;
  for (const Config& value : known) shown += (shown.empty() ? "" : " or ") + value.dump();
  refuse_setting(config, key, shown);
}

// Each of these must be left out, or have this value.
void expect_usual(const Config& config, const char* usual) {
  const Config all = Config::parse(usual);
  for (const auto& item : all.items()) {
    if (!config.value(item.key(), Config()).is_null()) expect_one_of(config, item.key(), {item.value()});
  }
}

// The architecture whose row has the config's values of `keys`.
std::string architecture_with(const Config& config, const std::vector<std::string>& keys, const char* rows) {
  Config values;
  std::string shown;
  for (const std::string& key : keys) {
    values.push_back(config.at(key));
    shown += fmt::format("{}{} {}", shown.empty() ? "" : ", ", key, values.back().dump());
  }
  const Config all = Config::parse(rows);
  for (const auto& row : all.items()) {
    if (row.value() == values) return row.key();
  }
  refuse("no built-in {} has {}; choose one of its usual sizes", config.at("model_type").get<std::string>(),
         shown);
}

ModelOptions encoder_options(const Config& config) {
  expect_usual(config, R"({"hidden_act": "gelu", "qkv_bias": true, "pruned_heads": {}})");
  if (!config.at("image_size").is_number()) refuse_setting(config, "image_size", "one number");
  const double eps = config.at("layer_norm_eps");
  if (eps <= 0) refuse_setting(config, "layer_norm_eps", "a positive number");
  return eps == 1e-6 ? ModelOptions() : ModelOptions{.settings = {{"norm_eps", eps}}};
}

ModelCard vit_for(const Config& given) {
  const Config config = filled(given, R"({
      "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072,
      "patch_size": 16, "image_size": 224, "layer_norm_eps": 1e-12})");
  expect_one_of(config, "architectures", {Config{"ViTModel"}, Config{"ViTForImageClassification"}});
  const char* rows = R"({
      "vit_tiny_patch16_224":  [192, 12, 3, 768, 16],
      "vit_small_patch8_224":  [384, 12, 6, 1536, 8],
      "vit_small_patch16_224": [384, 12, 6, 1536, 16],
      "vit_small_patch32_224": [384, 12, 6, 1536, 32],
      "vit_base_patch8_224":   [768, 12, 12, 3072, 8],
      "vit_base_patch16_224":  [768, 12, 12, 3072, 16],
      "vit_base_patch32_224":  [768, 12, 12, 3072, 32],
      "vit_large_patch14_224": [1024, 24, 16, 4096, 14],
      "vit_large_patch16_224": [1024, 24, 16, 4096, 16],
      "vit_large_patch32_224": [1024, 24, 16, 4096, 32],
      "vit_huge_patch14_224":  [1280, 32, 16, 5120, 14]})";
  const std::string architecture = architecture_with(
      config, {"hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "patch_size"},
      rows);
  return {architecture, encoder_options(config)};
}

ModelCard dinov2_for(const Config& given) {
  const Config config = filled(given, R"({
      "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "mlp_ratio": 4,
      "use_swiglu_ffn": false, "patch_size": 14, "image_size": 224, "layer_norm_eps": 1e-6})");
  // Dinov2ForImageClassification reads the patches' mean beside the class token, as no head of timm's does.
  expect_one_of(config, "architectures", {Config{"Dinov2Model"}});
  const char* rows = R"({
      "vit_small_patch14_dinov2": [384, 12, 6, 4, false, 14],
      "vit_base_patch14_dinov2":  [768, 12, 12, 4, false, 14],
      "vit_large_patch14_dinov2": [1024, 24, 16, 4, false, 14],
      "vit_giant_patch14_dinov2": [1536, 40, 24, 4, true, 14]})";
  const std::string architecture =
      architecture_with(config,
                        {"hidden_size", "num_hidden_layers", "num_attention_heads", "mlp_ratio",
                         "use_swiglu_ffn", "patch_size"},
                        rows);
  return {architecture, encoder_options(config)};
}

ModelCard resnet_for(const Config& given) {
  const Config config = filled(
      given,
      R"({"layer_type": "bottleneck", "depths": [3, 4, 6, 3], "hidden_sizes": [256, 512, 1024, 2048]})");
  expect_one_of(config, "architectures", {Config{"ResNetModel"}, Config{"ResNetForImageClassification"}});
  expect_usual(config, R"({"hidden_act": "relu", "embedding_size": 64, "downsample_in_first_stage": false})");
  if (config["layer_type"] == "bottleneck") expect_usual(config, R"({"downsample_in_bottleneck": false})");
  const char* rows = R"({
      "resnet18":  ["basic", [2, 2, 2, 2], [64, 128, 256, 512]],
      "resnet34":  ["basic", [3, 4, 6, 3], [64, 128, 256, 512]],
      "resnet26":  ["bottleneck", [2, 2, 2, 2], [256, 512, 1024, 2048]],
      "resnet50":  ["bottleneck", [3, 4, 6, 3], [256, 512, 1024, 2048]],
      "resnet101": ["bottleneck", [3, 4, 23, 3], [256, 512, 1024, 2048]],
      "resnet152": ["bottleneck", [3, 8, 36, 3], [256, 512, 1024, 2048]],
      "resnet200": ["bottleneck", [3, 24, 36, 3], [256, 512, 1024, 2048]]})";
  return {architecture_with(config, {"layer_type", "depths", "hidden_sizes"}, rows)};
}

void read_labels(const Config& given, ModelCard& card) {
  const Config config = filled(given, R"({
      "id2label": {"0": "LABEL_0", "1": "LABEL_1"}, "problem_type": "single_label_classification"})");
  expect_one_of(config, "problem_type", {"single_label_classification", "multi_label_classification"});
  const Config& labels = config["id2label"];
  if (config["problem_type"] == "multi_label_classification") {
    card.task = "multi_label";
  } else if (labels.size() < 2) {
    refuse_setting(config, "id2label", "two labels or more, since transformers takes one for regression");
  }
  card.options.num_classes = std::ssize(labels);
  bool are_placeholders = true;
  for (size_t place = 0; place < labels.size(); ++place) {
    card.classes.push_back(nfc(labels.at(std::to_string(place)).get<std::string>()));
    are_placeholders = are_placeholders && card.classes.back() == fmt::format("LABEL_{}", place);
  }
  if (are_placeholders) card.classes.clear();
}

ModelCard card_in(const Config& config) {
  expect_one_of(config, "model_type", {"vit", "dinov2", "resnet"});
  expect_usual(config, R"({"num_channels": 3, "quantization_config": null, "auto_map": null})");
  const Config& type = config["model_type"];
  ModelCard card = (type == "vit" ? vit_for : type == "dinov2" ? dinov2_for : resnet_for)(config);
  card.options.num_classes = 0;
  if (config["architectures"][0].get<std::string>().ends_with("Classification")) read_labels(config, card);
  return card;
}

int side_in(const Config& config, const std::string& key, const Config& side) {
  if (!side.is_number_integer() || side < 1 || side > 4096) refuse_setting(config, key, "sides of 1 to 4096");
  return side;
}

// "height" and "width", or one number for both.
std::pair<int, int> sides_in(const Config& config, const std::string& key) {
  const Config& size = config.at(key);
  if (size.is_number()) return {side_in(config, key, size), side_in(config, key, size)};
  if (!size.contains("height") || !size.contains("width"))
    refuse_setting(config, key, "a height and a width");
  return {side_in(config, key, size["height"]), side_in(config, key, size["width"])};
}

int short_side_in(const Config& config) {
  const Config& size = config.at("size");
  if (size.is_number()) return side_in(config, "size", size);
  if (!size.contains("shortest_edge") || !size.value("longest_edge", Config()).is_null())
    refuse_setting(config, "size", "a shortest_edge alone");
  return side_in(config, "size", size["shortest_edge"]);
}

Preprocessing squashed(int height, int width) {
  return {.height = height, .width = width, .crop_pct = 1, .crop_mode = "squash"};
}

Preprocessing cropped(int side, int short_side) {
  double share = static_cast<double>(side) / short_side;
  // The short side is found again by a division that is rounded down.
  if (side / share < short_side) share = std::nextafter(share, 0);
  return {.height = side, .width = side, .crop_pct = share, .crop_mode = "center_floor"};
}

Preprocessing vit_framing(const Config& config) {
  expect_usual(config, R"({"do_center_crop": false})");
  const auto [height, width] = sides_in(config, "size");
  return squashed(height, width);
}

Preprocessing bit_framing(const Config& config) {
  expect_usual(config, R"({"do_center_crop": true})");
  const auto [height, width] = sides_in(config, "crop_size");
  const int short_side = short_side_in(config);
  if (height != width || height > short_side) refuse_setting(config, "crop_size", "a square within size");
  return cropped(height, short_side);
}

Preprocessing convnext_framing(const Config& config) {
  expect_usual(config, R"({"do_center_crop": false})");
  const int side = short_side_in(config);
  if (side >= 384) return squashed(side, side);
  const double share = config.at("crop_pct");
  if (share < 0.01 || share > 1) refuse_setting(config, "crop_pct", "0.01 to 1");
  return cropped(side, static_cast<int>(side / share));
}

struct Processor {
  Name name;
  Name model_type;  ///< Of the models that have it where the file names none.
  Preprocessing (*framing)(const Config&);
  const char* defaults;
};

constexpr std::array<Processor, 3> kProcessors{{
    {"ViT", "vit", vit_framing, R"({"size": 224, "resample": 2, "image_mean": 0.5, "image_std": 0.5})"},
    {"Bit", "dinov2", bit_framing, R"({"size": 224, "crop_size": 224, "resample": 3,
        "image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]})"},
    {"ConvNext", "resnet", convnext_framing,
     R"({"size": 384, "crop_pct": 0.875, "resample": 3, "image_mean": 0.5, "image_std": 0.5})"},
}};

const Processor& processor_of(const Config& config, const std::string& model_type) {
  const char* key =
      config.contains("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  const std::string type = config.value(key, "");
  for (const Processor& processor : kProcessors) {
    const std::string name(processor.name);
    if (type.starts_with(name + "ImageProcessor") || type == name + "FeatureExtractor" ||
        (type.empty() && processor.model_type == model_type))
      return processor;
  }
  refuse_setting(config, key, "ViTImageProcessor, BitImageProcessor or ConvNextImageProcessor");
}

std::vector<double> for_each_colour(const Config& config, const std::string& key) {
  const Config& value = config.at(key);
  if (value.is_number()) return {value, value, value};
  if (value.size() != 3) refuse_setting(config, key, "one number or three");
  return value.get<std::vector<double>>();
}

Preprocessing input_in(const Config& given, const std::string& model_type) {
  const Processor& processor = processor_of(given, model_type);
  const Config config = filled(given, processor.defaults);
  expect_usual(config, R"({
      "do_resize": true, "do_pad": false, "do_rescale": true, "rescale_factor": 0.00392156862745098})");
  expect_one_of(config, "resample", {2, 3});  // Pillow's numbers.
  Preprocessing input = processor.framing(config);
  input.interpolation = config["resample"] == 2 ? "bilinear" : "bicubic";
  const bool normalises = config.value("do_normalize", Config()) != false;
  input.mean = normalises ? for_each_colour(config, "image_mean") : std::vector(3, 0.0);
  input.std = normalises ? for_each_colour(config, "image_std") : std::vector(3, 1.0);
  return input;
}

template <class Read>
auto read_config(const std::string& file, const std::string& text, Read read) {
  return at_place(file, [&] {
    try {
      return read(Config::parse(text));
    } catch (const Config::exception& error) {
      refuse("it is not as transformers writes it ({}); save the model again", error.what());
    }
  });
}

}  // namespace

bool is_transformers_config(const std::string& text) {
  const Config config = Config::parse(text, nullptr, /*allow_exceptions=*/false);
  // transformers' wrapper of a timm model has both.
  return config.contains("model_type") && !config.contains("architecture");
}

ModelCard read_transformers_card(const std::function<std::string(const std::string& file)>& read) {
  std::string model_type;
  ModelCard card = read_config("config.json", read("config.json"), [&](const Config& config) {
    model_type = config.at("model_type");
    return card_in(config);
  });
  const std::string file = "preprocessor_config.json";
  card.input =
      read_config(file, read(file), [&](const Config& config) { return input_in(config, model_type); });
  return card;
}

}  // namespace sculler
