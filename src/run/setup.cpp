// From the material to the model's card, its first weights, loaders and the fit.

#include "sculler/run/setup.h"

#include <numeric>

#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "run/probing.h"
#include "sculler/report/console.h"
#include "sculler/tasks/tasks.h"
#include "step/inputs.h"
#include "train/features.h"
#include "train/head.h"
#include "train/loaders.h"
#include "vision/model_source.h"

namespace sculler {
namespace {

ModelCard card_for(const TrainOptions& options, const Material& material) {
  const ModelCard& stored = material.model.card;
  const ShapeOptions& shape = options.model.shape;
  const Outputs outputs = material.samples ? material.task.outputs : Outputs();
  ModelCard card{.architecture = stored.architecture,
                 .options = stored.options,
                 .classes = outputs.names,
                 .task = material.task.name,
                 .task_state = outputs.state,
                 .input = stored.input,
                 .fixed_input_size = stored.fixed_input_size,
                 .has_white_level = material.white_level.has_value(),
                 .picked_channels = material.picked_channels};
  card.options.drop_rate = options.model.drop;
  card.options.drop_path = options.model.drop_path.value_or(material.model.default_drop_path);
  card.input.white_level = material.white_level.value_or(card.input.white_level);
  if (options.model.patch_drop != 0) card.options.settings.set("patch_drop_rate", options.model.patch_drop);
  card = shape.apply(card);
  card.input = options.input.apply(card.input);
  if (material.samples) {
    card.hold_out = material.samples->hold_out;
    card.label_split = material.label_split;
  }
  const int64_t known = std::max(outputs.count, material.keeps_head ? stored.options.num_classes : 0);
  if (shape.num_classes && *shape.num_classes < outputs.count)
    refuse("`num_classes` is {}, and the data has {} classes; leave it out", *shape.num_classes,
           outputs.count);
  card.options.num_classes = shape.num_classes.value_or(known > 0 ? known : ModelOptions().num_classes);
  for (const std::string& name : card.classes) {
    if (stored.descriptions.contains(name)) card.descriptions.set(name, stored.descriptions[name]);
  }
  return card;
}

// Classes that the data has gained get new rows, after the `known` ones. The optimizer's state is left
// behind, since not every optimizer's has rows.
void grow_head(Checkpoint& stored, int64_t known, const ModelCard& card) {
  std::vector<int32_t> rows(card.options.num_classes, kNoLabel);
  std::iota(rows.begin(), rows.begin() + known, 0);
  const ModelInfo info = create_model(card.architecture, card.options).info();
  const Arrays before = std::exchange(stored.state, {});
  for (const Name part : {kModel, kEma})
    stored.state.merge(with_head_rows(before.under(part), info, rows), part);
  logging::info("The classifier keeps its {} classes, and gains {}.", known,
                abridged({card.classes.begin() + known, card.classes.end()}));
}

Arrays with_head_init(Arrays weights, const ModelInfo& model_info, std::optional<double> head_init_scale,
                      std::optional<double> head_init_bias) {
  if (!head_init_scale && !head_init_bias) return weights;
  const std::string bias = model_info.classifier + ".bias";
  if (!weights.contains(model_info.classifier + ".weight") || (head_init_bias && !weights.contains(bias))) {
    refuse(
        "this model's classifier has no weights for `head_init_scale` or `head_init_bias` to set; leave them "
        "out");
  }
  for (const auto& [name, weight] : weights.under(model_info.classifier + ".")) {
    const Array changed(DType::f32, weight.dims());
    std::ranges::transform(
        weight.values<float>(), changed.values<float>().begin(), [&, is_bias = name == "bias"](float value) {
          return is_bias && head_init_bias ? *head_init_bias : value * head_init_scale.value_or(1);
        });
    weights.set(model_info.classifier + "." + name, changed);
  }
  return weights;
}

// Adds what a checkpoint of timm's leaves to the flags: its optimizer's names, and its average's count.
Checkpoint completed_for_resuming(Checkpoint checkpoint, const Recipe& recipe,
                                  const OptimizerOptions& options, int64_t updates_per_epoch) {
  if (checkpoint.card) return checkpoint;
  const int updates = checkpoint.history->next_epoch * updates_per_epoch;
  if (checkpoint.has_average())
    checkpoint.state.merge({{std::string(kEmaUpdates), Array::scalar(updates)}}, kEma);
  if (!checkpoint.numbered_state) return checkpoint;

  const Dict<Variable> variables = outline_of(recipe.model).variables;
  Dict<Dims> parameters;
  for (const auto& [name, weight] : checkpoint.weights()) {
    if (variables.contains(name) && variables[name].trained) parameters.set(name, weight.dims());
  }
  const NumberedState& numbered = *checkpoint.numbered_state;
  const std::vector<std::string> names =
      timm_parameter_order(parameters, numbered.has_groups, options, recipe.model.info());
  Arrays state;
  for (size_t number = 0; number < numbered.slots.size(); ++number) {
    for (const auto& [slot, values] : numbered.slots[number]) {
      if (slot != "step")
        state.set(fmt::format("{}.{}", slot, number < names.size() ? names[number] : std::to_string(number)),
                  values);
    }
  }
  if (training_variables(recipe, variables).contains("optimizer.step"))
    state.set("step", Array::scalar(numbered.steps.value_or(updates)));
  checkpoint.state.merge(state, kOptimizer);
  return checkpoint;
}

}  // namespace

Setup::Setup(TrainOptions options, Material material, const BatchPlan& plan)
    : options_(options.probe ? without_updates(std::move(options)) : std::move(options)),
      material_(std::move(material)),
      plan_(plan),
      card_(card_for(options_, material_)) {
  record_for(card_, material_.model);
  const ModelCard& stored = material_.model.card;
  if (material_.keeps_head && !stored.classes.empty() &&
      std::ssize(card_.classes) > stored.options.num_classes)
    grow_head(*material_.model.stored, kept_rows_ = stored.options.num_classes, card_);
  material_.task = create_task(card_.task, {card_.classes, card_.options.num_classes, card_.task_state});
  if (options_.run.eval_metric.empty()) options_.run.eval_metric = material_.task.metric;
  if (!material_.samples) return;
  for (Dataset* split : {&material_.samples->train, &material_.samples->validation}) {
    if (split->size > 0) *split = material_.task.with_fields(*split);
  }
}

LoaderOptions Setup::loading(bool training) const {
  LoaderOptions options = loader_options(options_.data.loading, material_.hosts, card_.input);
  options.layout = plan_.layout;
  options.training = options.identifies = training;
  options.seed = options_.seed;
  options.max_bad_files = options_.data.options.max_bad_files;
  if (!training) return options;
  options.augmentation = options_.augmentation;
  options.repeats = options_.aug_repeats;
  options.views = options_.loss.views();
  options.epoch_samples = options_.splits.train_num_samples;
  options.sizes = sizes_of(options_);
  return options;
}

Loaders Setup::loaders(const Devices& devices) const {
  if (!material_.samples) refuse("there is no data; name its folder");
  return loaders_on(devices, material_.samples->train, material_.samples->validation,
                    loading(/*training=*/true),
                    options_.validation_batch_size.value_or(plan_.layout.device_batch));
}

Arrays Setup::sample_fields() const {
  if (!material_.samples) return material_.task.usual_fields;
  return material_.samples->train.fields ? material_.samples->train.fields(0) : Arrays();
}

Arrays Setup::first_weights(const Recipe& recipe) const {
  const ModelSource& source = material_.model;
  const StartOptions& start = options_.model;
  // timm's loader takes the average where there is one.
  if (material_.keeps_head)
    return weights_for(recipe.model, source,
                       material_.is_resumed ? source.stored->weights() : source.stored->scored_weights(),
                       Fitted::exactly);
  if (!recipe.weights.empty()) return recipe.weights;
  for (const auto& [option, freezes] : {std::pair{"`freeze_epochs`", options_.rate.freeze_epochs > 0},
                                        {"`freeze_bn`", start.freeze_bn},
                                        {"`lora`", start.lora > 0}}) {
    if (freezes && !source.stored)
      refuse("{} would freeze a body that has learnt nothing; add `pretrained`, or leave it out", option);
  }
  const Fitted how = start.pretrained_path.empty() ? Fitted::to_the_classes : Fitted::with_a_new_head;
  return with_head_init(
      source.stored ? weights_for(recipe.model, source, source.stored->scored_weights(), how, recipe.seed)
                    : new_weights(recipe.model, source, recipe.seed),
      recipe.model.info(), start.head_init_scale, start.head_init_bias);
}

Learner Setup::learner(const Devices& devices, Recipe recipe) const {
  recipe.weights = first_weights(recipe);
  if (material_.model.stored) recipe.seen = material_.model.stored->seen;
  const int64_t classes = card_.options.num_classes;
  const bool has_new_rows = !material_.is_resumed && (!material_.keeps_head || kept_rows_ > 0);
  if (options_.model.fit_head && material_.samples && has_new_rows &&
      can_fit_head(recipe.model, recipe.task, classes)) {
    // All that a probe would see, unless they would delay a short trial or crowd the devices.
    int64_t affordable = most_pictures_kept(recipe.model, classes) / 8;
    if (options_.run.max_steps)
      affordable = std::min(affordable, int64_t{*options_.run.max_steps} * plan_.layout.samples());
    const int64_t count =
        std::min(*material_.training_size, std::max(pictures_for_head(classes), affordable));
    const HeadFromData head = head_from_data(devices, recipe, *this, options_, count, kept_rows_);
    recipe.weights = head.weights;
    recipe.seen.note(head.digests);
  }
  return {devices, std::move(recipe)};
}

RunResult Setup::fit(Run& run, Learner& learner, Loaders& data) const {
  const std::optional<Checkpoint>& stored = material_.model.stored;
  if (material_.is_resumed)
    run.checkpoint() =
        completed_for_resuming(*stored, learner.recipe(), options_.optimizer, data.train.batches_per_epoch());
  if (options_.probe) return fit_probe(run, learner, data, *this, options_);
  // First weights that have learnt the task already compete with the epochs.
  const bool starts_trained = stored && !options_.as_in_timm && !material_.is_resumed &&
                              (options_.model.fit_head || !material_.needs_new_rows);
  return run.fit(learner, data, epochs(), options_.run,
                 {.callbacks = {console(options_.run.log_interval)},
                  .freeze_epochs = options_.rate.freeze_epochs,
                  .scores_start = starts_trained});
}

}  // namespace sculler
