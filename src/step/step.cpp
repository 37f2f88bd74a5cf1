#include "step/step.h"

#include "base/errors.h"
#include "checkpoint/adapters.h"
#include "graph/graph.h"
#include "graph/overlap.h"
#include "graph/primitives.h"
#include "graph/region.h"
#include "nn/losses.h"
#include "sculler/graph/collectives.h"
#include "sculler/graph/gradient.h"
#include "sculler/graph/ops.h"
#include "step/mixing.h"

namespace sculler {
namespace {

// A model's values, of which a grey one takes the mean.
Tensor per_channel(const std::vector<double>& values, const Tensor& images) {
  const Tensor all = vector_of(values);
  return all.dim(0) == images.dim(-1) ? all : mean(all);
}

Tensor normalized(const Tensor& images, const Preprocessing& input) {
  return (images - per_channel(input.mean, images)) / per_channel(input.std, images);
}

// Erasing fills a box with what is standard noise once it is normalised.
Tensor with_erasures(const Tensor& images, const Tensors& drawn, const Recipe& recipe, const Key& key) {
  const Preprocessing& input = recipe.model.info().input;
  const Tensor erased = erase(normalized(images, input), drawn, recipe.mixing.remode, key);
  return erased * per_channel(input.std, images) + per_channel(input.mean, images);
}

// [rows, views, ...] as each view of the rows in turn.
Tensor views_in_turn(const Tensor& images) {
  if (images.rank() == 4) return images;
  return reshape(transpose(images, {1, 0, 2, 3, 4}), {-1, images.dim(2), images.dim(3), images.dim(4)});
}

Batch prepared(const Step::Impl& step, const Tensors& inputs) {
  const Recipe& recipe = step.recipe;
  Batch batch = inputs.under(kRows);
  const Tensors drawn = inputs.under(kDrawn);
  Tensor levels = cast(views_in_turn(batch["image"]), DType::f32);
  if (!batch.contains("target") && recipe.task.target)
    batch.set("target", recipe.task.target(batch, step.pass.training ? recipe.smoothing : 0));
  if (drawn.contains("blend")) {
    levels = mix_images(levels, drawn);
    batch.set("target", mix_targets(batch["target"], drawn));
  }
  const Tensor images = levels / 255;
  batch.set("image", drawn.contains("erase")
                         ? with_erasures(images, drawn, recipe, step.pass.key->fold("erase"))
                         : images);
  return batch;
}

void expect_outside_loops(const Step::Impl& step, Name call, Name repair) {
  if (graph::current_block() != step.block)
    refuse("Step::{} was called inside a loop or a branch; {}", call, repair);
}

Tensor masked_sum(const Step::Impl& step, Name call, Tensor per_row) {
  if (per_row.dims() != step.mask.dims()) {
    graph::reject(call, {per_row},
                  fmt::format("it takes one value for each of the {} rows; reduce the other axes first",
                              step.mask.dim(0)));
  }
  return sum(where(step.mask > 0, cast(per_row, is_float(per_row.dtype()) ? DType::f32 : DType::i32), 0));
}

Tensor run_model(const Model& model, const Scope& scope, const Tensor& image, bool features) {
  if (features && !model.info().features)
    refuse("this model does not say what its features are; set ModelInfo::features");
  const Tensor x = normalized(image, model.info().input);
  return features ? model.info().features(scope, x) : model(scope, x);
}

std::array<int64_t, 2> own_size_of(const Model& model) {
  return {model.info().input.height, model.info().input.width};
}

// The edges are repeated.
Tensor shifted(const Tensor& images, int axis, int direction) {
  const int64_t side = images.dim(axis);
  return graph::take_within(images, axis,
                            clamp(arange(side) + direction * std::max<int64_t>(1, side / 32), 0, side - 1));
}

// Each of `count` views of the rows in turn.
Tensor test_views(const Tensor& images, int count) {
  constexpr std::array<std::array<int, 2>, kMostTestViews / 2> kShifts{
      {{0, 0}, {1, 1}, {-1, -1}, {1, -1}, {-1, 1}}};
  std::vector<Tensor> views{images};
  for (int view = 1; view < count; ++view) {
    const auto [down, across] = kShifts.at(view / 2);
    views.push_back(view % 2 == 1 ? flip(views.back(), {2}) : shifted(shifted(images, 1, down), 2, across));
  }
  return concatenate(views, 0);
}

Tensor mean_of_views(const Tensor& outputs, int count) {
  Dims dims = outputs.dims();
  dims[0] /= count;
  dims.insert(dims.begin(), count);
  return mean(reshape(cast(outputs, DType::f32), dims), {0});
}

}  // namespace

bool Step::training() const { return impl_.pass.training; }

Tensor Step::forward(Tensor image, const Forward& options) {
  Pass pass = impl_.pass;
  pass.key = pass.key->fold("model");
  pass.training = options.training.value_or(training() && options.model.empty());
  if (!options.model.empty()) {
    const Model& frozen = impl_.recipe.frozen[options.model].model;
    pass.own_size = own_size_of(frozen);
    return run_model(frozen, Scope(impl_.frozen.under(options.model + "."), pass), image, options.features);
  }

  Tensors weights = impl_.weights;
  for (const auto& [name, param] : options.params) {
    if (weights[name].shape() != param.shape())
      graph::reject("Step::forward", {weights[name], param}, name + " differs from the model's");
    weights.set(name, param);
  }
  // A step may pass several views of its rows at once.
  if (!pass.mask.empty()) pass.mask = concatenate(std::vector(image.dim(0) / pass.mask.dim(0), pass.mask), 0);
  pass.own_size = own_size_of(impl_.recipe.model);
  const Scope scope(impl_.recipe.lora > 0 ? with_adapters_merged(weights) : weights, pass);
  if (const int views = impl_.recipe.tta; views > 1 && !training())
    return mean_of_views(run_model(impl_.recipe.model, scope, test_views(image, views), options.features),
                         views);
  const Tensor output = run_model(impl_.recipe.model, scope, image, options.features);
  if (options.update_state && !scope.updates().empty()) {
    expect_outside_loops(
        impl_, "forward",
        "pass {.training = false} or {.update_state = false} there, to leave batch norm's statistics alone");
    impl_.weights.merge(scope.updates());
  }
  return output;
}

Tensor Step::loss(Tensor logits, const Batch& batch) const { return impl_.recipe.loss(logits, batch); }

Tensor Step::mean(Tensor per_row) const {
  return cast(masked_sum(impl_, "Step::mean", per_row), DType::f32) / impl_.samples;
}

Tensor Step::scalar(Name name) const {
  if (!impl_.pass.scalars.contains(name))
    refuse("a step has no scalar {}; add it to Recipe::schedules, which only a training step reads", name);
  return impl_.pass.scalars[name];
}

Key Step::key(Name name) const { return impl_.pass.key->fold("step").fold(name); }

const Tensors& Step::params() const { return impl_.params; }

Tensors Step::gradients(Tensor loss) {
  if (impl_.first_loss.empty() && graph::current_block() == impl_.block) impl_.first_loss = loss;
  if (impl_.is_rehearsal) return impl_.params;
  const Tensor& scale = impl_.loss_scale;
  Tensors gradients;
  for (const auto& [name, gradient] : grad(scale.empty() ? loss : loss * scale, impl_.params)) {
    gradients.set(name, stop_gradient(scale.empty() ? gradient : gradient / scale));
  }
  return gradients;
}

void Step::apply(const Tensors& gradients) {
  if (!training())
    refuse("Step::apply was called in an evaluation step, which changes no weights; leave it out");
  if (impl_.gradients) refuse("Step::apply was called twice; add the gradients up, and apply them once");
  expect_outside_loops(impl_, "apply", "return the gradients from it, and apply them afterwards");
  impl_.gradients.emplace();
  for (const auto& [name, param] : impl_.params) impl_.gradients->set(name, zeros_like(param));
  for (const auto& [name, gradient] : gradients) {
    if (gradient.shape() != impl_.params[name].shape())
      graph::reject("Step::apply", {gradient, impl_.params[name]}, name + " and its gradient differ");
    impl_.gradients->set(name, gradient);
  }
}

Scope Step::scope() const { return impl_.own; }

void Step::record(Name name, Tensor per_row) { record_ratio(name, per_row, impl_.mask > 0); }

void Step::record_ratio(Name name, Tensor amount, Tensor out_of) {
  expect_outside_loops(impl_, "record", "return the value from it, and record it afterwards");
  const std::string sum_name = fmt::format("{}{}", kSum, name);
  if (impl_.totals.contains(sum_name) || name == "samples")
    refuse("there is a metric {} already; give each its own name", name);
  impl_.totals.set(sum_name, masked_sum(impl_, "Step::record", amount));
  impl_.totals.set(fmt::format("{}{}", kCount, name), masked_sum(impl_, "Step::record", out_of));
}

void Step::emit(Name name, Tensor per_row) {
  if (training())
    refuse("Step::emit was called in a training step; use record, or emit from an evaluation step");
  if (impl_.emitted.contains(name) || name == "index")
    refuse("there is an output {} already; give each its own name", name);
  if (per_row.rank() == 0 || per_row.dim(0) != impl_.mask.dim(0))
    graph::reject("Step::emit", {per_row}, "its first axis must be the batch's rows");
  impl_.emitted.set(name, size_of(per_row.dtype()) == 2 ? cast(per_row, DType::f32) : per_row);
}

void supervised_step(Step& step, const Batch& batch) {
  const Tensor loss = step.loss(step.forward(batch["image"]), batch);
  step.apply(step.gradients(step.mean(loss)));
  step.record("loss", loss);
}

void Step::Impl::run(const StepFn& function, const Tensors& inputs) {
  Batch batch = prepared(*this, inputs);
  mask = batch["mask"];
  block = graph::current_block();
  Step step(*this);
  if (pass.training && recipe.augment) batch = recipe.augment(step, batch);
  pass.inputs = batch;
  function(step, batch);
  if (!pass.training) return;
  if (!gradients)
    refuse("the training step changed nothing; end it with step.apply(step.gradients(step.mean(loss)))");
  if (!totals.contains("sum.loss")) {
    totals.set("sum.loss", first_loss.empty() ? full({}, 0) : cast(first_loss, DType::f32) * samples);
    totals.set("count.loss", masked_sum(*this, "loss", mask > 0));
  }
}

StepOutline outline_of(const StepFn& step, bool training, const Recipe& recipe, const ModelOutline& model,
                       const Dict<Shape>& inputs) {
  StepOutline outline;
  const auto rehearse = [&](const Scope& own) {
    Tensors zeros;
    for (const auto& [name, shape] : inputs) zeros.set(name, full(shape.dims, 0, shape.dtype));
    const Pass pass{.training = training,
                    .compute = recipe.compute,
                    .key = own.pass().key,
                    .scalars = zeros.under(kScheduled),
                    .mask = zeros["rows.mask"],
                    .freeze_batch_norm = recipe.freeze_batch_norm};
    Step::Impl rehearsal{.recipe = recipe,
                         .own = own,
                         .pass = pass,
                         .weights = {},
                         .frozen = zeros.under(kFrozen),
                         .samples = full({}, 1),
                         .is_rehearsal = true};
    for (const auto& [name, variable] : model.variables) {
      rehearsal.weights.set(name, full(variable.shape.dims, 0, variable.shape.dtype));
      if (variable.trained) rehearsal.params.set(name, rehearsal.weights[name]);
    }
    rehearsal.run(step, zeros);
    for (const auto& [name, total] : rehearsal.totals) outline.totals.set(name, total.dtype());
    return Tensors();
  };
  outline.state =
      declare([&](Scope own) { per_device([&](const Tensors& /*none*/) { return rehearse(own); }, {}); },
              recipe.compute);
  for (const auto& [name, variable] : outline.state) {
    if (variable.trained)
      refuse("{}: a step's own scope holds state alone; put a layer that is trained into the model", name);
  }
  return outline;
}

Tensors split_inputs(const Tensors& inputs) {
  Tensors split;
  for (const auto& [name, input] : inputs) {
    if (name.starts_with(kRows) || name.starts_with(kDrawn) || name == "requests") split.set(name, input);
  }
  return split;
}

Tensors on_each_device(const TensorFn& body, const Tensors& inputs, const PerDevice& options,
                       const Dict<int>& axes) {
  Dict<int> shard_axes;
  shard_axes.merge(axes, kModel);
  Tensors operands = split_inputs(inputs);
  for (const auto& [name, axis] : shard_axes) operands.set(name, inputs[name]);
  shard_axes.merge(axes, kGradient);
  return graph::per_device_with_shards(body, operands, options, shard_axes);
}

Tensors whole_weights(const Tensors& inputs, const Tensors& own_inputs, const Dict<int>& axes) {
  Tensors weights = inputs.under(kModel);
  for (const auto& [name, part] : own_inputs.under(kModel))
    weights.set(name, graph::all_gather(part, axes[name]));
  return weights;
}

Tensors combine_devices(const Tensors& found, const Tensors& own_inputs) {
  Tensors combined = graph::sum_over_devices(found);
  if (own_inputs.contains("requests"))
    combined.set("agreed_requests", all_reduce(own_inputs["requests"], Reduce::max));
  return combined;
}

TensorFn evaluation_program(const StepFn& step, const Recipe& recipe, const ModelOutline& model) {
  return [=](const Tensors& inputs) {
    const Dict<int> axes = weight_axes(recipe, model.variables);
    PerDevice region{.split = split_inputs(inputs).names()};
    const auto evaluate = [&](const Tensors& own) {
      const Pass pass{.compute = recipe.compute,
                      .key = Key(inputs["key"]).fold(replica_id()),
                      .grad_checkpointing = !axes.empty()};
      Step::Impl evaluation{.recipe = recipe,
                            .own = Scope(inputs.under(kStepState), pass),
                            .pass = pass,
                            .weights = whole_weights(inputs, own, axes),
                            .frozen = inputs.under(kFrozen),
                            .samples = inputs["samples"]};
      evaluation.run(step, own);
      evaluation.totals.set("samples", masked_sum(evaluation, "samples", evaluation.mask > 0));
      Tensors outputs = combine_devices(evaluation.totals, own);
      outputs.merge(evaluation.emitted, kEmitted);
      for (const auto& [name, value] : evaluation.emitted)
        region.split.push_back(std::string(kEmitted) + name);
      return outputs;
    };
    const auto overlapped = [&](const Tensors& own) {
      return axes.empty() ? evaluate(own) : graph::with_overlapped_collectives([&] { return evaluate(own); });
    };
    // per_device reads which outputs are split once the body has been traced.
    return on_each_device(overlapped, inputs, region, axes);
  };
}

}  // namespace sculler
