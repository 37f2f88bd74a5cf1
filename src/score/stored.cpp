#include <fnmatch.h>

#include <cmath>
#include <filesystem>

#include "base/errors.h"
#include "base/log.h"
#include "checkpoint/weights.h"
#include "data/data.h"
#include "data/names.h"
#include "io/storage.h"
#include "models/families.h"
#include "run/files.h"
#include "score/scoring.h"
#include "sculler/io/files.h"
#include "vision/model_classes.h"
#include "vision/model_source.h"

namespace sculler {
namespace {

// A transformer has a position for each patch, and a few for other tokens.
void fit_size_to_positions(const Arrays& weights, Preprocessing& input) {
  constexpr Name kPatches = "patch_embed.proj.weight";
  if (!weights.contains("pos_embed") || !weights.contains(kPatches)) return;
  const Dims& positions = weights["pos_embed"].dims();
  if (positions.size() != 3 || weights[kPatches].size() == 0 || weights[kPatches].dims().size() != 4) return;
  const int64_t patch = weights[kPatches].dims().back();
  const int64_t others = positions[1] - (input.height / patch) * (input.width / patch);
  if (others >= 0 && others <= 2) return;
  input.height = input.width = static_cast<int>(patch * static_cast<int64_t>(std::sqrt(positions[1])));
}

// The shapes in a bare file say what no card does.
void fit_to_weights(const Arrays& weights, ModelCard& card) {
  if (card.options.graph) return;
  ModelOptions options = card.options;
  options.num_classes = 1;
  const Model model = create_model(card.architecture, options);
  const ModelInfo& info = model.info();
  card.options.num_classes = info.classifier.empty() ? 1 : stored_classes(weights, info);
  fit_size_to_positions(weights, card.input);
  const std::string stem = info.first_conv + ".weight";
  if (!weights.contains(stem) || weights[stem].dims().size() != 4) return;
  const int64_t channels = weights[stem].dims()[1];
  if (channels == 1 || channels == 3) card.input.channels = static_cast<int>(channels);
}

Words checkpoints_in(const std::string& folder) {
  std::error_code ignored;
  const bool may_be_folder =
      std::filesystem::is_directory(folder, ignored) || (is_bucket(folder) && !Storage().has_file(folder));
  Words names = may_be_folder && !is_model_folder(folder) ? Storage().names_in(folder) : Words();
  std::ranges::sort(names, {}, natural_key);
  Words found;
  for (const std::string& name : names) {
    const bool is_weights = std::ranges::any_of(Words{".safetensors", ".pth", ".pth.tar", ".pt", ".ckpt"},
                                                [&](const std::string& end) { return name.ends_with(end); });
    // A run's recovery files repeat the others, or are of no whole epoch.
    if (is_weights && !is_recovery_file(name) && !is_clutter(name))
      found.push_back(std::filesystem::path(folder) / name);
  }
  return found;
}

Words models_matching(const std::string& model) {
  Words found;
  if (architectures().contains(architecture_of(model))) return found;
  if (std::error_code ignored; std::filesystem::is_regular_file(model, ignored)) {
    const std::string names = read_text(model);
    for (const std::string_view name : pieces_of(names, " \t\r\n")) found.emplace_back(name);
    return found;
  }
  for (const auto& [name, architecture] : architectures()) {
    const bool matches = model == "all" ? architecture.default_tag.find("in1k") != std::string::npos
                                        : fnmatch(model.c_str(), name.c_str(), 0) == 0;
    if (matches && !architecture.default_tag.empty())
      found.push_back(fmt::format("{}.{}", name, architecture.default_tag));
  }
  return found;
}

}  // namespace

void StoredModel::expect_classifier(bool needs_answers) const {
  if (card.options.num_classes == 0)
    refuse(
        "these weights of {} have no classifier, so they give no classes; train one on them, or predict with "
        "`output_type` embedding",
        name);
  if (needs_answers && card.classes.empty() && recipe.task.classes == Task::Classes::none)
    refuse(
        "these weights do not say which characters or columns they give; pass `class_map`, for text with the "
        "blank first");
}

std::vector<StoredOptions> models_named_by(const StoredOptions& options) {
  const bool is_published = options.checkpoint.empty();
  std::vector<StoredOptions> all;
  for (const std::string& name :
       is_published ? models_matching(options.model) : checkpoints_in(options.checkpoint))
    (is_published ? all.emplace_back(options).model : all.emplace_back(options).checkpoint) = name;
  return all;
}

StoredModel load_model(const StoredOptions& options, const Cluster& hosts) {
  const bool is_published = options.checkpoint.empty();
  if (is_published && options.model.empty()) refuse("there is no model; pass `checkpoint` or `model`");
  ModelSource source = find_model(
      options.model,
      is_published ? std::nullopt : std::optional(read_from_any_host(options.checkpoint, hosts.impl())),
      /*pretrained=*/true, options.input.given());
  const Checkpoint& stored = *source.stored;
  if (options.use_ema == false && stored.has_average())
    logging::info("These are the trained weights. The checkpoint has a moving average too, for `use_ema`.");
  if (options.use_ema == true && !stored.has_average())
    logging::info("There is no moving average beside these weights, so they are scored as they are.");
  const auto chosen_weights = [&] {
    return !options.use_ema   ? stored.scored_weights()
           : *options.use_ema ? stored.average()
                              : stored.weights();
  };

  ModelCard card = source.card;
  card.options = options.shape.apply(card).options;
  if (options.at_test_size) card.input = card.test_input.value_or(card.input);
  if (!stored.card) fit_to_weights(chosen_weights(), card);
  card.input = options.input.apply(options.shape.apply(card).input);
  card.has_white_level = card.has_white_level || options.input.white_level;
  if (options.shape.num_classes.value_or(0) < 0)
    refuse("`num_classes` is {}; it takes the classifier's size, or 0 for none", *options.shape.num_classes);
  card.options.num_classes = options.shape.num_classes.value_or(card.options.num_classes);
  if (card.options.num_classes == 0) card.classes.clear();
  const Words own = card.classes;
  const bool is_imagenets = has_imagenets_classes(card);
  if (!options.class_map.empty() && card.options.num_classes > 0)
    card.classes = classes_named(card, read_class_map(options.class_map), options.class_map);

  record_for(card, source);
  const std::string task =
      choose_task(architecture_for(card.architecture, card.options).info, source.card, options.task);
  if (!task.empty()) card.task = task;
  const bool knows_task =
      !task.empty() || (card.options.num_classes == 1 ? !card.classes.empty() : stored.card.has_value());
  Recipe recipe = stored_recipe(source, card, chosen_weights(), Fitted::to_the_size);
  recipe.compute = card.compute;
  return {is_published && options.model.find_first_of(":/") == std::string::npos ? options.model
                                                                                 : card.architecture,
          card,
          recipe,
          is_imagenets ? card.classes : own,
          knows_task,
          stored.source};
}

}  // namespace sculler
