#include "sculler/score/audit.h"

#include <map>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "data/data.h"
#include "run/unseen.h"
#include "runtime/queries.h"
#include "score/audit/labels.h"
#include "score/audit/likeness.h"
#include "score/scoring.h"
#include "train/features.h"

namespace sculler {
namespace {

/// Several splits, end to end.
struct Pooled {
  Dataset samples{};
  std::vector<std::string> splits{};  ///< Each sample's.
};

Pooled pooled(const Dict<Dataset>& splits, const std::string& only, const Scoring& scoring) {
  std::vector<Dataset> parts;
  Pooled all;
  for (const auto& [name, split] : splits) {
    if (split.size == 0 || (!only.empty() && name != only)) continue;
    parts.push_back(limited(split, scoring));
    all.splits.insert(all.splits.end(), parts.back().size, name);
  }
  if (!parts.empty()) all.samples = joined_samples(std::move(parts));
  return all;
}

// The split that is asked for, by its name in the data; or "" for all.
std::string split_to_audit(const Data& data, const Scoring& scoring) {
  if (!scoring.split) return "";
  choose_pictures(data, *scoring.split, "`split`");
  Words names = data.splits.names();
  std::ranges::copy(data.unlabelled.names(), std::back_inserter(names));
  return find_split(names, *scoring.split);
}

// Each picture's features as one row.
Array stacked_features(const std::vector<Array>& parts) {
  int64_t rows = 0;
  for (const Array& part : parts) rows += part.dims()[0];
  Array all(DType::f32, {rows, parts.at(0).rows(0, 1).size()});
  auto next = all.bytes().begin();
  for (const Array& part : parts) next = std::ranges::copy(part.bytes(), next).out;
  return all;
}

// Those that span splits flatter a score, so they come first.
std::vector<std::vector<Audit::Picture>> sets_of_copies(const std::vector<Audit::Picture>& pictures,
                                                        const std::vector<int64_t>& originals) {
  std::map<int64_t, std::vector<Audit::Picture>> by_original;
  for (const Audit::Picture& picture : pictures) {
    const int64_t original = originals[picture.index];
    if (original != picture.index)
      by_original.try_emplace(original, 1, pictures[original]).first->second.push_back(picture);
  }
  std::vector<std::vector<Audit::Picture>> sets;
  sets.reserve(by_original.size());
  for (auto& [original, copies] : by_original) sets.push_back(std::move(copies));
  std::ranges::stable_partition(sets, [](const auto& set) { return set.front().split != set.back().split; });
  return sets;
}

// Shards of different splits may use the same names.
void tell_files_apart(std::vector<Audit::Picture>& pictures) {
  std::set<std::string> names;
  for (const Audit::Picture& picture : pictures) names.insert(picture.file);
  if (names.size() == pictures.size()) return;
  for (Audit::Picture& picture : pictures) picture.file = picture.split + "/" + picture.file;
}

}  // namespace

Audit audit_data(const Devices& devices, const StoredModel& model, const Scoring& scoring,
                 const std::string& task) {
  Recipe recipe = model.recipe;
  // A model that reads lines of text has no features for any other task.
  const bool reads_lines = task.empty() && recipe.task.framing == Task::Framing::line;
  recipe.task = create_task(reads_lines ? model.card.task : task);
  DataSource source = scoring.data;
  source.pick_channels_as(model.card);
  source.options.need_labels = false;
  if (scoring.split) source.options.split_names = {*scoring.split};
  if (recipe.task.reading) recipe.task.reading(source.options);
  const Data data = source.open();
  const std::string only = split_to_audit(data, scoring);
  Pooled labelled = pooled(data.splits, only, scoring);
  const Pooled unlabelled = pooled(data.unlabelled, only, scoring);
  const int64_t total = labelled.samples.size + unlabelled.samples.size;
  if (total == 0) refuse("there are no pictures to audit; `sculler inspect` shows what the data has");
  if (labelled.samples.size > 0) {
    recipe.task = task_for(labelled.samples, data.classes, recipe.task);
    labelled.samples = recipe.task.with_fields(labelled.samples);
  }
  if (const int64_t most = most_pictures_kept(recipe.model, recipe.task.outputs.count); total > most)
    refuse("the features of {} pictures cannot be kept, only of {}; pass `split` or `num_samples`", total,
           most);
  const Sieve sieve{recipe.seen, hosts_of(devices), scoring.data.loading.threads(devices)};
  if (sieve.unseen(labelled.samples).size < labelled.samples.size)
    logging::warn("the model was trained on some of these pictures, and may have learnt their wrong labels");

  logging::info("Reading the features of {} pictures with {}.", total, model.name);
  std::vector<Audit::Picture> pictures;
  std::vector<Dataset> readable;
  std::vector<Arrays> rows;
  std::vector<Array> features;
  LoaderOptions reading;
  for (const Pooled* part : {&std::as_const(labelled), &unlabelled}) {
    if (part->samples.size == 0) continue;
    Loader loader = scoring_loader(scoring, part->samples, model.card,
                                   batch_for(scoring, model.card, std::nullopt, devices), devices);
    if (rows.empty()) reading = loader.options();
    rows.push_back(features_of(devices, recipe, loader));
    features.push_back(rows.back()["features"]);
    readable.push_back(samples_of(rows.back(), part->samples));
    for (const int64_t index : rows.back()["index"].values<int64_t>()) {
      pictures.push_back({std::ssize(pictures), part->samples.name(index), part->splits[index],
                          label_text(part->samples, index, data.classes)});
    }
  }
  tell_files_apart(pictures);

  Audit audit{.pictures = joined_pictures(readable),
              .input = reading.input,
              .skipped = count_skipped(data, only, total - std::ssize(pictures))};
  const std::vector<int64_t> originals = near_originals_of(devices, audit.pictures, reading);
  audit.duplicates = sets_of_copies(pictures, originals);
  for (const auto& [index, score] : find_outliers(devices, stacked_features(features), originals))
    audit.outliers.emplace_back(pictures[index]).score = score;
  if (labelled.samples.size > 0) {
    // The labelled pictures come first, and so do their originals.
    const Verdicts verdicts = judge_labels(devices, recipe.task, readable[0], rows[0],
                                           {originals.begin(), originals.begin() + readable[0].size});
    audit.judged = verdicts.judged;
    for (const Doubt& doubt : verdicts.doubts) {
      Audit::Picture& picture = audit.wrong_labels.emplace_back(pictures[doubt.index]);
      std::tie(picture.suggested, picture.score) = std::tie(doubt.suggested, doubt.score);
    }
  }
  for (std::vector<Audit::Picture>* list : {&audit.wrong_labels, &audit.outliers})
    std::ranges::stable_sort(*list, std::greater(), &Audit::Picture::score);
  return audit;
}

}  // namespace sculler
