#pragma once

#include "sculler/train/learner.h"
#include "step/engine.h"
#include "train/pipeline.h"

namespace sculler {

struct Learner::Impl {
  Impl(Devices devices, Recipe recipe);

  Engine engine;
  Evaluator validator;
  Evaluator predictor{
      [](Step& step, const Batch& batch) { step.emit("logits", step.forward(batch["image"])); }};
  int frozen_groups = 0;
  int fits = 0;  ///< How many have begun.
  bool is_fitting = false;

  History history;
  std::optional<History> resumed;  ///< For the fit that is to go on from it.
  Callbacks callbacks;             ///< Those that are being called, in their order.
  Requests pending;
  SeenPictures seen;
  std::string task_name;  ///< Of what it was last trained on.
  int stopped_by = 0;     ///< The signal that ended the last fit, if one did.

  // For callbacks to read.
  Progress progress;
  int64_t last_step = 0;  ///< Before which the fit ends.
  Pace pace;
  Dict<double> metrics;
  Arrays validation_outputs;   ///< Of the latest validation in a fit.
  std::deque<Buffers> unread;  ///< The results of a hand-written loop's latest steps.

  /// The weights that are scored and saved.
  Weights best_weights() const {
    return engine.recipe().ema && !history.average_is_worse ? Weights::averaged : Weights::trained;
  }

  /// Uploads an update's inputs, and notes what it learns from.
  Launch stage_update(const HostBatch& batch, const BatchLayout& layout, const Occasion& occasion,
                      const std::optional<Requests>& requests);

  /// The schedules' values at an update.
  Occasion occasion_at(const Progress& at, const Dict<Schedule>& schedules) const;
};

/// Gives a Learner these callbacks for as long as a fit lasts, however it ends.
class FitScope {
 public:
  FitScope(Learner::Impl& impl, Callbacks callbacks);
  FitScope(const FitScope&) = delete;
  FitScope& operator=(const FitScope&) = delete;
  ~FitScope();

 private:
  Learner::Impl& impl_;
};

/// Calls a hook of each of the callbacks.
void notify(Learner& learner, void (Callback::*hook)(Learner&));

/// Gives each callback what it had saved.
void load_callbacks(const Callbacks& callbacks, History& history);

/// Sorted by their order.
Callbacks in_order(Callbacks callbacks);

/// One pass of evaluation, which adds what the hosts ask for to `heard`. It is cut short only if they ask to
/// stop.
Evaluation run_evaluation(Learner& learner, Loader& loader, Evaluator& evaluator, Weights which,
                          Requests& heard);

/// The loop of Learner::fit, from the Learner's history and with its callbacks as they stand.
void run_fit(Learner& learner, Loader& training, Loader* validation, int epochs, const Fit& options);

/// Begins a pass whose next rows each call gives, as evaluate_batches does, for a model that keeps pace with
/// another.
std::function<Arrays()> evaluate_on_demand(const Learner& learner, Loader& loader, const StepFn& step);

/// Fills in a curve's suggestions from a search that was to have `steps`.
LrCurve with_suggestions(LrCurve curve, int steps);

}  // namespace sculler
