#include "step/engine.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "base/log.h"
#include "base/profile.h"
#include "checkpoint/adapters.h"
#include "checkpoint/weights.h"
#include "runtime/queries.h"
#include "step/mixing.h"

namespace sculler {
namespace {

Recipe checked(Recipe recipe, const Devices& devices) {
  if (recipe.shard_weights && devices.platform() == "cpu" && devices.processes() > 1)
    refuse(
        "`shard_weights` does not work across the CPUs of several hosts; use `shard_optimizer`, or one host");
  if (recipe.compute != DType::f32 && size_of(recipe.compute) != 2)
    refuse("Recipe::compute is {}; it takes f32, bf16 or f16", to_string(recipe.compute));
  check(recipe.mixing);
  if (recipe.tta < 0 || recipe.tta > kMostTestViews)
    refuse("`tta` is {}; it takes 2 to {} views", recipe.tta, kMostTestViews);
  if (recipe.tta > 1 && recipe.task.framing != Task::Framing::cropped)
    refuse("a mirror image or a shift may change the answer of {}; leave out `tta`", recipe.task.name);
  return recipe;
}

// Takes the weights out of the recipe.
Arrays first_state(const Devices& devices, const ModelOutline& model, Recipe& recipe) {
  const Arrays given = std::exchange(recipe.weights, {});
  const Arrays weights =
      given.empty()
          ? initialize(model.variables, recipe.seed)
          : at_place("Recipe::weights do not fit the model", [&] {
              return match_weights(model.variables, with_first_adapters(given, model.variables, recipe.seed));
            });
  if (devices.processes() > 1) hosts_of(devices).expect_same("their first weights", digest_of(weights));
  Arrays state;
  state.merge(weights, kModel);
  if (recipe.ema) state.merge(weights, kEma);
  return state;
}

StateLayout evaluated_state(const ModelOutline& model, Name prefix, const StepOutline& step) {
  Dict<Variable> state;
  state.merge(model.variables, prefix);
  state.merge(step.state, kStepState);
  return StateLayout(state);
}

}  // namespace

Engine::Engine(Devices devices, Recipe recipe)
    : devices_(std::move(devices)),
      recipe_(checked(std::move(recipe), devices_)),
      model_(outline_of(recipe_)),
      frozen_on_host_(frozen_weights(recipe_)),
      frozen_(devices_.replicate(frozen_on_host_)),
      store_(devices_, sharded_prefixes(recipe_), recipe_.seed, first_state(devices_, model_, recipe_)) {}

Buffers Engine::send(const StepInputs& from_host) const {
  Buffers sent = devices_.shard(from_host.split);
  sent.merge(devices_.replicate(packed(packing_of_inputs(from_host), from_host.replicated)));
  return sent;
}

Buffers Engine::all_inputs(Buffers state, const Buffers& sent) const {
  state.merge(sent);
  state.merge(frozen_);
  return state;
}

// A compile can take minutes, which would look like a hang.
void Engine::announcing_compiles(const Program& program, Name what, const std::function<void()>& use) {
  const int before = program.compiles();
  if (before == 0) logging::show_status(fmt::format("Compiling the {} step", what));
  const double began = seconds_compiling();
  use();
  if (program.compiles() == before) return;
  ++compiles_;
  logging::show_status("");
  logging::info("The {} step was ready in {:.1f} s.", what, seconds_compiling() - began);
}

std::pair<const Engine::Training&, Buffers> Engine::prepare_training(
    const HostBatch& batch, const BatchLayout& usual, const Occasion& occasion, int frozen_groups,
    const std::optional<Requests>& requests) {
  const profile::Span span("uploading");
  const BatchLayout layout = batch.layout.value_or(usual);
  const StepInputs from_host =
      training_inputs(recipe_, batch, layout, occasion, devices_.local_places(), requests);
  const TrainingKind kind{batch.arrays["image"].dims(), layout.micro_batches, layout.global_batch,
                          frozen_groups, occasion.scheduled.names()};
  if (!trainings_.contains(kind)) {
    const TrainingStep step = build_training_step(recipe_, from_host, frozen_on_host_, layout, frozen_groups);
    trainings_.emplace(
        kind, Training{jit(devices_, step.function, {.donate = state_prefixes()}), StateLayout(step.state)});
  }
  return {trainings_.at(kind), send(from_host)};
}

Launch Engine::stage_training(const HostBatch& batch, const BatchLayout& usual, const Occasion& occasion,
                              int frozen_groups, const std::optional<Requests>& requests) {
  return [this, prepared = prepare_training(batch, usual, occasion, frozen_groups, requests)] {
    const profile::Span launching("launching");
    const Training& training = prepared.first;
    const Buffers inputs = all_inputs(store_.buffers(training.state), prepared.second);
    Buffers results;
    announcing_compiles(training.program, "training", [&] { results = training.program(inputs); });
    return results;
  };
}

void Engine::compile_training(const HostBatch& batch, const BatchLayout& usual, const Occasion& occasion,
                              int frozen_groups, const std::optional<Requests>& requests) {
  const auto prepared = prepare_training(batch, usual, occasion, frozen_groups, requests);
  const Training& training = prepared.first;
  const Buffers inputs = all_inputs(store_.buffers(training.state), prepared.second);
  announcing_compiles(training.program, "training", [&] { compile_for(training.program, inputs); });
}

Estimate Engine::training_memory() const {
  Estimate most;
  for (const auto& [kind, training] : trainings_) {
    if (const Estimate own = memory_of(training.program); own.memory_bytes > most.memory_bytes) most = own;
  }
  return most;
}

Launch Engine::stage_evaluation(Evaluator& evaluator, Weights which, const HostBatch& batch, int64_t number,
                                const std::optional<Requests>& requests) {
  const int devices = static_cast<int>(devices_.local_places().size());
  const StepInputs from_host = evaluation_inputs(batch, number, devices, requests);
  if (!evaluator.program) {
    const Dict<Shape> shapes =
        shapes_on_device(from_host, frozen_on_host_, batch.arrays["mask"].size() / devices);
    const StepOutline step = outline_of(evaluator.step, /*training=*/false, recipe_, model_, shapes);
    evaluator.trained = evaluated_state(model_, kModel, step);
    evaluator.averaged = evaluated_state(model_, kEma, step);
    Packing packing = evaluator.trained.packing;
    packing.merge(packing_of_inputs(from_host));
    const TensorFn evaluate = evaluation_program(evaluator.step, recipe_, model_);
    evaluator.program =
        jit(devices_, [=](const Tensors& given) { return evaluate(unpacked(packing, given)); },
            {.max_compiles = 64});
  }
  return [this, &evaluator, is_averaged = which == Weights::averaged, sent = send(from_host)] {
    const Buffers state = store_.buffers(is_averaged ? evaluator.averaged : evaluator.trained);
    Buffers inputs;
    inputs.merge(state.under(is_averaged ? kEma : kModel), kModel);
    inputs.merge(state.under(kStepState), kStepState);
    Buffers results;
    announcing_compiles(*evaluator.program, "validation",
                        [&] { results = (*evaluator.program)(all_inputs(inputs, sent)); });
    return results;
  };
}

}  // namespace sculler
