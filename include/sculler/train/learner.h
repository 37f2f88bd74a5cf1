#pragma once

#include <array>

#include "sculler/data/loader.h"
#include "sculler/runtime/machine.h"
#include "sculler/train/recipe.h"

namespace sculler {

/// What loaders may take of a machine.
struct Loading {
  std::optional<int> workers{};  ///< Threads. By default, this process's share of the cores.
  std::string cache = "auto";    ///< For decoded pictures: "auto", "off", or a size such as "8G".
  std::string shuffle = "auto";  ///< See LoaderOptions.

  int threads(const Cluster& hosts = {}) const;
};

/// How a Learner's loaders are made.
struct Feed {
  /// On all devices together, however many there are. It shrinks to fit small data.
  int global_batch_size = 64;

  std::optional<Augmentation> augmentation{};  ///< For training. None: the evaluation transform.
  int most_per_device = 128;                   ///< At once. The rest of an update is accumulated.
  std::function<void(const Array& pixels, Random random)> edit{};  ///< For training; see LoaderOptions.
  Loading loading{};
  SizeSchedule sizes{};
};

struct Loaders {
  Loader train;
  std::optional<Loader> validation{};
};

/// Settings for one call of `fit`.
struct Fit {
  Dict<Schedule> schedules{};  ///< Over the recipe's.
  Callbacks callbacks{};       ///< Besides the recipe's.
  int freeze_epochs = 0;       ///< For this many epochs, only the last parameter group trains.
  std::optional<int64_t>
      max_steps{};              ///< Ends it once there have been so many updates, as if the epoch had ended.
  int validation_interval = 1;  ///< In epochs. The last is always validated.

  /// A checkpoint is due after each so many updates of an epoch. 0 is never.
  int64_t checkpoint_interval = 0;

  /// Whether to validate before the first update too, after which a checkpoint is due.
  bool scores_start = false;

  /// Takes the place of each epoch's updates: it sets the weights by other means, and returns their loss.
  std::function<double(Learner&)> solve{};
};

/// fastai's one-cycle policy, with its defaults.
struct OneCycle {
  double lr = 1e-3;  ///< The peak, of the last parameter group.

  /// The first group's peak, from which the others' rise geometrically: fastai's `slice(first_lr, lr)`.
  std::optional<double> first_lr{};

  /// Without that, the factor on every group's peak but the last's. fastai's `slice(lr)` is 0.1.
  double earlier_factor = 1;

  double div = 25;  ///< It starts at the peak over this.
  double div_final = 1e5;
  double pct_start = 0.25;                       ///< The share of the fit after which it peaks.
  std::array<double, 3> moms{0.95, 0.85, 0.95};  ///< The momentum at the start, the peak and the end.
};

/// fastai's `fine_tune`, with its defaults: a cycle for the head, and then one for all at half the rate.
struct FineTune {
  double base_lr = 2e-3;
  int freeze_epochs = 1;
  double lr_mult = 100;  ///< The last group's rate over the first's, once all train.
};

// Those two as Fit::schedules. The second is for a fit of the frozen epochs and then the others.
Dict<Schedule> one_cycle_schedules(const OneCycle& cycle, const ModelInfo& model);
Dict<Schedule> fine_tune_schedules(const FineTune& tuning, const ModelInfo& model);

struct LrFind {
  double start_lr = 1e-7;
  double end_lr = 10;
  int steps = 100;
};

/// The smoothed loss as the learning rate grows, and fastai's suggestions from it.
struct LrCurve {
  std::vector<double> rates{};
  std::vector<double> losses{};
  double valley = 0;   ///< About halfway along its longest descent. Take this one.
  double steep = 0;    ///< Where it falls fastest.
  double minimum = 0;  ///< A tenth of the rate at which it is lowest.
};

struct Evaluation {
  Dict<double> metrics{};  ///< With the count "samples".

  /// What the step emitted: a row for each good picture, in order. "index" is its place in the data set.
  Arrays outputs{};
};

/// How far a pass over the data has come, and how fast. Compiling is not counted.
struct Pace {
  int64_t batch = 0;    ///< The number of the one that has just finished.
  int64_t batches = 0;  ///< In the whole pass.
  int64_t finished = 0;
  int64_t samples = 0;
  double seconds = 0;
  double starved_seconds = 0;  ///< For which the devices had nothing to do, because no batch was ready.
  bool is_of_average = false;  ///< Whether it scores the moving average.

  double images_per_second() const { return seconds > 0 ? samples / seconds : 0; }
  double starved_share() const { return seconds > 0 ? starved_seconds / seconds : 0; }
};

enum class Cancel {
  epoch,  ///< Ends this epoch's updates. It is still validated.
  fit,
};

/// A model's state on the devices, and the programs that train and score it. Copies share them. Every host
/// must make the same calls, but for those that only read numbers, and `cancel` and `request_checkpoint`.
class Learner {
 public:
  struct Impl;

  Learner(Devices devices, Recipe recipe);

  /// Loaders that suit the model and the devices. An empty `validation` gives none.
  Loaders loaders(const Dataset& train, const Dataset& validation, const Feed& feed = {}) const;
  Loader evaluation_loader(const Dataset& dataset, int device_batch = 128) const;

  /// Trains, and validates after each epoch. A run that diverges throws.
  std::vector<EpochRow> fit(Loaders& data, int epochs, const Fit& options = {});

  std::vector<EpochRow> fit_one_cycle(Loaders& data, int epochs, const OneCycle& cycle = {},
                                      Fit options = {});

  /// Trains the head alone, and then everything for `epochs` more.
  std::vector<EpochRow> fine_tune(Loaders& data, int epochs, const FineTune& tuning = {}, Fit options = {});

  /// Trains at a growing rate until the loss explodes, and then puts all the state back.
  LrCurve lr_find(Loader& training, const LrFind& options = {});

  /// Starts one update, for a loop of your own, and returns at once. `metric` then waits for it.
  void train_step(const HostBatch& batch, const BatchLayout& layout, const Progress& progress);

  /// Runs a step on every good picture once, with the moving average if there is one.
  Evaluation evaluate(Loader& loader, const StepFn& step);

  /// Likewise, but keeps nothing: `take` gets what each batch emitted on this host, with an "index" that is
  /// -1 for a masked row.
  Dict<double> evaluate_batches(Loader& loader, const StepFn& step,
                                const std::function<void(const Arrays&)>& take);

  /// The metrics of the recipe's `eval_step`, and its task's overall ones.
  Dict<double> validate(Loader& loader);

  /// "logits", f32 [pictures, classes], and "index".
  Arrays predict(Loader& loader);

  /// Trains only the parameter groups from `first_trained` on, and every norm. A negative one counts from the
  /// end. A change clears the optimizer's state, and compiles the step again without the frozen layers'
  /// gradients.
  void freeze(int first_trained = -1);
  void unfreeze() { freeze(0); }

  /// "train_" and a recorded name is its mean over the epoch so far, "eval_" that of the latest validation,
  /// and "batch_" that of the batch that has just finished. "lr" is that update's rate.
  double metric(Name name) const;
  const Dict<double>& metrics() const;

  /// In after_step, of the update that has just finished.
  Progress progress() const;

  /// The epochs of the fit that is under way, or of the last one.
  const std::vector<EpochRow>& history() const;

  /// All else that this fit has done, as a checkpoint holds it.
  const History& record() const;

  const Pace& pace() const;                  ///< Of the pass that is under way.
  int64_t last_step() const;                 ///< The number of updates at which the fit ends.
  int stopped_by() const;                    ///< The signal that was given to `stop` in the last fit, or 0.
  const Arrays& validation_outputs() const;  ///< What its latest validation emitted.

  // One host may make these three calls, and all obey them a few updates later, after the same one.
  void cancel(Cancel what);
  void request_checkpoint();
  void stop(int signal);  ///< Ends the fit at a checkpoint, from which it can go on.

  /// Multiplies the scheduled learning rate for the rest of this fit.
  void scale_lr(double factor);

  /// The trained weights, under timm's names. Waits for the devices.
  Arrays weights() const;
  void set_weights(const Arrays& weights);

  /// Writes a folder of weights, classes and preprocessing, which timm opens too. With a moving average, it
  /// has that.
  void save(const std::string& folder) const;

  /// Takes the weights of such a folder, a checkpoint or a PyTorch file, on any number of devices.
  void load(const std::string& path);

  /// Writes all the state into one file. Within a fit, call it from at_checkpoint.
  void save_checkpoint(const std::string& path) const;

  /// Takes all the state from such a file, which one host must have. The calls of `fit` that had finished
  /// then return at once, and the next goes on from the same update.
  void resume(const std::string& path);

  // Likewise in memory. Only the first host's checkpoint has the tensors. One that has none is restored as
  // only a place to begin from.
  Checkpoint checkpoint() const;
  void restore(const Checkpoint& checkpoint);

  /// Records pictures as trained on, ahead of the batches that have them.
  void note_seen(std::span<const uint64_t> digests);

  int64_t parameter_count() const;
  const Devices& devices() const;
  const Recipe& recipe() const;

  /// How many programs have been compiled, or read from the compile cache.
  int compiles() const;

 private:
  friend Impl& impl_of(const Learner& learner) { return *learner.impl_; }

  std::shared_ptr<Impl> impl_;
};

}  // namespace sculler
