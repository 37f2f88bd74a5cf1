#include "imported/model_graph.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/text.h"
#include "imported/operators.h"
#include "io/safetensors.h"

namespace sculler {
namespace imported {
namespace {

using Json = nlohmann::json;

constexpr int kGraphVersion = 1;
constexpr size_t kMostNodes = 200'000;
constexpr int kDeepestJson = 8;

const Json::array_t& list_in(const Json& object, const char* key) {
  return object.at(key).get_ref<const Json::array_t&>();
}

const Json::object_t& map_in(const Json& object, const char* key) {
  return object.at(key).get_ref<const Json::object_t&>();
}

size_t number_below(const Json& number, size_t limit, Name what) {
  if (!number.is_number_unsigned() || number.get<size_t>() >= limit)
    refuse("{} is {}; it must be a whole number below {}", what, number.dump(), limit);
  return number;
}

Dims dims_in(const Json& object, const char* key) {
  Dims dims;
  for (const Json& length : list_in(object, key)) dims.push_back(number_below(length, kLongestAxis, key));
  expect_within_limits(dims);
  return dims;
}

Number parse_number(const Json& number) {
  return number.is_object() ? Number{number.at("per_picture"), true} : Number{number};
}

Node parse_node(const Json& json, size_t place) {
  Node node{.op = json.at("op"), .module = json.value("module", ""), .name = json.value("name", "")};
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    if (key == "op" || key == "module" || key == "name") continue;
    if (key == "in") {
      for (const Json& input : list_in(json, "in"))
        node.inputs.push_back(number_below(input, place, "an input"));
      continue;
    }
    std::vector<Number> numbers;
    for (const Json& number : value.is_array() ? value : Json::array({value}))
      numbers.push_back(parse_number(number));
    node.numbers.set(key, numbers);
  }
  expect_known_operator(node);
  return node;
}

Recording parse_recording(const Json& json) {
  Recording recording;
  const size_t count = list_in(json, "nodes").size();
  if (count > kMostNodes) refuse("it has {} nodes, and the limit is {}", count, kMostNodes);
  for (const Json& node : list_in(json, "nodes")) {
    const size_t place = recording.nodes.size();
    recording.nodes.push_back(
        at_place(fmt::format("node {}", place), [&] { return parse_node(node, place); }));
  }
  recording.logits = number_below(json.at("logits"), count, "logits");
  if (json.contains("features")) recording.features = number_below(json["features"], count, "features");
  for (const auto& [name, node] : map_in(json, "updates"))
    recording.updates.set(name, number_below(node, count, name));
  size_t done = 0;
  for (const Json& block : list_in(json, "blocks")) {
    const size_t end = number_below(block.at(1), count + 1, "a block's end");
    const size_t first = number_below(block.at(0), end, "a block's start");
    if (first < std::exchange(done, end)) refuse("its blocks overlap at node {}", first);
    recording.blocks.emplace_back(first, end);
  }
  return recording;
}

void parse_weights(const Json& json, ModelGraph& graph) {
  for (const Json& weight : list_in(json, "weights")) {
    const Shape shape{type_called(weight.at("type").get<std::string>()), dims_in(weight, "dims")};
    graph.weights.set(weight.at("name").get<std::string>(),
                      {.shape = shape, .trained = weight.at("trained") && is_float(shape.dtype)});
  }
  for (const auto& [name, first] : map_in(json, "tied")) graph.tied.set(name, first);

  ModelInfo& info = graph.info;
  info.other_classifiers = json.at("classifiers");
  for (const std::string& layer : info.other_classifiers) {
    for (const auto& [name, weight] : graph.weights.under(layer + ".")) {
      if (weight.shape.dims.empty() || weight.shape.dims[0] != graph.classes)
        refuse("{}.{} does not have a row for each class", layer, name);
    }
    if (!graph.weights.contains(layer + ".weight")) refuse("its classifier {} has no weight", layer);
  }
  if (!info.other_classifiers.empty()) {
    info.classifier = info.other_classifiers.front();
    info.other_classifiers.erase(info.other_classifiers.begin());
  }
  info.first_conv = json.at("first_conv");
  info.groups = json.at("groups");
  info.no_weight_decay = json.at("no_weight_decay");
}

}  // namespace
}  // namespace imported

bool ModelGraph::is_recorded_for(const Preprocessing& pictures, const ModelOptions& options) const {
  return input == Dims{pictures.channels, pictures.height, pictures.width} &&
         global_pool == options.global_pool && std::ranges::is_permutation(settings, options.settings);
}

bool ModelGraph::follows(Name option) const {
  return std::ranges::any_of(training.nodes, [&](const imported::Node& node) {
    return node.numbers.contains("rate") && node.name == option;
  });
}

std::shared_ptr<const ModelGraph> parse_model_graph(const Array& file) try {
  using namespace imported;
  const TensorFile parsed = parse_safetensors(file.bytes());
  if (!parsed.metadata.contains("sculler.graph")) refuse("it is not a graph that `sculler import` wrote");
  const Json json =
      Json::parse(parsed.metadata["sculler.graph"], [](int depth, auto /*event*/, Json& /*value*/) {
        if (depth > kDeepestJson) refuse("it is damaged: it nests too deeply");
        return true;
      });
  if (json.at("version") != kGraphVersion) {
    refuse("it has version {}, and this sculler reads version {}; upgrade sculler, or import the model again",
           json["version"].dump(), kGraphVersion);
  }
  ModelGraph graph{.file = file};
  graph.is_from_timm = json.at("timm");
  graph.input = dims_in(json, "input");
  graph.classes = static_cast<int64_t>(number_below(json.at("classes"), kLongestAxis, "classes"));
  graph.global_pool = json.at("global_pool");
  graph.default_drop_path = json.at("drop_path");
  graph.constants = parsed.tensors;
  graph.training = at_place("training", [&] { return parse_recording(json.at("training")); });
  graph.evaluation = at_place("evaluation", [&] { return parse_recording(json.at("evaluation")); });
  if (graph.input.size() != 3)
    refuse("its input is {}, and not channels, height and width", to_string(graph.input));
  for (const auto& [name, value] : map_in(json, "settings")) graph.settings.set(name, value);
  parse_weights(json, graph);
  return std::make_shared<ModelGraph>(std::move(graph));
} catch (const nlohmann::json::exception& error) {
  refuse("it is damaged ({}); import the model again", error.what());
}

}  // namespace sculler
