#include <filesystem>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "data/classes.h"
#include "data/names.h"
#include "io/storage.h"
#include "run/files.h"
#include "run/unseen.h"
#include "runtime/queries.h"
#include "score/scoring.h"
#include "sculler/graph/ops.h"
#include "vision/model_classes.h"

namespace sculler {
namespace {

// Of the split that is asked for; or, where there is none to validate on, of the one that a share was held
// out of.
Dataset split_to_score(const Data& data, const std::string& split, const std::optional<HoldOutRule>& rule) {
  if (!rule || split != "validation" || !find_split(data, split).empty())
    return choose_split(data, split, "`split`");
  for (const auto& [name, dataset] : data.splits) {
    if (fingerprint(dataset) == rule->fingerprint) return dataset;
  }
  return choose_split(data, "train", "`split`");
}

// A model with no record of what it has seen may still lie in its run's folder, beside the names of what it
// has not.
Dataset listed_as_held_out(const Dataset& dataset, const std::string& model) {
  const std::filesystem::path path = model;
  const std::string list = (path.has_filename() ? path : path.parent_path()).parent_path() / kHeldOutFile;
  const Array text = Storage().has_file(list) ? Storage().open(list).read_all() : Array();
  const std::vector<std::string_view> lines = pieces_of(text_of(text.bytes()), "\n");
  const std::set names(lines.begin(), lines.end());
  Dataset listed =
      split_by(dataset, [&](const std::string& name) { return names.contains(name); }).validation;
  if (2 * listed.size > std::ssize(names)) return listed;
  logging::info("This model does not record which pictures it has seen, so all of these are taken for new.");
  return dataset;
}

struct Scored {
  Dataset samples;
  int64_t seen;  ///< How many of the split's pictures the model was trained on.
};

Scored samples_to_score(const Data& data, const StoredModel& stored, const Scoring& scoring,
                        bool include_seen, const Devices& devices) {
  const std::string split = scoring.split.value_or("validation");
  const std::optional<HoldOutRule>& rule = stored.card.hold_out;
  const Dataset whole = split_to_score(data, split, rule);
  const Sieve sieve{stored.recipe.seen, hosts_of(devices), scoring.data.loading.threads(devices)};
  if (include_seen || kind_of_split(split) == SplitKind::train) {
    const Dataset samples = limited(whole, scoring);
    const int64_t seen = samples.size - sieve.unseen(samples).size;
    if (seen > 0) logging::info("The model was trained on {} of these pictures.", seen);
    return {samples, seen};
  }
  const bool may_be_its_data = rule && (!data.has_splits() || find_split(data, split).empty());
  const Dataset unseen =
      sieve.unseen(rule && rule->fingerprint == fingerprint(whole) ? held_out_by(*rule, whole).validation
                   : may_be_its_data && stored.recipe.seen.empty() ? listed_as_held_out(whole, stored.source)
                                                                   : whole);
  if (unseen.size == 0) {
    refuse(
        "the model was trained on all {} of these pictures, so their score would say nothing of new ones; "
        "give it "
        "others, or pass `include_seen`",
        whole.size);
  }
  if (unseen.size < whole.size) {
    logging::info("The model was trained on {} of these {} pictures, so the other {} are scored.",
                  whole.size - unseen.size, whole.size, unseen.size);
  }
  return {limited(unseen, scoring), whole.size - unseen.size};
}

// The data, with labels that are places among the model's outputs.
Data data_for(const StoredModel& stored, const Scoring& scoring) {
  const ModelCard& card = stored.card;
  DataSource source = scoring.data;
  source.split_as(card.label_split);
  source.pick_channels_as(card);
  source.options.split_names = {scoring.split.value_or("validation")};
  source.options.classes = stored.data_classes;
  if (stored.knows_task && stored.recipe.task.reading) stored.recipe.task.reading(source.options);
  if (!has_imagenets_classes(card) || !source.options.class_map.empty()) return source.open();

  // One class is enough to score, and the data may spell ImageNet's in its own way.
  DataSource own = source;
  own.options.classes.clear();
  own.options.need_labels = false;
  const Data data = own.open();
  return data.splits.empty()
             ? source.open()
             : fit_classes(data, {}, {.classes = classes_named(card, data.classes, "the data")});
}

// Weights that name no classes have the data's, in their order. One output tells the second from the first.
void take_datas_classes(const Data& data, StoredModel& stored) {
  int64_t& outputs = stored.card.options.num_classes;
  if (outputs == 1 && data.classes.size() == 2 && !data.splits.begin()->second.label_set) {
    logging::info("The model's one output is taken for the odds of '{}' against '{}'.", data.classes[1],
                  data.classes[0]);
    const Model one = stored.recipe.model;
    stored.recipe.model = Model([one](Scope s, Tensor x) { return pad(one(s, x), 1, 1, 0); }, one.info());
    outputs = 2;
    stored.recipe.task = create_task("", {data.classes});
  }
  if (std::ssize(data.classes) != outputs) {
    refuse(
        "the data has {} classes and the model {}; pass `class_map` with the model's classes, one on each "
        "line",
        data.classes.size(), outputs);
  }
}

}  // namespace

Validation validate_model(const Devices& devices, StoredModel stored, const Scoring& scoring,
                          const ValidateOptions& options) {
  stored.expect_classifier();
  const ModelCard& card = stored.card;
  const Task& task = stored.recipe.task;
  if (options.counts_classes && task.classes == Task::Classes::none)
    refuse("scores by class need classes, and this model is for {}", task.name);
  const Data data = data_for(stored, scoring);
  if (card.classes.empty()) take_datas_classes(data, stored);
  const Scored scored = samples_to_score(data, stored, scoring, options.include_seen, devices);
  const Dataset samples = task.with_fields(scored.samples);

  Learner learner(devices, stored.recipe);
  Loader loader = scoring_loader(scoring, samples, card,
                                 batch_for(scoring, card, card.validation_batch, devices), devices);
  const StepFn& step = learner.recipe().eval_step;
  const auto [scores, outputs] =
      options.counts_classes || !task.overall.empty()
          ? learner.evaluate(loader, step)
          : Evaluation{learner.evaluate_batches(loader, step, [](const Arrays&) {})};
  if (scores["samples"] == 0) refuse("none of the pictures can be read; `sculler inspect` lists the reasons");
  if (scores.contains("loss") && !std::isfinite(scores["loss"]))
    fail("the model's outputs are not finite, so its weights are damaged; use an earlier checkpoint");
  const int64_t unread = samples.size - static_cast<int64_t>(scores["samples"]);
  return {scores,
          scored.seen,
          count_skipped(data, find_split(data, scoring.split.value_or("validation")), unread),
          learner.parameter_count(),
          data.classes,
          options.counts_classes ? count_classes(outputs, samples, card.options.num_classes)
                                 : std::vector<ClassCounts>()};
}

}  // namespace sculler
