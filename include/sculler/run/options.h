#pragma once

#include "sculler/optim/named.h"
#include "sculler/optim/timm_schedule.h"
#include "sculler/run/run.h"
#include "sculler/run/source.h"
#include "sculler/tasks/objective.h"
#include "sculler/train/batch_plan.h"

// The flags of timm's train.py, with its defaults. `sculler train --help-all` describes each.
namespace sculler {

/// Changes to a model's own preprocessing.
struct InputOptions {
  std::optional<int> img_size{};
  std::optional<int> in_chans{};
  std::vector<int> input_size{};
  std::optional<double> crop_pct{};
  std::string crop_mode{};
  std::string interpolation{};
  std::vector<double> mean{};
  std::vector<double> std{};
  bool exif = false;
  std::vector<int> background{};
  std::optional<int> white_level{};

  /// `input` with these changes, and with a mean and a deviation for each channel.
  Preprocessing apply(Preprocessing input) const;

  /// The names of those that are set.
  std::vector<std::string> given() const;
};

/// Changes to how an architecture is built. What is unset stays as the stored weights have it.
struct ShapeOptions {
  std::optional<int> num_classes{};
  std::string gp{};
  std::string head{};
  Dict<std::string> model_kwargs{};
  std::optional<double> bn_eps{};
  std::optional<double> bn_momentum{};

  /// `card` with these changes, but for the classes.
  ModelCard apply(ModelCard card) const;
};

/// Which model, and which weights it starts from.
struct StartOptions {
  std::string model{};
  bool pretrained = false;
  std::string pretrained_path{};
  std::string initial_checkpoint{};
  ShapeOptions shape{};
  double drop = 0;
  std::optional<double> drop_path{};  ///< By default, the architecture's.
  std::optional<double> head_init_scale{};
  std::optional<double> head_init_bias{};
  bool fit_head = false;
  double patch_drop = 0;
  bool freeze_bn = false;
  int lora = 0;
};

struct RateOptions {
  std::optional<double> lr{};
  double lr_base = 0.1;
  int lr_base_size = 256;
  std::string lr_base_scale{};
  bool fine_tune = false;
  int freeze_epochs = 0;
};

struct TrainOptions {
  DataSource data{};
  SplitOptions splits{};
  bool fake_data = false;
  std::string task{};
  StartOptions model{};
  bool probe = false;  ///< Whether to fit only the classifier, in one epoch that makes no updates.
  InputOptions input{};

  BatchRequest batch{};
  bool keeps_global_batch = true;  ///< Whether a resumed run does, on whatever devices.
  std::optional<int> validation_batch_size{};
  std::string dist_bn = "reduce";
  bool grad_checkpointing = false;
  bool shard_optimizer = false;
  bool shard_weights = false;

  OptimizerOptions optimizer{};
  RateOptions rate{};
  ScheduleOptions schedule{};
  Objective loss{};
  Augmentation augmentation{};
  int aug_repeats = 0;
  BatchAugmentation mixing{};
  bool model_ema = false;
  EmaOptions ema{};

  int seed = 42;
  RunOptions run{};
  bool as_in_timm = false;  ///< Whether to keep timm's quirks, too.

  SizeSchedule sizes{};  ///< Its `epochs` are the schedule's.
  int tta = 0;
};

}  // namespace sculler
