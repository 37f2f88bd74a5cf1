#include "step/update.h"

#include "base/errors.h"
#include "graph/join.h"
#include "graph/overlap.h"
#include "graph/primitives.h"
#include "nn/groups.h"
#include "sculler/graph/collectives.h"
#include "sculler/graph/control.h"
#include "sculler/graph/ops.h"
#include "step/ema.h"
#include "step/loss_scale.h"

namespace sculler {
namespace {

bool is_state(Name name) { return starts_with_any(name, state_prefixes()); }

// Squares, because an optimizer may take them: a gradient whose square overflows would ruin its state.
Tensor all_finite(const Tensors& found) {
  graph::Values floats;
  for (const auto& [name, value] : found) {
    const bool is_metric = (name.starts_with(kSum) || name.starts_with(kCount)) && name != "sum.loss";
    if (is_float(value.dtype()) && !is_metric) floats.push_back(cast(value, DType::f32));
  }
  return is_finite(graph::squared_norm(floats));
}

struct Update {
  Recipe recipe;
  ModelOutline model;
  StepOutline step;
  BatchLayout layout;
  int frozen_groups;
  const Tensors& inputs;

  Groups groups = parameter_groups_of(recipe.model.info());
  Dict<int> axes = weight_axes(recipe, model.variables);
  Packing packing = packing_of_found();
  graph::Summed summed_early = gradients_to_sum_early();

  Tensors traced() const {
    const Tensors summed =
        on_each_device([&](const Tensors& own) { return over_devices(over_micro_batches(own), own); }, inputs,
                       {.split = split_inputs(inputs).names()}, axes);
    const Tensor applied = all_finite(summed);
    const Tensors found = unpacked(packing, summed);
    const Tensors next = optimized(found);

    Tensors outputs{{"applied", cast(applied, DType::i32)}};
    for (const auto& [name, value] : found) {
      if (!is_state(name) && !name.starts_with(kGradient)) outputs.set(name, value);
    }
    for (const auto& [name, before] : inputs) {
      if (is_state(name))
        outputs.set(name, next.contains(name) ? where(applied, next[name], before) : before);
    }
    if (recipe.compute == DType::f16) {
      outputs.merge(update_loss_scale(inputs.under(kScaler), applied), kScaler);
      outputs.set("loss_scale", inputs["scaler.scale"]);
    }
    return outputs;
  }

  // As in fastai, the norms of frozen groups go on training.
  Tensors trained_params(const Tensors& weights) const {
    Tensors params;
    for (const auto& [name, variable] : model.variables) {
      const bool is_frozen =
          group_of(name, groups) < frozen_groups && !belongs_to_norm(name, model.variables);
      if (variable.trained && !is_frozen) params.set(name, weights[name]);
    }
    return params;
  }

  // Of what a step finds: the gradients, and the model's carried state.
  Packing packing_of_found() const {
    Dict<Variable> found;
    for (const auto& [name, param] : trained_params(inputs.under(kModel)))
      found.set(std::string(kGradient) + name, {param.shape()});
    for (const auto& [name, variable] : model.variables) {
      if (!variable.trained && !variable.is_fixed) found.set(std::string(kModel) + name, variable);
    }
    return packing_of_state(found);
  }

  // Those that are summed over the devices while the backward pass runs. With accumulation that sends them
  // once for each micro-batch, which only shards are worth. CPU hosts send everything as one message.
  graph::Summed gradients_to_sum_early() const {
    const graph::Trace& trace = graph::current_trace();
    graph::Summed early;
    if (trace.devices == 1 || trace.processes > 1 || (layout.micro_batches > 1 && axes.empty())) return early;
    for (const auto& [name, param] : trained_params(inputs.under(kModel))) {
      if (!graph::is_small(param.shape()))
        early.set(std::string(kGradient) + name,
                  axes.contains(name) ? std::optional(axes[name]) : std::nullopt);
    }
    return early;
  }

  // The state that a step changes by itself: batch norm's statistics, and its own.
  Tensors carried_state(const Tensors& weights, const Tensors& own) const {
    Tensors carried;
    for (const auto& [name, variable] : model.variables) {
      if (!variable.trained && !variable.is_fixed) carried.set(std::string(kModel) + name, weights[name]);
    }
    for (const auto& [name, variable] : step.state) carried.set(std::string(kStepState) + name, own[name]);
    return carried;
  }

  // One micro-batch's totals and gradients, and the carried state after it.
  Tensors run_step(const Tensors& weights, const Tensors& carried, const Tensors& rows,
                   const Key& key) const {
    const Pass pass{.training = true,
                    .compute = recipe.compute,
                    .key = key,
                    .scalars = inputs.under(kScheduled),
                    .sync_batch_norm = recipe.sync_batch_norm || layout.needs_sync_batch_norm(),
                    .mask = layout.samples() < layout.rows() ? rows["rows.mask"] : Tensor(),
                    .grad_checkpointing = recipe.grad_checkpointing || !axes.empty(),
                    .freeze_batch_norm = recipe.freeze_batch_norm};
    Tensors own = carried.under(kStepState);
    Step::Impl running{.recipe = recipe,
                       .own = Scope(own, pass),
                       .pass = pass,
                       .weights = weights,
                       .frozen = inputs.under(kFrozen),
                       .samples = inputs["samples"],
                       .params = trained_params(weights),
                       .loss_scale = recipe.compute == DType::f16 ? inputs["scaler.scale"] : Tensor()};
    running.weights.merge(carried.under(kModel));
    running.run(recipe.step, rows);

    own.merge(running.own.updates());
    Tensors found = running.totals;
    found.merge(*running.gradients, kGradient);
    found.merge(carried_state(running.weights, own));
    return found;
  }

  // A GPU's host waits for each turn of a loop whose count is not a constant. So a short last update takes
  // every turn, and discards what it finds in those that have no samples.
  Tensors over_micro_batches(const Tensors& own) const {
    const Key key(inputs["key"]);
    const Tensor stream = replica_id() * layout.micro_batches;
    const auto find = [&](const Tensors& carried, const Tensors& rows, const Tensor& number) {
      const auto run = [&] {
        return run_step(whole_weights(inputs, own, axes), carried, rows, key.fold(number));
      };
      return packed(packing,
                    summed_early.empty() ? run() : graph::with_overlapped_collectives(run, summed_early));
    };
    Tensors start = carried_state(inputs.under(kModel), inputs.under(kStepState));
    if (layout.micro_batches == 1) return find(start, own, stream);

    for (const auto& [name, dtype] : step.totals) start.set(name, full({}, 0, dtype));
    for (const auto& [name, param] : trained_params(inputs.under(kModel)))
      start.set(std::string(kGradient) + name,
                zeros_like(axes.contains(name) ? own[std::string(kModel) + name] : param));
    return loop(layout.micro_batches, packed(packing, start), [&](const Tensors& so_far, Tensor i) {
      Tensors rows;
      for (const auto& [name, all] : split_inputs(own)) {
        if (name != "requests")
          rows.set(name, dynamic_slice(all, i * layout.device_batch, layout.device_batch));
      }
      const Tensor has_samples = cast(i, DType::f32) < inputs["micro_batches"];
      Tensors found = find(unpacked(packing, so_far), rows, stream + i);
      for (const auto& [name, before] : so_far)
        found.set(name, where(has_samples, is_state(name) ? found[name] : before + found[name], before));
      return found;
    });
  }

  // Doing this at each update equals what timm's --dist-bn does after each epoch. Counts are alike
  // everywhere.
  Tensors over_devices(Tensors found, const Tensors& own) const {
    Tensors shares;
    for (const auto& [name, value] : found) {
      if (summed_early.contains(name)) continue;
      if (!is_state(name)) {
        shares.set(name, value);
      } else if (is_float(value.dtype())) {
        const bool takes_first = recipe.broadcast_batch_norm && name.starts_with(kModel);
        shares.set(name, takes_first ? where(equal(replica_id(), 0), value, 0) : value / replica_count());
      }
    }
    found.merge(combine_devices(shares, own));
    return found;
  }

  // The optimizer works on whole tensors, outside the devices' region, so its state can lie in shards.
  Tensors optimized(const Tensors& found) const {
    const Tensors scalars = inputs.under(kScheduled);
    const Scope optimizer(inputs.under(kOptimizer), {.training = true, .scalars = scalars});
    Tensors weights = inputs.under(kModel);
    for (const auto& [name, update] :
         recipe.optimizer(optimizer, found.under(kGradient), trained_params(inputs.under(kModel)))) {
      const std::string scale = fmt::format("lr_scale.{}", group_of(name, groups));
      weights.set(name, weights[name] + (scalars.contains(scale) ? update * scalars[scale] : update));
    }
    weights.merge(found.under(kModel));

    Tensors next;
    next.merge(weights, kModel);
    next.merge(found.under(kStepState), kStepState);
    next.merge(optimizer.updates(), kOptimizer);
    if (recipe.ema) next.merge(update_ema(inputs.under(kEma), weights, *recipe.ema), kEma);
    return next;
  }
};

}  // namespace

TensorFn training_program(const Recipe& recipe, const ModelOutline& model, const StepOutline& step,
                          const BatchLayout& layout, int frozen_groups) {
  return [=](const Tensors& inputs) {
    return Update{recipe, model, step, layout, frozen_groups, inputs}.traced();
  };
}

}  // namespace sculler
