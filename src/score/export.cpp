#include <nlohmann/json.hpp>

#include "base/log.h"
#include "onnx/onnx.h"
#include "sculler/graph/ops.h"
#include "sculler/io/files.h"
#include "sculler/score/score.h"
#include "vision/model_classes.h"

namespace sculler {

int64_t export_onnx(const StoredModel& stored, const std::string& location, bool normalize) {
  using Json = nlohmann::ordered_json;
  const auto text_of = [](const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  };
  const ModelCard& card = stored.card;
  const Preprocessing& input = card.input;
  Json preprocessing{{"input_size", {input.channels, input.height, input.width}},
                     {"interpolation", input.interpolation},
                     {"crop_pct", input.crop_pct},
                     {"crop_mode", input.crop_mode},
                     {"mean", input.mean},
                     {"std", input.std},
                     {"normalizes", normalize},
                     {"exif", input.exif},
                     {"background", input.background},
                     {"white_level", input.white_level}};
  if (!card.picked_channels.empty()) preprocessing["channels"] = card.picked_channels;
  const Task& task = stored.recipe.task;
  Dict<std::string> metadata{{"architecture", card.architecture},
                             {"labels", text_of(card.classes)},
                             {"activation", task.activation.empty() ? "none" : task.activation},
                             {"preprocessing", text_of(preprocessing)}};
  if (!card.descriptions.empty())
    metadata.set("descriptions", text_of(labels_of_outputs(card, "description")));
  const bool has_head = card.options.num_classes > 0;
  if (!has_head) logging::info("These weights have no classifier, so the file gives their embedding.");
  const Model& bare = stored.recipe.model;
  const Model whole([&](Scope s, Tensor x) { return task.activate(bare(s, x)); }, bare.info());
  const std::string file =
      onnx::export_model(task.activation.empty() ? whole : bare, stored.recipe.weights, normalize,
                         !has_head                 ? "embedding"
                         : task.activation.empty() ? "values"
                                                   : "logits",
                         metadata);
  store_text(location, file);
  return std::ssize(file);
}

}  // namespace sculler
