// A Learner's state, to checkpoints and from them.

#include <map>

#include "base/errors.h"
#include "base/log.h"
#include "checkpoint/adapters.h"
#include "checkpoint/sharing.h"
#include "checkpoint/wrapped_weights.h"
#include "runtime/queries.h"
#include "train/learner.h"

namespace sculler {
namespace {

// Version 1 had the name of a callback's type, which these shared.
std::string type_name_of(const Callback& callback) {
  for (const Name watcher : {"early_stopping of ", "reduce_on_plateau of ", "save_best of "}) {
    if (callback.name().starts_with(watcher)) return "N7sculler12_GLOBAL__N_17WatcherE";
  }
  return typeid(callback).name();
}

// What comes before the names in each callback's saved state. Other callbacks may come and go between runs.
std::vector<std::string> prefixes_of(const Callbacks& callbacks, bool by_type = false) {
  std::map<std::string, int> seen;
  std::vector<std::string> prefixes;
  for (const auto& callback : callbacks) {
    const std::string name = by_type ? type_name_of(*callback) : callback->name();
    prefixes.push_back(fmt::format("{}#{}.", name, seen[name]++));
  }
  return prefixes;
}

ModelCard card_of(const Learner::Impl& impl) {
  const Recipe& recipe = impl.engine.recipe();
  const ModelInfo& info = recipe.model.info();
  return {.architecture = info.architecture.empty() ? "custom" : info.architecture,
          .options = {.num_classes = impl.engine.model().outputs,
                      .global_pool = info.options.global_pool,
                      .settings = info.options.settings,
                      .head = info.options.head,
                      .graph = info.options.graph},
          .classes = recipe.classes.empty() ? recipe.task.outputs.names : recipe.classes,
          .task = impl.task_name,
          .task_state = recipe.task.outputs.state,
          .input = info.input,
          .fixed_input_size = info.fixed_input_size,
          .has_white_level = info.input.white_level != Preprocessing().white_level};
}

// Every host must call it.
Checkpoint described(const Learner& learner, Arrays state) {
  Learner::Impl& impl = impl_of(learner);
  impl.seen.settle(std::bind_front(gather_digests, std::ref(hosts_of(learner.devices()))));
  ModelCard card = learner.recipe().card.value_or(card_of(impl));
  card.compute = learner.recipe().compute;
  return {.state = std::move(state), .card = card, .seen = impl.seen};
}

void take_weights(Learner& learner, const Checkpoint& checkpoint, const Arrays& weights) {
  if (checkpoint.card &&
      !std::ranges::equal(checkpoint.card->task_state, learner.recipe().task.outputs.state))
    refuse("{} has learnt other targets than this recipe's; give Recipe::task the task_of its card",
           checkpoint.source);
  at_place(checkpoint.source, [&] { learner.set_weights(weights); });
  impl_of(learner).seen = checkpoint.seen;
  if (checkpoint.card && learner.recipe().task.name.empty())
    impl_of(learner).task_name = checkpoint.card->task;
}

}  // namespace

void load_callbacks(const Callbacks& callbacks, History& history) {
  const std::vector<std::string> prefixes =
      prefixes_of(callbacks, std::exchange(history.callbacks_are_by_type, false));
  for (size_t i = 0; i < prefixes.size(); ++i) {
    if (const Dict<double> state = history.callbacks.under(prefixes[i]); !state.empty())
      callbacks[i]->load(state);
    history.callbacks = history.callbacks.without(prefixes[i]);
  }
  if (!history.callbacks.empty())
    logging::warn("no callback takes the saved state {}", history.callbacks.names()[0]);
}

Arrays Learner::weights() const { return with_adapters_merged(impl_->engine.download(kModel).under(kModel)); }

void Learner::set_weights(const Arrays& weights) {
  const Dict<Variable>& variables = impl_->engine.model().variables;
  const Arrays matched = at_place("the weights do not fit the model", [&] {
    return match_weights(variables, with_first_adapters(weights, variables, recipe().seed));
  });
  Arrays state;
  state.merge(matched, kModel);
  if (recipe().ema) state.merge(matched, kEma);
  impl_->engine.upload(state);
}

void Learner::save(const std::string& folder) const {
  const Name part = impl_->best_weights() == Weights::averaged ? kEma : kModel;
  const Checkpoint scored = described(*this, impl_->engine.download(part, devices().rank() == 0));
  if (devices().rank() == 0) write_model_folder(folder, scored);
  devices().barrier("saving");
}

void Learner::load(const std::string& path) {
  Checkpoint stored = read_from_any_host(path, hosts_of(devices()));
  if (!stored.card)
    stored = with_own_names(stored, outline_of(recipe().model).variables, recipe().model.info());
  take_weights(*this, stored, stored.scored_weights());
}

void Learner::save_checkpoint(const std::string& path) const {
  const Checkpoint all = checkpoint();
  if (devices().rank() == 0) write_checkpoint(path, all);
  devices().barrier("saving");
}

void Learner::resume(const std::string& path) { restore(read_from_any_host(path, hosts_of(devices()))); }

Checkpoint Learner::checkpoint() const {
  History history = impl_->history;
  history.callbacks = {};
  const std::vector<std::string> prefixes = prefixes_of(impl_->callbacks);
  for (size_t i = 0; i < prefixes.size(); ++i) {
    Dict<double> state;
    impl_->callbacks[i]->save(state);
    history.callbacks.merge(state, prefixes[i]);
  }
  // Outside a fit, the last one is over.
  if (!impl_->is_fitting)
    history = {
        .fit = impl_->fits, .frozen_groups = history.frozen_groups, .checkpoints = history.checkpoints};
  history.average_is_worse = impl_->history.average_is_worse;
  Checkpoint all = described(*this, impl_->engine.download("", devices().rank() == 0));
  all.history = history;
  return all;
}

void Learner::restore(const Checkpoint& checkpoint) {
  if (!checkpoint.history)
    refuse("{} holds only weights; `resume` a run's last.safetensors, or use `initial_checkpoint`",
           checkpoint.source);
  if (checkpoint.state.empty()) return void(impl_->resumed = checkpoint.history);
  Engine& engine = impl_->engine;
  take_weights(*this, checkpoint, checkpoint.state.under(kModel));
  const Dict<Variable> variables = training_variables(recipe(), engine.model().variables);
  Arrays state;
  state.merge(checkpoint.state.under(kStepState), kStepState);
  for (const Name prefix : {kOptimizer, kEma, kScaler}) {
    const Arrays stored = checkpoint.state.under(prefix);
    // Until its first update, an average is the weights.
    if (stored.empty() || (prefix != kOptimizer && variables.under(prefix).empty()) ||
        (prefix == kEma && !stored.contains(kEmaUpdates)))
      continue;
    try {
      state.merge(match_weights(variables.under(prefix), stored), prefix);
    } catch (const Error& error) {
      if (prefix != kOptimizer) refuse("{}: {}", checkpoint.source, error.what());
      refuse(
          "{} was trained with another optimizer; give the same `opt` and its flags, or add `no_resume_opt`",
          checkpoint.source);
    }
  }
  engine.forget(kOptimizer);
  engine.upload(state);
  impl_->resumed = checkpoint.history;
}

}  // namespace sculler
