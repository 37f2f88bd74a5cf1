#include "train/learner.h"

#include "base/errors.h"
#include "nn/groups.h"
#include "sculler/tasks/tasks.h"
#include "sculler/train/batch_plan.h"
#include "train/loaders.h"

namespace sculler {
namespace {

void read_results(Learner::Impl& impl, size_t kept) {
  for (; impl.unread.size() > kept; impl.unread.pop_front()) {
    const Arrays results = to_host(impl.unread.front());
    Tally batch;
    batch.add(results);
    if (results["applied"].values<int32_t>()[0] != 0) impl.history.tally.add(results);
    impl.metrics.merge(batch.metrics(), "batch_");
    impl.metrics.merge(impl.history.tally.metrics(), "train_");
  }
}

}  // namespace

Learner::Impl::Impl(Devices devices, Recipe recipe)
    : engine(std::move(devices), with_task(std::move(recipe))),
      validator{engine.recipe().eval_step},
      callbacks(in_order(engine.recipe().callbacks)),
      seen(engine.recipe().seen),
      task_name(engine.recipe().task.name) {}

Occasion Learner::Impl::occasion_at(const Progress& at, const Dict<Schedule>& schedules) const {
  if (!schedules.contains("lr")) refuse("there is no learning rate; give Recipe::schedules one named \"lr\"");
  Occasion occasion{history.fit, at};
  for (const auto& [name, schedule] : schedules)
    occasion.scheduled.set(name, schedule(at) * (name == "lr" ? history.lr_factor : 1));
  return occasion;
}

Launch Learner::Impl::stage_update(const HostBatch& batch, const BatchLayout& layout,
                                   const Occasion& occasion, const std::optional<Requests>& requests) {
  seen.note(batch.digests);
  task_name = name_of(engine.recipe().task, batch.arrays);
  return engine.stage_training(batch, layout, occasion, history.frozen_groups, requests);
}

Callbacks in_order(Callbacks callbacks) {
  if (std::ranges::count(callbacks, nullptr) > 0)
    refuse("a callback is null; make each with std::make_shared");
  std::ranges::stable_sort(callbacks, {}, &Callback::order);
  return callbacks;
}

void notify(Learner& learner, void (Callback::*hook)(Learner&)) {
  // A copy, since a hook may evaluate.
  for (const auto& callback : Callbacks(impl_of(learner).callbacks)) (*callback.*hook)(learner);
}

FitScope::FitScope(Learner::Impl& impl, Callbacks callbacks) : impl_(impl) {
  if (impl.is_fitting) refuse("a callback cannot start another fit; call it once this one has returned");
  read_results(impl, 0);
  impl.callbacks = in_order(std::move(callbacks));
  impl.is_fitting = true;
}

FitScope::~FitScope() {
  impl_.is_fitting = false;
  impl_.callbacks = in_order(impl_.engine.recipe().callbacks);
}

Learner::Learner(Devices devices, Recipe recipe)
    : impl_(std::make_shared<Impl>(std::move(devices), std::move(recipe))) {}

Loaders Learner::loaders(const Dataset& train, const Dataset& validation, const Feed& feed) const {
  if (train.size == 0) refuse("there are no pictures to train on");
  const BatchRequest request{.batch_size = feed.most_per_device,
                             .global_batch_size = feed.global_batch_size,
                             .global_is_default = true};
  const BatchLayout layout = plan_batches(request, devices().replicas(), train.size).layout;
  LoaderOptions options = loader_options(feed.loading, devices(), recipe().model.info().input);
  options.layout = layout;
  options.seed = recipe().seed;
  options.augmentation = feed.augmentation;
  options.edit = feed.edit;
  options.sizes = feed.sizes;
  const auto& with_fields = recipe().task.with_fields;
  return loaders_on(devices(), with_fields(train), validation.size > 0 ? with_fields(validation) : validation,
                    options, layout.device_batch);
}

Loader Learner::evaluation_loader(const Dataset& dataset, int device_batch) const {
  // Pictures to predict have no labels to make fields of.
  const bool is_labelled = dataset.label_set || (dataset.size > 0 && dataset.label(0) != kNoLabel);
  return evaluation_loader_on(devices(), is_labelled ? recipe().task.with_fields(dataset) : dataset,
                              loader_options({.cache = "off"}, devices(), recipe().model.info().input),
                              device_batch);
}

std::vector<EpochRow> Learner::fit(Loaders& data, int epochs, const Fit& options) {
  Impl& impl = *impl_;
  Callbacks callbacks = recipe().callbacks;
  callbacks.insert(callbacks.end(), options.callbacks.begin(), options.callbacks.end());
  const FitScope scope(impl, callbacks);
  const int number = impl.fits++;
  if (impl.resumed && impl.resumed->fit > number) return {};
  impl.history = std::exchange(impl.resumed, {})
                     .value_or(History{.fit = number,
                                       .frozen_groups = impl.history.frozen_groups,
                                       .checkpoints = impl.history.checkpoints});
  load_callbacks(impl.callbacks, impl.history);
  try {
    run_fit(*this, data.train, data.validation ? &*data.validation : nullptr, epochs, options);
  } catch (const Error&) {
    notify(*this, &Callback::after_failure);
    throw;
  }
  return history();
}

void Learner::train_step(const HostBatch& batch, const BatchLayout& layout, const Progress& progress) {
  constexpr size_t kStepsUnread = 2;
  Impl& impl = *impl_;
  if (progress.update == 0) {
    read_results(impl, 0);
    impl.history.tally = Tally();
  }
  if (std::exchange(impl.history.frozen_groups, impl.frozen_groups) != impl.frozen_groups)
    impl.engine.forget(kOptimizer);
  const Occasion occasion = impl.occasion_at(progress, recipe().schedules);
  impl.unread.push_back(impl.stage_update(batch, layout, occasion, std::nullopt)());
  impl.progress = progress;
  impl.metrics.set("lr", occasion.scheduled["lr"]);
  read_results(impl, kStepsUnread);
}

void Learner::freeze(int first_trained) {
  const int groups = static_cast<int>(parameter_groups_of(recipe().model.info()).size());
  if (first_trained < -groups || first_trained >= groups)
    refuse("freeze: the model has {} parameter groups, and no group {}", groups, first_trained);
  impl_->frozen_groups = (first_trained + groups) % groups;
}

double Learner::metric(Name name) const { return metrics()[name]; }

const Dict<double>& Learner::metrics() const {
  read_results(*impl_, 0);
  return impl_->metrics;
}

Progress Learner::progress() const { return impl_->progress; }

const std::vector<EpochRow>& Learner::history() const { return impl_->history.epochs; }

const History& Learner::record() const { return impl_->history; }

const Pace& Learner::pace() const { return impl_->pace; }

int64_t Learner::last_step() const { return impl_->last_step; }

int Learner::stopped_by() const { return impl_->stopped_by; }

const Arrays& Learner::validation_outputs() const { return impl_->validation_outputs; }

void Learner::stop(int signal) { impl_->pending[Requests::stop] = signal; }

void Learner::cancel(Cancel what) {
  impl_->pending[what == Cancel::epoch ? Requests::end_epoch : Requests::end_fit] = 1;
}

void Learner::request_checkpoint() { impl_->pending[Requests::checkpoint] = 1; }

void Learner::scale_lr(double factor) { impl_->history.lr_factor *= factor; }

void Learner::note_seen(std::span<const uint64_t> digests) { impl_->seen.note(digests); }

int64_t Learner::parameter_count() const { return sculler::parameter_count(impl_->engine.model().variables); }

const Devices& Learner::devices() const { return impl_->engine.devices(); }

const Recipe& Learner::recipe() const { return impl_->engine.recipe(); }

int Learner::compiles() const { return impl_->engine.compiles(); }

}  // namespace sculler
