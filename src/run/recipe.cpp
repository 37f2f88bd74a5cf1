// From a Setup to its recipe: the rates, the loss and the teacher.

#include <cmath>
#include <numeric>

#include "base/errors.h"
#include "base/log.h"
#include "data/names.h"
#include "run/saver.h"
#include "sculler/run/setup.h"
#include "sculler/tasks/tasks.h"
#include "step/mixing.h"
#include "train/head.h"
#include "vision/model_source.h"

namespace sculler {
namespace {

double peak_lr(const TrainOptions& options, int global_batch) {
  const RateOptions& rate = options.rate;
  if (rate.lr) return *rate.lr;
  const OptimizerTraits traits = optimizer_traits()[options.optimizer.opt];
  const std::string rule = !rate.lr_base_scale.empty() ? rate.lr_base_scale
                           : traits.scales_by_root     ? "sqrt"
                                                       : "linear";
  if (rule != "linear" && rule != "sqrt") refuse("`lr_base_scale` is {}; it takes linear or sqrt", rule);
  if (rate.lr_base_size < 1) refuse("`lr_base_size` must be at least 1");

  const double ratio = static_cast<double>(global_batch) / rate.lr_base_size;
  const double lr = rate.lr_base * (rule == "sqrt" ? std::sqrt(ratio) : ratio);
  logging::info("The learning rate is {:.4g}: {} scaling of `lr_base` to a global batch of {}.", lr, rule,
                global_batch);
  if (!traits.steps_as_sgd && rate.lr_base == RateOptions().lr_base)
    logging::warn("the default `lr_base` suits SGD, and is far too high for {}; pass `lr`, such as 1e-3",
                  options.optimizer.opt);
  return lr;
}

// Tells the schedule each epoch's score, from the first, so it has no state of its own to save.
class PlateauWatch : public Callback {
 public:
  PlateauWatch(std::shared_ptr<TimmSchedule> schedule, Ranking ranking)
      : schedule_(std::move(schedule)), ranking_(std::move(ranking)) {}

  void before_fit(Learner& learner) override {
    for (const EpochRow& row : learner.history()) {
      if (row.epoch < learner.progress().epoch) observe(row);
    }
  }

  void after_epoch(Learner& learner) override { observe(learner.history().back()); }

 private:
  void observe(const EpochRow& row) {
    if (const std::optional<double> score = ranking_.score(row))
      schedule_->observe(row.epoch, *score, ranking_.is_rising);
  }

  std::shared_ptr<TimmSchedule> schedule_;
  Ranking ranking_;
};

void set_schedules(Recipe& recipe, const TrainOptions& options, double peak, int64_t updates_per_epoch,
                   const Ranking& ranking) {
  ScheduleOptions schedule = options.schedule;
  const RateOptions& rate = options.rate;
  if (rate.freeze_epochs < 0) refuse("`freeze_epochs` is {}; it cannot be negative", rate.freeze_epochs);
  if (schedule.epochs < 1) refuse("`epochs` is {}; it must be at least 1", schedule.epochs);
  if (rate.fine_tune && schedule.sched != "onecycle")
    refuse("`fine_tune` has its own schedule; leave out `sched`");
  if (schedule.sched == "onecycle") {
    const ModelInfo& model = recipe.model.info();
    FineTune tuning{.base_lr = peak, .freeze_epochs = rate.freeze_epochs};
    if (options.optimizer.layer_decay) tuning.lr_mult = 1;  // That lowers the earlier layers' rates already.
    recipe.schedules =
        rate.fine_tune ? fine_tune_schedules(tuning, model) : one_cycle_schedules({.lr = peak}, model);
    return;
  }
  schedule.seed = options.seed;
  const auto timms = std::make_shared<TimmSchedule>(schedule, peak, updates_per_epoch);
  recipe.schedules = {{"lr", [timms](const Progress& at) { return (*timms)(at.epoch, at.update); }}};
  recipe.callbacks.push_back(std::make_shared<PlateauWatch>(timms, ranking));
}

// The places of the student's classes among the teacher's. Where either has no names, they must be as many.
std::vector<int32_t> rows_to_teach(const ModelCard& teacher, const ModelCard& student) {
  const auto has_names = [](const ModelCard& card) {
    return !std::ranges::all_of(card.classes,
                                [](const std::string& name) { return integer_in(name).has_value(); });
  };
  const NameIndex known(teacher.classes);
  std::vector<int32_t> rows;
  for (const std::string& name : student.classes) {
    if (const auto row = known.find(name)) {
      rows.push_back(static_cast<int32_t>(*row));
    } else if (has_names(teacher) && has_names(student)) {
      refuse("it lacks the class '{}'", name);
    }
  }
  if (std::ssize(rows) == student.options.num_classes) return rows;
  if (teacher.options.num_classes != student.options.num_classes)
    refuse("it has {} classes, and the student {}", teacher.options.num_classes, student.options.num_classes);
  rows.resize(student.options.num_classes);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// It sees the student's pictures, with its own normalisation.
FrozenModel teacher_for(const ModelCard& student, const std::string& name) try {
  ModelSource source = find_model(name, std::nullopt, /*pretrained=*/true);
  if (task_of(source.card).name != task_of(student).name)
    refuse("it was trained for another task than the student's");
  const std::vector<int32_t> rows = rows_to_teach(source.card, student);
  ModelCard card = source.card;
  Preprocessing& input = card.input = student.input;
  input.mean = source.card.input.mean;
  input.std = source.card.input.std;
  record_for(card, source);
  ModelOptions& options = card.options;
  const Model whole = create_model(source.card.architecture, options).with_input(input);
  const Arrays weights = weights_for(whole, source, source.stored->scored_weights(), Fitted::to_the_classes);
  options.num_classes = std::ssize(rows);
  return {create_model(source.card.architecture, options).with_input(input),
          with_head_rows(weights, whole.info(), rows)};
} catch (const Error& error) {
  if (error.kind() != Error::Kind::input) throw;
  refuse("the teacher {}: {}; train one on this data, and name it as local-dir:RUN/model_best", name,
         error.what());
}

}  // namespace

int Setup::epochs() const {
  const ScheduleOptions& schedule = options_.schedule;
  if (schedule.sched != "onecycle") return TimmSchedule(schedule, 0, 1).epochs();
  return schedule.epochs + (options_.rate.fine_tune ? options_.rate.freeze_epochs : 0);
}

Recipe Setup::recipe(DType compute, int64_t updates_per_epoch) const {
  for (const auto& [option, rate] :
       {std::pair{"`drop`", card_.options.drop_rate}, {"`drop_path`", card_.options.drop_path}}) {
    if (rate < 0 || rate >= 1) refuse("{} is {}; it must be at least 0 and less than 1", option, rate);
  }
  if (options_.ema.decay < 0 || options_.ema.decay > 1)
    refuse("`model_ema_decay` is {}; it takes 0 to 1", options_.ema.decay);
  const std::string& dist_bn = options_.dist_bn;
  if (dist_bn != "reduce" && dist_bn != "broadcast" && !dist_bn.empty())
    refuse("`dist_bn` is {}; it takes reduce or broadcast", dist_bn);
  check(options_.mixing);

  const Model model = create_model(card_.architecture, card_.options).with_input(card_.input);
  Recipe recipe{.model = model,
                .classes = card_.classes,
                .task = material_.task,
                .optimizer = create_optimizer(options_.optimizer, model.info()),
                .mixing = options_.mixing,
                .compute = compute,
                .ema = options_.model_ema ? std::optional(options_.ema) : std::nullopt,
                .sync_batch_norm = plan_.sync_batch_norm,
                .broadcast_batch_norm = dist_bn != "reduce",
                .grad_checkpointing = options_.grad_checkpointing,
                .shard_optimizer = options_.shard_optimizer,
                .shard_weights = options_.shard_weights,
                .seed = static_cast<uint64_t>(options_.seed),
                .card = card_,
                .freeze_batch_norm = options_.model.freeze_bn,
                .lora = options_.model.lora,
                .tta = options_.tta};
  const bool validates = material_.samples && material_.samples->validation.size > 0;
  set_schedules(recipe, options_, peak_lr(options_, plan_.layout.samples()), updates_per_epoch,
                ranking_of_epochs(recipe.task, options_.run.eval_metric, validates));
  if (options_.augmentation.no_aug) recipe.mixing.reprob = 0;  // In timm it stops erasing, but not mixing.
  // A recipe of timm's that says how to average gets the average, however it scores.
  if (recipe.ema && !(options_.as_in_timm && options_.ema.decay != EmaOptions().decay))
    recipe.ema->contest = options_.run.eval_metric;

  Objective objective = options_.loss;
  const bool has_soft_targets = objective.smoothing > 0 || mixes(recipe.mixing);
  if (objective.bce_loss && options_.as_in_timm && !has_soft_targets &&
      recipe.task.classes == Task::Classes::one) {
    logging::warn(
        "as in timm, `bce_loss` does nothing without mixing or smoothing; add `smoothing` 1e-9 to get it");
    objective.bce_loss = false;
  }
  set_objective(recipe, objective, material_.samples ? material_.samples->train : Dataset());
  if (!objective.kd_model_name.empty())
    recipe.frozen.set("teacher", teacher_for(card_, objective.kd_model_name));
  return with_task(recipe);
}

}  // namespace sculler
