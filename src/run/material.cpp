// From the options to the model's source, the data and the task.

#include <cmath>

#include "base/errors.h"
#include "base/log.h"
#include "checkpoint/sharing.h"
#include "data/bad_files.h"
#include "data/levels.h"
#include "data/sizes.h"
#include "image/picture.h"
#include "models/families.h"
#include "run/folder.h"
#include "run/unseen.h"
#include "sculler/run/setup.h"
#include "sculler/tasks/tasks.h"
#include "vision/model_source.h"

namespace sculler {
namespace {

// As in timm, a resumed run's weights win over the initial ones, and those over the pretrained.
ModelSource find_weights(const TrainOptions& options, const Cluster& hosts,
                         std::optional<Checkpoint> checkpoint) {
  const StartOptions& model = options.model;
  const std::string& path =
      model.initial_checkpoint.empty() ? model.pretrained_path : model.initial_checkpoint;
  // Where a run's first weights lay no longer matters.
  if (checkpoint && checkpoint->card && model.model.find_first_of(":/") != std::string::npos)
    return find_model("", std::move(checkpoint), false);
  if (!checkpoint && !path.empty()) checkpoint = read_from_any_host(path, hosts.impl());
  const std::string name = model.model.empty() && !checkpoint ? "resnet50" : model.model;
  return for_training(find_model(name, std::move(checkpoint),
                                 model.pretrained || options.rate.fine_tune || options.probe,
                                 options.input.given()));
}

Task task_asked_for(const TrainOptions& options, const Material& material) {
  const ModelCard kept = material.keeps_head ? material.model.card : ModelCard();
  const ModelCard& card = material.model.card;
  const ModelInfo model = architecture_for(card.architecture, card.options).info;
  return create_task(choose_task(model, kept, options.task),
                     {kept.classes, std::ssize(kept.classes), kept.task_state});
}

std::optional<Data> open_named_data(DataSource source, const TrainOptions& options,
                                    const Material& material) {
  constexpr int kImageNetTrain = 1'281'167;
  constexpr int kImageNetValidation = 50'000;
  const SplitOptions& splits = options.splits;
  if (std::min(splits.train_num_samples.value_or(1), splits.val_num_samples.value_or(1)) < 1)
    refuse("`train_num_samples` and `val_num_samples` must be at least 1");
  if (options.fake_data) {
    return fake_data(splits.train_num_samples.value_or(kImageNetTrain),
                     splits.val_num_samples.value_or(kImageNetValidation),
                     std::max<int>(1, options.model.shape.num_classes.value_or(ModelOptions().num_classes)));
  }
  if (!source.is_named()) return std::nullopt;
  source.options.split_names = {splits.train_split, splits.val_split};
  // A classifier that is kept has its classes in the order in which it learnt them.
  source.options.classes = material.task.outputs.names;
  source.options.adds_classes = material.keeps_head;
  if (material.task.reading) material.task.reading(source.options);
  return source.open();
}

// Weights that have trained on this data must go on validating on what they have not seen. The same seed
// holds out nearly the same images after some have been added or removed.
TrainingData split_data(const TrainOptions& options, const Material& material) {
  const Data& data = *material.data;
  const SplitOptions& splits = options.splits;
  if (options.fake_data && splits.folds)
    refuse("`fake_data` has nothing to cross-validate; leave out `folds`");
  if (options.fake_data)
    return {data.splits["train"], splits.val_split.empty() ? Dataset() : data.splits["validation"],
            splits.val_split};
  const ModelCard& earlier = material.model.card;
  const bool is_same_task =
      std::ranges::mismatch(earlier.classes, data.classes).in1 == earlier.classes.end() ||
      (!earlier.task.empty() && earlier.task == material.task.name && material.task.measure);
  const std::optional<HoldOutRule> kept = is_same_task ? earlier.hold_out : std::nullopt;
  HoldOutRule rule = kept.value_or(HoldOutRule{.seed = static_cast<uint64_t>(options.seed)});
  if (!kept || splits.insists_on_fraction) rule.fraction = splits.val_fraction;

  const SeenPictures none;
  const Sieve sieve{material.model.stored ? material.model.stored->seen : none, material.hosts.impl(),
                    options.data.loading.threads(material.hosts)};
  TrainingData chosen = split_for_training(data, splits, rule, sieve, material.is_resumed);
  if (kept && chosen.hold_out && rule.fraction > kept->fraction &&
      (sieve.seen.empty() ||
       kept->fingerprint == fingerprint(choose_split(data, splits.train_split, "`train_split`")))) {
    refuse(
        "these weights held out only {} of the data, so `val_fraction` {} would score images that they have "
        "trained on; leave it out",
        kept->fraction, rule.fraction);
  }
  return chosen;
}

// A model that goes on keeps its scale.
std::optional<int> choose_white_level(const TrainOptions& options, const Material& material,
                                      const Dataset& pictures) {
  if (options.input.white_level || options.fake_data) return options.input.white_level;
  const ModelSource& model = material.model;
  const int threads = options.data.loading.threads(material.hosts);
  if (material.keeps_head && model.card.has_white_level) return model.card.input.white_level;
  std::optional<int> level = white_level_of(pictures, threads);
  if (material.samples && material.samples->validation.size > 0)
    level = std::max(level, white_level_of(material.samples->validation, threads));
  // A run that stored no scale was trained without one.
  if (level && material.is_resumed && model.stored->card && model.stored->history->data.empty())
    return kLevelsAsInPillow;
  if (level) logging::info("In pictures of more than 8 bits, {} is white.", *level);
  return level;
}

}  // namespace

Material gather(const TrainOptions& options, const Cluster& hosts, std::optional<Checkpoint> resumed) {
  check(options.run);
  Material material{.hosts = hosts, .is_resumed = resumed.has_value()};
  material.keeps_head = material.is_resumed || !options.model.initial_checkpoint.empty();
  material.model = find_weights(options, hosts, std::move(resumed));
  material.task = task_asked_for(options, material);
  DataSource source = options.data;
  source.split_as(material.model.card.label_split);
  if (material.keeps_head) source.pick_channels_as(material.model.card);
  material.label_split = source.label_split();
  material.picked_channels = source.options.picked_channels;
  material.data = open_named_data(std::move(source), options, material);
  return material;
}

Material with_pictures(Material material, const TrainOptions& options, const Dataset& pictures) {
  if (!material.samples && pictures.values && material.task.name.empty())
    material.task = task_for(pictures, material.data->classes);
  material.training_size = pictures.size;
  material.pictures = probe_sizes(pictures);
  material.white_level = choose_white_level(options, material, pictures);
  return material;
}

Material with_samples(Material material, const TrainOptions& options) {
  if (!material.data) return material;
  material.samples = split_data(options, material);
  const Dataset train = material.samples->train;
  Dataset& chosen = material.samples->validation;
  if (chosen.size > 0) chosen = spread_samples(chosen, options.splits.val_num_samples.value_or(chosen.size));
  const Dataset validation = chosen;
  if (material.hosts.impl().size() > 1) {
    const auto summary = [](const Dataset& dataset) {
      return fmt::format("{} images, whose names and labels have the digest {}", dataset.size,
                         fingerprint(dataset));
    };
    material.hosts.expect_same(
        "their data", fmt::format("training on {}\nvalidating on {}", summary(train), summary(validation)));
  }
  material = with_pictures(std::move(material), options, train);
  for (const Dataset* split : {&train, &validation}) {
    if (split->size > 0)
      refuse_many_bad_files(*split, options.data.options.max_bad_files,
                            options.data.loading.threads(material.hosts));
  }
  material.training_size =
      std::min<int64_t>(train.size, options.splits.train_num_samples.value_or(train.size));
  material.task = task_for(train, material.data->classes, material.task);
  const ModelCard& stored = material.model.card;
  const Outputs& outputs = material.task.outputs;
  material.needs_new_rows = material.keeps_head
                                ? outputs.count > stored.options.num_classes
                                : !options.model.pretrained_path.empty() || outputs.names != stored.classes ||
                                      !outputs.state.empty();
  return material;
}

SizeSchedule sizes_of(const TrainOptions& options) {
  SizeSchedule sizes = options.sizes;
  sizes.epochs = options.schedule.epochs + (options.rate.fine_tune ? options.rate.freeze_epochs : 0);
  check(sizes);
  return sizes;
}

BatchPlan plan_for(const TrainOptions& options, const Material& material, int devices) {
  BatchRequest request = options.batch;
  if (const SizeSchedule sizes = sizes_of(options); !sizes.train_batch_sizes.empty()) {
    if (request.global_batch_size)
      refuse("`train_batch_sizes` decide the batch; leave out one of them and `global_batch_size`");
    request.batch_size = std::lround(mean_batch_size(sizes));
  }
  // On other devices, a run keeps its global batch, and so its learning rate and its order of the data.
  const int kept =
      material.is_resumed && options.keeps_global_batch ? material.model.stored->history->global_batch : 0;
  if (kept == 0 || !request.batch_size ||
      *request.batch_size * int64_t{request.grad_accum_steps} * devices == kept) {
    const BatchPlan plan = plan_batches(request, devices, material.training_size);
    if (kept == 0 || plan.layout.samples() == kept) return plan;
  }
  return plan_batches(
      {.batch_size = request.batch_size, .global_batch_size = kept, .sync_bn = request.sync_bn}, devices,
      material.training_size);
}

}  // namespace sculler
