#include "step/inputs.h"

#include "base/errors.h"
#include "checkpoint/weights.h"
#include "data/sizes.h"
#include "step/mixing.h"
#include "step/update.h"

namespace sculler {
namespace {

StepInputs common_inputs(const HostBatch& batch, Random random, int devices,
                         const std::optional<Requests>& requests) {
  const std::vector key{static_cast<uint32_t>(random.bits()), static_cast<uint32_t>(random.bits())};
  StepInputs inputs{
      .split = {},
      .replicated = {{"key", Array::of(key, {2})}, {"samples", Array::scalar<float>(batch.positions)}}};
  inputs.split.merge(batch.arrays, kRows);
  if (!requests) return inputs;
  const Array each(DType::i32, {devices, std::ssize(requests->values)});
  std::ranges::copy(requests->values, each.values<int32_t>().begin());
  inputs.split.set("requests", each);
  return inputs;
}

}  // namespace

StepInputs training_inputs(const Recipe& recipe, const HostBatch& batch, const BatchLayout& layout,
                           const Occasion& occasion, const std::vector<int>& places,
                           const std::optional<Requests>& requests) {
  const Progress& progress = occasion.progress;
  const Random random = Random(recipe.seed + occasion.fit * 1'000'003ULL)
                            .fold("step")
                            .fold(progress.epoch)
                            .fold(progress.update);
  StepInputs inputs = common_inputs(batch, random, std::ssize(places), requests);
  for (const auto& [name, value] : occasion.scheduled)
    inputs.replicated.set(std::string(kScheduled) + name, Array::scalar<float>(value));
  if (layout.micro_batches > 1)
    inputs.replicated.set("micro_batches", Array::scalar<float>(batch.micro_batches));
  inputs.split.merge(
      draw_batch_augmentation(recipe.mixing, batch.arrays, layout, progress.epoch, random, places), kDrawn);
  return inputs;
}

// The seed is left out, so that a checkpoint scores as it did in training.
StepInputs evaluation_inputs(const HostBatch& batch, int64_t number, int devices,
                             const std::optional<Requests>& requests) {
  return common_inputs(batch, Random(0).fold("evaluation").fold(number), devices, requests);
}

Arrays frozen_weights(const Recipe& recipe) {
  Arrays all;
  for (const auto& entry : recipe.frozen) {
    const auto match = [&] {
      return match_weights(outline_of(entry.second.model).variables, entry.second.weights);
    };
    all.merge(at_place("the frozen model " + entry.first, match), fmt::format("{}{}.", kFrozen, entry.first));
  }
  return all;
}

Dict<Shape> shapes_on_device(const StepInputs& inputs, const Arrays& frozen, int64_t rows) {
  Dict<Shape> shapes;
  for (const auto& [name, array] : inputs.split) {
    Shape shape = array.shape();
    shape.dims[0] = rows;
    shapes.set(name, shape);
  }
  for (const Arrays* whole : {&inputs.replicated, &frozen}) {
    for (const auto& [name, array] : *whole) shapes.set(name, array.shape());
  }
  return shapes;
}

Packing packing_of_inputs(const StepInputs& inputs) {
  Dict<Shape> shapes;
  for (const auto& [name, array] : inputs.replicated) shapes.set(name, array.shape());
  return packing_of(shapes, [](Name /*name*/) { return "scalars"; });
}

TrainingStep build_training_step(const Recipe& recipe, const StepInputs& inputs, const Arrays& frozen,
                                 const BatchLayout& layout, int frozen_groups) {
  const ModelOutline model = outline_of(recipe);
  const StepOutline step = outline_of(recipe.step, /*training=*/true, recipe, model,
                                      shapes_on_device(inputs, frozen, layout.device_batch));
  Dict<Variable> state;
  state.merge(model.variables, kModel);
  state.merge(training_variables(recipe, model.variables));
  state.merge(step.state, kStepState);
  Packing packing = packing_of_state(state);
  packing.merge(packing_of_inputs(inputs));
  const TensorFn update = training_program(recipe, model, step, layout, frozen_groups);
  return {[=](const Tensors& given) { return packed(packing, update(unpacked(packing, given))); }, state};
}

HostBatch synthetic_batch(const LoaderOptions& options, int64_t classes, const Arrays& sample) {
  const BatchLayout& layout = options.layout;
  const int64_t devices = options.local_devices.empty() ? layout.devices : std::ssize(options.local_devices);
  const int64_t rows = devices * layout.micro_batches * layout.device_batch;
  Dims dims{rows, options.input.height, options.input.width, options.input.channels};
  if (options.views > 1) dims.insert(dims.begin() + 1, options.views);
  Arrays arrays{{"image", Array(DType::u8, dims)},
                {"label", Array(DType::i32, {rows})},
                {"mask", Array::of(std::vector<float>(rows, 1), {rows})}};
  Random random(0);
  for (uint8_t& level : arrays["image"].values<uint8_t>()) level = random.bits();
  for (int32_t& label : arrays["label"].values<int32_t>()) label = random.below(classes);
  for (const auto& [name, field] : sample) {
    dims = field.dims();
    dims.insert(dims.begin(), rows);
    arrays.set(name, Array(field.dtype(), dims));
    for (int64_t row = 0; row < rows; ++row)
      std::ranges::copy(field.bytes(), arrays[name].rows(row, 1).bytes().begin());
  }
  return {.arrays = arrays, .positions = layout.rows(), .micro_batches = layout.micro_batches};
}

std::vector<std::string> evaluation_metrics(const Recipe& recipe, const Arrays& sample) {
  constexpr int kRowsTraced = 2;
  const StepInputs inputs = evaluation_inputs(
      synthetic_batch({.layout = {kRowsTraced}, .input = recipe.model.info().input}, 1, sample), 0, 1,
      std::nullopt);
  const Dict<Shape> shapes = shapes_on_device(inputs, frozen_weights(recipe), kRowsTraced);
  return outline_of(recipe.eval_step, /*training=*/false, recipe, outline_of(recipe), shapes)
      .totals.under(kSum)
      .names();
}

lower::Module lower_training_step(const Recipe& recipe, LoaderOptions loading, const Arrays& sample,
                                  bool has_several_hosts, const lower::Lowerings& overrides) {
  loading = std::ranges::max(options_by_size(loading), {}, [](const LoaderOptions& one) {
    return int64_t{one.layout.device_batch} * one.input.height * one.input.width;
  });
  // One device's inputs give the shapes, without filling a whole pod's batch.
  const BatchLayout& layout = loading.layout;
  loading.local_devices = {0};
  Occasion occasion;
  for (const auto& [name, schedule] : recipe.schedules) occasion.scheduled.set(name, 0);
  const StepInputs inputs =
      training_inputs(recipe, synthetic_batch(loading, 1, sample), layout, occasion, {0},
                      has_several_hosts ? std::optional(Requests()) : std::nullopt);
  const Arrays frozen = frozen_weights(recipe);
  const TrainingStep step = build_training_step(recipe, inputs, frozen, layout, /*frozen_groups=*/0);
  const StateLayout state(step.state);
  lower::Signature signature;
  for (const auto& [name, shape] : state.buffers) {
    lower::Port port{shape};
    if (starts_with_any(name, sharded_prefixes(recipe)) && !state.packing.contains(name))
      port.shard_axis = lower::shard_axis_for(shape.dims, layout.devices);
    signature.set(name, port);
  }
  for (const auto& [name, array] : inputs.split) {
    Shape whole = array.shape();
    whole.dims[0] *= layout.devices;
    signature.set(name, {whole, Placement::split});
  }
  for (const Arrays& whole : {packed(packing_of_inputs(inputs), inputs.replicated), frozen}) {
    for (const auto& [name, array] : whole) signature.set(name, {array.shape()});
  }
  return lower::lower(step.function, signature,
                      {.devices = layout.devices, .overrides = overrides, .donate = state_prefixes()});
}

}  // namespace sculler
