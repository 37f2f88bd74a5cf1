#include "vision/model_source.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "base/log.h"
#include "checkpoint/formats.h"
#include "checkpoint/positions.h"
#include "checkpoint/transformers_weights.h"
#include "checkpoint/weights.h"
#include "checkpoint/wrapped_weights.h"
#include "imported/model_graph.h"
#include "models/families.h"
#include "nn/groups.h"
#include "sculler/tasks/tasks.h"
#include "vision/foreign_settings.h"
#include "vision/importer.h"
#include "vision/model_classes.h"
#include "vision/published.h"

namespace sculler {
namespace {

std::string location_of(const std::string& model) { return model.substr(model.find(':') + 1); }

bool is_built_in(Name model) { return architectures().contains(architecture_of(model)); }

// timm's own files have no graph.
ModelCard with_any_graph(ModelCard card) {
  if (card.options.graph || is_built_in(card.architecture)) return card;
  card.options.graph =
      import_from_timm(card.architecture, import_options_for(card.input, card.options), ImportedWeights::none)
          .card->options.graph;
  return card;
}

Checkpoint fetch_usable(const std::string& repository) {
  return fetch_checkpoint(repository, with_any_graph);
}

std::optional<Checkpoint> read_located(const std::string& model) {
  if (model.starts_with("local-dir:")) return read_checkpoint(location_of(model));
  if (is_on_the_hub(model)) return fetch_usable(location_of(model));
  if (model.empty() || is_built_in(model)) return std::nullopt;
  if (is_model_folder(model)) return read_checkpoint(model);
  if (model.find(".py:") != Name::npos)
    refuse("{} is a function; record it with `sculler import {} FOLDER`, and name that folder", model, model);
  return std::nullopt;
}

ModelCard published_card(const std::string& model) {
  return fetch_card(is_on_the_hub(model) ? location_of(model) : pretrained_repository(model));
}

// Gives a card the preprocessing of the published weights that `model` names. Returns why, if that is
// unknown.
std::string use_published_input(const std::string& model, bool has_weights, ModelCard& card) {
  const bool is_default = model == card.architecture + "." + find_architecture(card.architecture).default_tag;
  // Only the size for testing is not built in.
  if (model == card.architecture || (is_default && !has_weights)) return "";
  try {
    const ModelCard published = published_card(model);
    card.input = published.input;
    card.test_input = published.test_input;
    return "";
  } catch (const Error& error) {
    return is_default ? "" : error.what();
  }
}

void expect_input_given(const std::string& model, const std::string& why_unknown,
                        const std::vector<std::string>& known) {
  std::vector<std::string> flags;
  for (const auto& [setting, flag] : {std::pair{"img_size", "`img_size`"},
                                      {"crop_pct", "`crop_pct`"},
                                      {"interpolation", "`interpolation`"},
                                      {"mean", "`mean`"},
                                      {"std", "`std`"}}) {
    if (std::ranges::count(known, setting) == 0) flags.emplace_back(flag);
  }
  if (flags.empty()) return;
  refuse("the preprocessing of {} is in its config.json on the hub, and {}; pass {}", model, why_unknown,
         fmt::join(flags, ", "));
}

// A file of another trainer's says which model it is less exactly than a flag does, but may know the tag.
std::string name_for(const std::string& model, const std::string& recorded) {
  const bool knows_more = architecture_of(recorded) == model || is_on_the_hub(recorded);
  return model.empty() || (knows_more && architecture_of(model) == model) ? recorded : model;
}

// For weights that have no card of their own, or for none. `base` is the card of a --model that has one.
ModelCard card_by_name(const std::string& model, const std::optional<ModelCard>& base,
                       std::optional<Checkpoint>& stored, const std::vector<std::string>& given) {
  if (stored) read_settings_beside(*stored, model);
  const std::string name = name_for(model, stored ? recorded_model(*stored) : "");
  if (name.empty())
    refuse("{} does not say which model it is; pass `model`", stored ? stored->source : "the command");
  const std::string architecture = model.empty() && is_on_the_hub(name)
                                       ? published_card(name).architecture
                                       : architecture_of(model.empty() ? name : model);
  if (model.empty() && !is_built_in(architecture) && !importable_architectures().contains(architecture))
    refuse("{} calls its model {}, which is not built in; pass `model`", stored->source, name);
  ModelCard card;
  std::string why_unknown;
  if (base) {
    card = with_any_graph(*base);
  } else if (is_built_in(architecture)) {
    card.architecture = architecture;
    card.input = find_architecture(architecture).info.input;
    why_unknown = use_published_input(name, stored.has_value(), card);
  } else {
    card = is_on_the_hub(name) ? with_any_graph(published_card(name))
                               : *import_from_timm(name, {}, ImportedWeights::none).card;
  }

  std::vector<std::string> known = given;
  if (stored) {
    const auto& graph = card.options.graph;
    const ModelInfo info = architecture_for(architecture, card.options).info;
    stored = with_own_names(without_ties(*std::move(stored), card.options),
                            graph ? graph->weights : outline_of(create_model(architecture)).variables, info);
    const int64_t classes = stored_classes(stored->weights(), info);
    if (classes != card.options.num_classes && (!base || classes > 0)) {
      card.options.num_classes = classes;
      card.classes.clear();
    }
    for (const std::string& setting : use_settings(*stored, given, card)) known.push_back(setting);
  }
  if (!why_unknown.empty()) expect_input_given(name, why_unknown, known);
  return card;
}

Arrays among(const Dict<Variable>& variables, const Arrays& weights) {
  Arrays kept;
  for (const auto& [name, weight] : weights) {
    if (variables.contains(name)) kept.set(name, weight);
  }
  return kept;
}

}  // namespace

bool is_on_the_hub(Name model) { return model.starts_with("hf-hub:") || model.starts_with("hf_hub:"); }

ModelSource find_model(const std::string& model, std::optional<Checkpoint> checkpoint, bool pretrained,
                       const std::vector<std::string>& given) {
  const std::optional<Checkpoint> located = read_located(model);
  const std::optional<ModelCard> base = located ? located->card : std::nullopt;
  const std::string named = base ? base->architecture : located ? "" : model;

  ModelSource source{.stored = std::move(checkpoint)};
  if (!source.stored && pretrained) {
    source.is_published = !located && !is_built_in(model);
    source.stored = located               ? *located
                    : source.is_published ? import_from_timm(model, {}, ImportedWeights::published)
                                          : as_weights_of(model, fetch_usable(pretrained_repository(model)));
  }
  if (base && base->has_first_weights) source.first_weights = located->weights();
  const bool has_graph =
      (base && base->options.graph) ||
      (!source.is_published && source.stored && source.stored->card && source.stored->card->options.graph);
  if (source.stored && source.stored->card) {
    source.card = with_any_graph(*source.stored->card);
    if (!has_graph) source.stored = without_ties(*std::move(source.stored), source.card.options);
    if (!named.empty() && source.card.architecture != architecture_of(named)) {
      refuse("{} holds a {}, and `model` is {}; leave out `model`, or name other weights",
             source.stored->source, source.card.architecture, model);
    }
    // A bare file, or a run's, may have ImageNet's count only because that is the default.
    if (!source.stored->history) assume_imagenet(source.card);
  } else {
    source.card = card_by_name(named, base, source.stored, given);
  }

  const Architecture architecture = architecture_for(source.card.architecture, source.card.options);
  if (!source.card.options.graph) {
    source.card.fixed_input_size = architecture.info.fixed_input_size;
  } else if (!has_graph) {
    source.timm_name = source.is_published ? model : source.card.architecture;
  }
  if (source.card.task.empty()) source.card.task = choose_task(architecture.info);
  source.default_drop_path = architecture.default_drop_path;
  return source;
}

ModelSource for_training(ModelSource source) {
  if (source.stored && source.stored->history) return source;  // A run goes on as it began.
  if (source.card.input.crop_mode == "center_floor") source.card.input.crop_mode = "center";
  Dict<double>& settings = source.card.options.settings;
  if (settings.contains("norm_eps") && !source.card.options.graph) {
    logging::info("Training uses timm's layer-norm eps in place of {}, so that timm can open the result.",
                  settings["norm_eps"]);
    settings = settings.without("norm_eps");
  }
  return source;
}

void record_for(ModelCard& card, ModelSource& source) {
  const std::shared_ptr<const ModelGraph> before = card.options.graph;
  if (!before || before->is_recorded_for(card.input, card.options)) return;
  if (!before->is_from_timm) {
    refuse(
        "{} was imported for `input_size` {}, and its pooling and settings are fixed; leave out the options "
        "that change those, or import it again with them",
        card.architecture, fmt::join(before->input, " "));
  }
  const std::string& name = source.timm_name.empty() ? card.architecture : source.timm_name;
  const ImportOptions options = import_options_for(card.input, card.options);
  card.options.graph = import_from_timm(name, options, ImportedWeights::none).card->options.graph;
  const auto shape_of = [](const Dict<Variable>::Entry& entry) {
    return std::pair(entry.first, entry.second.shape);
  };
  if (std::ranges::equal(before->weights, card.options.graph->weights, {}, shape_of, shape_of)) return;
  source.first_weights = {};
  if (!source.is_published) return;
  source.stored->state = import_from_timm(name, options, ImportedWeights::published).state;
  source.card.input = card.input;
}

Arrays new_weights(const Model& model, const ModelSource& source, uint64_t seed) {
  const ModelInfo& info = model.info();
  const Dict<Variable> variables = outline_of(model).variables;
  if (!info.options.graph) return initialize(variables, seed);
  Arrays first = source.first_weights;
  if (first.empty()) {
    if (!info.options.graph->is_from_timm)
      refuse("the weights of this {} have been trained, and it has no others; add `pretrained`",
             info.architecture);
    ImportOptions options = import_options_for(info.input, info.options);
    options.num_classes = info.options.num_classes;
    options.seed = seed;
    first = import_from_timm(info.architecture, options, ImportedWeights::first).weights();
  }
  return adapt_weights(variables, among(variables, first), info, /*new_head=*/false, seed);
}

Arrays weights_for(const Model& model, const ModelSource& source, const Arrays& stored, Fitted how,
                   uint64_t seed) {
  const ModelInfo& info = model.info();
  const Dict<Variable> variables = outline_of(model).variables;
  try {
    if (how == Fitted::exactly) return match_weights(variables, stored);
    const Arrays sized = has_transformers_positions(*source.stored)
                             ? with_transformers_positions(stored, *source.stored, info.input)
                             : with_positions_for(variables, stored, source.card.input, info.input);
    if (how == Fitted::to_the_size) return match_weights(variables, sized);
    if (info.options.head == source.card.options.head)
      return adapt_weights(variables, sized, info, how == Fitted::with_a_new_head, seed);
    return adapt_weights(variables, among(variables, sized), info, /*new_head=*/true, seed);
  } catch (const Error& error) {
    refuse("the weights in {} do not fit this {}: {}. Check `model`, `num_classes` and `in_chans`",
           source.stored->source, source.card.architecture, error.what());
  }
}

Recipe stored_recipe(const ModelSource& source, const ModelCard& card, const Arrays& stored, Fitted how) {
  ModelOptions options = card.options;
  options.num_classes = std::max<int64_t>(options.num_classes, 1);
  const Model whole = create_model(card.architecture, options).with_input(card.input);
  Recipe recipe{.model = whole, .classes = card.classes, .seen = source.stored->seen};
  if (card.options.num_classes > 0) {
    recipe.task = task_of(card);
    recipe.weights = weights_for(whole, source, stored, how);
    return recipe;
  }

  const Model body(whole.info().features, whole.info());
  const Dict<Variable> variables = outline_of(body).variables;
  Arrays weights;
  for (const auto& [name, weight] : stored) {
    if (variables.contains(name) || !classifier_with(name, whole.info())) weights.set(name, weight);
  }
  recipe.model = body;
  recipe.weights = weights_for(body, source, weights, how);
  return recipe;
}

}  // namespace sculler
