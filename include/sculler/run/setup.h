#pragma once

#include "sculler/run/options.h"
#include "sculler/vision/vision_learner.h"

// From TrainOptions to the parts of a run.
namespace sculler {

/// What the options name. A preset may still choose the other options to suit it.
struct Material {
  Cluster hosts{};
  ModelSource model{};
  bool is_resumed = false;  ///< Whether `model.stored` is this run's own checkpoint.
  bool keeps_head = false;  ///< Whether it goes on from exactly those weights.
  Task task{};
  std::optional<Data> data{};
  std::optional<LabelSplit> label_split{};  ///< How the label file was split, if there is one.
  std::vector<int> picked_channels{};

  // From with_samples or with_pictures.
  std::optional<TrainingData> samples{};
  std::optional<PictureSizes> pictures{};
  std::optional<int64_t> training_size{};
  std::optional<int> white_level{};

  /// Whether the stored classifier lacks some or all of the data's classes.
  bool needs_new_rows = false;
};

/// Finds the model, and opens the data if any is named.
Material gather(const TrainOptions& options, const Cluster& hosts = {},
                std::optional<Checkpoint> resumed = {});

/// Chooses the samples that train and validate, and the task, if there is data.
Material with_samples(Material material, const TrainOptions& options);

/// In place of that, for pictures that are only looked at.
Material with_pictures(Material material, const TrainOptions& options, const Dataset& pictures);

/// What suits fine-tuning some trained weights.
struct Tuning {
  double lr = 0;  ///< AdamW's, for the last layers.
  std::optional<double> layer_decay{};
  bool has_batch_norm = false;
  bool can_fit_head = false;  ///< For the data's task and classes.
};

Tuning tuning_for(const Material& material);

/// With the run's epochs.
SizeSchedule sizes_of(const TrainOptions& options);

BatchPlan plan_for(const TrainOptions& options, const Material& material, int devices);

class Setup {
 public:
  Setup(TrainOptions options, Material material, const BatchPlan& plan);

  const Material& material() const { return material_; }
  const BatchPlan& plan() const { return plan_; }
  const ModelCard& card() const { return card_; }
  int epochs() const;

  /// For a loader that shuffles and augments, or one that does neither.
  LoaderOptions loading(bool training) const;
  Loaders loaders(const Devices& devices) const;

  /// One sample's fields, to trace a step by.
  Arrays sample_fields() const;

  /// It has no weights yet.
  Recipe recipe(DType compute, int64_t updates_per_epoch = 1) const;

  /// With stored weights where the options name some, else new ones.
  Learner learner(const Devices& devices, Recipe recipe) const;

  RunResult fit(Run& run, Learner& learner, Loaders& data) const;

 private:
  Arrays first_weights(const Recipe& recipe) const;

  TrainOptions options_;
  Material material_;
  BatchPlan plan_;
  ModelCard card_;
  int64_t kept_rows_ = 0;  ///< Of a classifier that has grown.
};

}  // namespace sculler
