#pragma once

#include <memory>

#include "sculler/checkpoint/checkpoint.h"
#include "sculler/optim/optimizer.h"
#include "sculler/optim/schedule.h"
#include "sculler/train/callback.h"
#include "sculler/train/task.h"

namespace sculler {

/// timm's flags for the augmentation that runs in the step, with its defaults.
struct BatchAugmentation {
  double mixup = 0;
  double cutmix = 0;
  std::vector<double> cutmix_minmax{};
  double mixup_prob = 1;
  double mixup_switch_prob = 0.5;
  std::string mixup_mode = "batch";
  int mixup_off_epoch = 0;
  double reprob = 0;
  std::string remode = "pixel";
  int recount = 1;
  bool resplit = false;  ///< Whether the clean view, or else half of each batch, is spared erasing.
};

inline bool mixes(const BatchAugmentation& options) {
  return options.mixup > 0 || options.cutmix > 0 || !options.cutmix_minmax.empty();
}

struct EmaOptions {
  double decay = 0.9998;
  bool warmup = false;  ///< Whether the decay rises to that, as 1 - updates^(-2/3).

  /// A metric of validation, such as "top1". Where the trained weights beat the average at it, they are
  /// scored and saved in its place. Empty: never.
  std::string contest{};
};

/// A model that a step can call and does not train.
struct FrozenModel {
  Model model{};
  Arrays weights{};
};

/// What is trained, and how. The defaults are fastai's.
struct Recipe {
  Model model{};                       ///< Its ModelInfo::input says how pictures are sized and normalised.
  Arrays weights{};                    ///< To start from. Empty: new ones, from the seed.
  std::vector<std::string> classes{};  ///< Their names are saved with the weights.
  Task task{};                         ///< By default, to tell those apart.

  Optimizer optimizer = adamw({.beta2 = 0.99, .eps = 1e-5});

  /// "lr"; optionally "momentum", and "lr_scale.N", a factor on the rate of parameter group N; and any that a
  /// step or an optimizer of your own reads.
  Dict<Schedule> schedules{{"lr", flat(1e-3)}};

  StepFn step = supervised_step;
  StepFn eval_step{};  ///< By default, the task's.
  Loss loss{};         ///< Likewise.
  double smoothing = 0;

  BatchAugmentation mixing{};
  std::function<Batch(Step&, Batch)> augment{};  ///< Your own, on the device, after that.

  /// Of convolutions and matrix products. With f16 the loss is scaled.
  DType compute = DType::f32;

  /// Keeps a moving average of the weights, which is then what is scored and saved.
  std::optional<EmaOptions> ema{};

  bool sync_batch_norm = false;

  /// Whether running statistics are the first device's, and not the mean.
  bool broadcast_batch_norm = false;

  bool grad_checkpointing = false;

  /// Whether each device stores only a part of the optimizer's state and the average.
  bool shard_optimizer = false;

  /// Likewise, and of the weights and gradients too. Each `recomputed` block gathers its weights while it
  /// runs, and runs again in the backward pass.
  bool shard_weights = false;

  Dict<FrozenModel> frozen{};
  Callbacks callbacks{};
  uint64_t seed = 42;

  std::optional<ModelCard> card{};  ///< To save with the weights. By default, what the fields above say.
  SeenPictures seen{};              ///< By `weights`.

  /// Whether batch norm keeps the running statistics that it starts with, and normalises by them.
  bool freeze_batch_norm = false;

  /// If not 0, only the norms, the classifier and a change of this rank to each linear layer are trained.
  int lora = 0;

  /// Above 1, evaluation averages the outputs for so many views: a picture, its mirror image, and shifts of
  /// both.
  int tta = 0;
};

}  // namespace sculler
