#include <filesystem>
#include <limits>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "data/data.h"
#include "data/names.h"
#include "score/kept_outputs.h"
#include "score/scoring.h"
#include "sculler/graph/ops.h"
#include "train/learner.h"
#include "vision/model_classes.h"

namespace sculler {
namespace {

Data pictures_named(const Scoring& scoring, const Words& paths, const std::vector<StoredModel>& members) {
  DataSource source = scoring.data;
  for (const StoredModel& member : members) {
    if (source.options.picked_channels.empty() &&
        member.card.picked_channels != members[0].card.picked_channels)
      refuse(
          "the models were trained on different channels of the pictures; give one `checkpoint` at a time");
  }
  if (!members.empty()) source.pick_channels_as(members[0].card);
  source.options.split_names = {scoring.split.value_or("validation")};
  source.options.need_labels = false;
  source.options.class_map.clear();
  // A label file that is named may say which split a picture is in.
  source.options.ignores_labels = source.options.labels.empty();
  if (paths.size() > 1 && (scoring.split || !source.options.ignores_labels))
    refuse(
        "with several paths, every picture in them is labelled; leave out `split` and `labels`, or give one "
        "path");
  if (paths.size() == 1) source.data_dir = paths[0];
  return paths.size() > 1 ? open_pictures(paths, source.options) : source.open();
}

// Without a folder for each class, as a competition's test pictures are.
bool lies_in_one_folder(const Dataset& pictures) {
  for (int64_t index = 1; index < pictures.size; ++index) {
    if (folder_of(pictures.name(index)) != folder_of(pictures.name(0))) return false;
  }
  return true;
}

bool lies_in(const std::string& folder, const std::string& data) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(data, ignored)) return false;
  const std::filesystem::path way =
      std::filesystem::relative(std::filesystem::absolute(folder), data, ignored);
  return !way.empty() && *way.begin() != "..";
}

// Unless a split is named, one without labels is what there is to predict.
std::string split_to_predict(const Data& data, const Scoring& scoring) {
  Dict<Dataset> all = data.splits;
  all.merge(data.unlabelled);
  const bool is_named = scoring.split.has_value();
  std::string wanted = scoring.split.value_or("validation");
  if (all.size() == 1 && !is_named) return all.names()[0];
  std::string split = find_split(data.unlabelled.names(), "test");
  if (is_named || split.empty() || !(data.unlabelled.size() < all.size() || lies_in_one_folder(all[split])))
    split = find_split(all.names(), wanted);
  if (split.empty()) return wanted;
  if (!is_named)
    logging::info("Of the splits {}, this labels '{}'; `split` names another.", abridged(all.names(), 6),
                  split);
  return split;
}

StepFn prediction_step(const PredictOptions& options, const Task& task) {
  const std::string& type = options.output_type;
  if (task.framing != Task::Framing::cropped && options.flips)
    refuse("a mirror image may change the answer of {}; leave out `flips`", task.name);
  if (task.decode && type == "logit" && options.topk != 0)
    refuse("the answers of {} are not logits; add `topk` 0 for the model's own outputs", task.name);
  return [=, activate = task.activate](Step& step, const Batch& batch) {
    const auto output_for = [&](const Tensor& image) {
      const Tensor output = cast(step.forward(image, {.features = type == "embedding"}), DType::f32);
      return type == "prob" ? activate(output) : output;
    };
    const Tensor& image = batch["image"];
    step.emit("output",
              options.flips ? (output_for(image) + output_for(flip(image, {2}))) / 2 : output_for(image));
  };
}

void name_classes(StoredModel& stored, const PredictOptions& options) {
  if (options.output_type == "embedding") return;
  stored.expect_classifier(options.topk != 0);
  if (!stored.card.classes.empty()) return;
  assume_imagenet(stored.card);
  logging::info("These weights name no classes, so the labels are {}; `class_map` names them.",
                stored.card.classes.empty() ? "numbers" : "ImageNet's, as timm assumes for so many");
}

// For each output of a member of an ensemble, the first member's of the same name.
std::vector<int32_t> places_among(const ModelCard& first, const ModelCard& member,
                                  const std::string& checkpoint) {
  if (task_of(member).name != task_of(first).name)
    refuse("{} was trained for another task than the first `checkpoint`, so they cannot be averaged",
           checkpoint);
  const Words wanted = labels_of_outputs(first, "name");
  const Words own = labels_of_outputs(member, "name");
  const NameIndex index(wanted);
  std::vector<int32_t> places;
  std::set<int32_t> found;
  for (const std::string& name : own) {
    places.push_back(own == wanted ? static_cast<int32_t>(places.size()) : index.find(name).value_or(-1));
    if (places.back() >= 0) found.insert(places.back());
  }
  if (found.size() != wanted.size() || own.size() != wanted.size()) {
    refuse("{} has other classes ({}) than the first `checkpoint` ({}); an ensemble needs the same ones",
           checkpoint, abridged(own), abridged(wanted));
  }
  return places;
}

/// A member of an ensemble after the first, with which it keeps pace.
struct Follower {
  std::vector<int32_t> places;
  std::unique_ptr<Loader> loader{};
  std::function<Arrays()> next_batch{};
};

// A picture that any member could not read is masked.
Arrays mean_with(const std::vector<Follower>& followers, const Arrays& first) {
  if (followers.empty()) return first;
  const Array mean(DType::f32, first["output"].dims());
  const std::span sums = mean.values<float>();
  const std::span indices = first["index"].values<int64_t>();
  std::ranges::copy(first["output"].values<float>(), sums.begin());
  for (const Follower& follower : followers) {
    const Arrays batch = follower.next_batch();
    if (batch["output"].dims() != mean.dims())
      refuse("the models read a text in different numbers of steps; give them all one `input_size`");
    const std::span outputs = batch["output"].values<float>();
    const size_t classes = follower.places.size();
    for (size_t row = 0; row < sums.size(); row += classes) {
      for (size_t i = 0; i < classes; ++i) sums[row + follower.places[i]] += outputs[row + i];
    }
    std::ranges::transform(indices, batch["index"].values<int64_t>(), indices.begin(), std::ranges::min);
  }
  for (float& sum : sums) sum /= static_cast<float>(followers.size() + 1);
  return {{"output", mean}, {"index", first["index"]}};
}

void run_members(std::vector<StoredModel> members, const Scoring& scoring, const PredictOptions& options,
                 const Dataset& pictures, const Devices& devices, KeptOutputs& kept) {
  const ModelCard& first = members[0].card;
  const auto step_of = [&](const StoredModel& member) {
    return prediction_step(options, member.recipe.task);
  };
  std::vector<Follower> followers;
  int batch = std::numeric_limits<int>::max();
  for (size_t i = 0; i < members.size(); ++i) {
    const ModelCard& card = members[i].card;
    batch = std::min({batch, batch_for(scoring, card, card.validation_batch, devices),
                      batch_for(scoring, card, std::nullopt, devices)});
    if (i > 0) followers.push_back({places_among(first, card, members[i].source)});
  }
  for (size_t i = 1; i < members.size(); ++i) {
    Follower& follower = followers[i - 1];
    const StepFn step = step_of(members[i]);
    follower.loader =
        std::make_unique<Loader>(scoring_loader(scoring, pictures, members[i].card, batch, devices));
    follower.next_batch =
        evaluate_on_demand(Learner(devices, std::move(members[i].recipe)), *follower.loader, step);
  }
  const StepFn step = step_of(members[0]);
  Learner learner(devices, std::move(members[0].recipe));
  Loader loader = scoring_loader(scoring, pictures, first, batch, devices);
  learner.evaluate_batches(loader, step, [&](const Arrays& outputs) {
    for (const Arrays& of_a_host : devices.gather(kept.chosen_from(mean_with(followers, outputs)))) {
      if (devices.rank() == 0) kept.add(of_a_host);
    }
  });
}

}  // namespace

Predictions predict_pictures(const Devices& devices, std::vector<StoredModel> members, const Scoring& scoring,
                             const PredictOptions& options, const Dataset& pictures) {
  Predictions predictions{members.at(0).card, options.output_type};
  const Task task = members[0].recipe.task;
  const bool is_raw = options.output_type == "embedding" || options.topk == 0;
  const int64_t count = is_raw ? 0
                        : task.decode
                            ? task.kept
                            : std::min<int64_t>(task.outputs.count, options.topk.value_or(task.kept));
  const auto kept = std::make_shared<KeptOutputs>(pictures.size, count);
  run_members(std::move(members), scoring, options, pictures, devices, *kept);
  if (devices.rank() != 0) return predictions;

  const std::vector<int64_t> read = kept->pictures();
  if (read.empty()) refuse("none of the pictures can be read; `sculler inspect` lists the reasons");
  for (const int64_t index : read) predictions.paths.push_back(pictures.name(index));
  predictions.at = [=, decode = task.decode](size_t row) {
    return decode && !is_raw ? decode(kept->at(read[row])) : kept->at(read[row]);
  };
  predictions.skipped = pictures.size - std::ssize(read);
  return predictions;
}

Predictions predict_with(const Devices& devices, std::vector<StoredModel> members, const Scoring& scoring,
                         const PredictOptions& options) {
  const bool gives_features = options.output_type == "embedding";
  if (!gives_features && options.output_type != "prob" && options.output_type != "logit")
    refuse("`output_type` is {}; it takes prob, logit or embedding", options.output_type);
  if (options.topk.value_or(0) < 0) refuse("`topk` is {}; it cannot be negative", *options.topk);
  if (gives_features && members.size() > 1)
    refuse("the embeddings of different models cannot be averaged; give one `checkpoint`");
  for (StoredModel& member : members) name_classes(member, options);
  const Data data = pictures_named(scoring, options.paths, members);
  const std::string split = split_to_predict(data, scoring);
  const Dataset pictures = limited(choose_pictures(data, split, "`split`"), scoring);
  if (!options.heat_maps.empty()) {
    if (members.size() > 1) refuse("`heat_maps` are of one model; give one `checkpoint`");
    for (const std::string& path : options.paths.empty() ? Words{scoring.data.data_dir} : options.paths) {
      if (lies_in(options.heat_maps, path))
        refuse("in {}, heat maps would become part of the data; give `heat_maps` a folder outside it", path);
    }
    write_heat_maps(devices, members[0], scoring, pictures, options.heat_maps);
  }
  Predictions predictions = predict_pictures(devices, std::move(members), scoring, options, pictures);
  if (devices.rank() == 0)
    predictions.skipped = count_skipped(data, split == "all" ? "" : split, predictions.skipped);
  return predictions;
}

}  // namespace sculler
