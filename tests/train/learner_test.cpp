#include "sculler/train/learner.h"

#include <thread>

#include "checkpoint/weights.h"
#include "runtime/target.h"
#include "sculler/nn/layers.h"
#include "sculler/tasks/tasks.h"
#include "step/inputs.h"
#include "support/tensors.h"
#include "train/economy.h"
#include "train/pipeline.h"

namespace sculler::testing {
namespace {

const Preprocessing kPixel{.height = 1, .width = 1, .channels = 1, .crop_pct = 1, .mean = {0}, .std = {1}};

// A black picture gives a loss that is not finite.
Tensor fragile_model(Scope s, Tensor x) { return linear(s / "fc", batch_norm(s / "bn", log(flatten(x))), 2); }

HostBatch batch_of(const std::vector<uint8_t>& pixels) {
  HostBatch batch =
      synthetic_batch({.layout = {.device_batch = static_cast<int>(pixels.size())}, .input = kPixel}, 2);
  std::ranges::copy(pixels, batch.arrays["image"].values<uint8_t>().begin());
  return batch;
}

TEST(Learner, ANonFiniteUpdateOnOneDeviceChangesNothingOnAny) {
  Learner learner(cpu_devices(2), {.model = {fragile_model, {.input = kPixel}}, .ema = EmaOptions()});
  const auto state_after = [&](const std::vector<uint8_t>& pixels) {
    learner.train_step(batch_of(pixels), {.device_batch = 2, .devices = 2}, {});
    return digest_of(learner.checkpoint().state);
  };
  const std::string before = state_after({10, 20, 30, 40});
  EXPECT_EQ(state_after({10, 20, 30, 0}), before);
  EXPECT_NE(state_after({10, 20, 30, 40}), before);
  EXPECT_EQ(learner.compiles(), 1);
}

std::vector<EpochRow> fit_with_black_pictures(int64_t black) {
  const auto read = [=](int64_t i) {
    return Sample{.pixels = Array::of<uint8_t>({static_cast<uint8_t>(i < black ? 0 : i)}, {1, 1, 1})};
  };
  const Dataset dataset{
      .size = 80, .label = [](int64_t i) { return static_cast<int32_t>(i % 2); }, .read = read};
  Learner learner(cpu_devices(), {.model = {fragile_model, {.input = kPixel}}});
  Loaders data = learner.loaders(dataset, {}, {.global_batch_size = 2});
  return learner.fit(data, 1);
}

TEST(Learner, CountsAFewSkippedUpdatesAndStopsAtMany) {
  EXPECT_EQ(fit_with_black_pictures(1)[0].train["skipped_updates"], 1);
  try {
    fit_with_black_pictures(12);
    FAIL() << "it went on";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::outcome) << error.what();
  }
}

TEST(Learner, AShortLastUpdateAveragesOverWhatItHas) {
  const auto weights_after = [&](HostBatch batch, const BatchLayout& layout) {
    Learner learner(
        cpu_devices(),
        {.model = {fragile_model, {.input = kPixel}}, .optimizer = sgd(), .schedules = {{"lr", flat(0.1)}}});
    batch.positions = 3;
    learner.train_step(batch, layout, {});
    return learner.weights();
  };
  const HostBatch padded = batch_of({10, 20, 90, 0, 0, 0});
  HostBatch exact;
  for (const auto& [name, array] : padded.arrays) exact.arrays.set(name, array.rows(0, 3));
  const Arrays expected = weights_after(exact, {.device_batch = 3});
  const Arrays actual = weights_after(padded, {.device_batch = 3, .micro_batches = 2});
  for (const char* name : {"fc.weight", "bn.running_var"})
    EXPECT_LT(relative_error(actual[name], expected[name]), 1e-6);
}

TEST(Learner, UploadsABatchBeforeItLaunchesTheOneAhead) {
  const Devices devices = cpu_devices();
  const Dataset dataset{.size = 6,
                        .label = [](int64_t /*i*/) { return 0; },
                        .read = [](int64_t /*i*/) { return Sample{.pixels = Array(DType::u8, {1, 1, 1})}; }};
  Loader loader(dataset, {.layout = {.device_batch = 1}, .input = kPixel, .threads = 1});
  std::string events;
  Requests pending;
  const auto stage = [&](const HostBatch& /*batch*/, int64_t number,
                         const std::optional<Requests>& /*none*/) {
    events += "u" + std::to_string(number);
    return [&, number] {
      events += "L" + std::to_string(number);
      return devices.replicate({{"result", Array::scalar(0)}});
    };
  };
  const auto finish = [&](const Arrays& /*results*/, const std::vector<int64_t>& /*indices*/,
                          const Pace& pace) {
    events += ".";
    pending[Requests::stop] = pace.batch == 1 ? 1 : 0;
  };
  Pipeline pipeline(devices, loader, 0, 0, pending, stage, finish);
  EXPECT_TRUE(pipeline.run_until(6).any());
  EXPECT_EQ(events, "u0u1L0u2L1.u3L2.L3..");
  EXPECT_EQ(pipeline.next(), 4);
}

// With more layers it has more vectors, and no more matrices.
Recipe recipe_of_norms(int layers) {
  const auto forward = [=](Scope s, Tensor x) {
    x = linear(s / "fc", flatten(x), 2);
    for (int i = 0; i < layers; ++i) x = batch_norm(s / i, x);
    return x;
  };
  return with_task({.model = {forward, {.input = kPixel}}, .classes = {"a", "b"}, .ema = EmaOptions()});
}

lower::Module lowered(const Recipe& recipe, const BatchLayout& layout) {
  return lower_training_step(recipe, {.layout = layout, .input = kPixel}, {}, /*has_several_hosts=*/false,
                             {});
}

TEST(TrainingStep, TakesNoMoreBuffersAndUpdatesForMoreVectors) {
  const auto buffers_and_updates = [](int layers) {
    const lower::Module module = lowered(recipe_of_norms(layers), {.device_batch = 4});
    // Only Adam takes a square root.
    int roots = 0;
    for (size_t at = 0; (at = module.text.find("stablehlo.sqrt", at + 1)) != std::string::npos;) ++roots;
    return std::pair(module.donated.size(), roots);
  };
  EXPECT_EQ(buffers_and_updates(20), buffers_and_updates(1));
  EXPECT_GT(buffers_and_updates(1).second, 0);
}

TEST(TrainingStep, AccumulatesInALoopWhoseCountAGpuKnows) {
  const lower::Module module = lowered(recipe_of_norms(1), {.device_batch = 4, .micro_batches = 3});
  EXPECT_FALSE(compile_for(find_target("h100"), 1, module).traffic->is_partial);
}

// As in SAM, it moves the weights by each device's own gradient, over the norm of the whole of that.
void step_from_uphill(Step& step, const Batch& batch) {
  const auto gradients_at = [&](const Tensors& params) {
    return step.gradients(step.mean(step.loss(step.forward(batch["image"], {.params = params}), batch)));
  };
  Tensors uphill;
  for (const auto& [name, gradient] : gradients_at({}))
    uphill.set(name, step.params()[name] + gradient * rsqrt(sum(gradient * gradient) + 1e-12));
  step.apply(gradients_at(uphill));
}

TEST(Learner, ShowsAStepOfItsOwnWholeWeightsAndGradientsUnderSharding) {
  const auto block = [](Scope s, Tensor x) { return tanh(linear(s / "fc", x, 64)); };
  const auto forward = [=](Scope s, Tensor x) {
    return linear(s / "head", recomputed(s / 2, recomputed(s / 1, block(s / 0, flatten(x)), block), block),
                  2);
  };
  const auto weights_after = [&](bool shard_weights) {
    Learner learner(cpu_devices(2), {.model = {forward, {.input = kPixel}},
                                     .optimizer = sgd(),
                                     .schedules = {{"lr", flat(1)}},
                                     .step = step_from_uphill,
                                     .shard_weights = shard_weights});
    learner.train_step(batch_of({10, 200, 90, 40}), {.device_batch = 2, .devices = 2}, {});
    return learner.weights();
  };
  const Arrays whole = weights_after(false);
  for (const auto& [name, weight] : weights_after(true))
    EXPECT_LT(relative_error(weight, whole[name]), 1e-5) << name;
}

TEST(Economy, FollowsFromWhatTakesTheMemory) {
  const auto advice = [](const BatchLayout& layout, int64_t state, int64_t temporary) {
    const auto wanted =
        economized({layout}, {.memory_bytes = state + temporary, .temporary_bytes = temporary}, 100);
    return wanted ? options_for(*wanted, {layout}) : "none";
  };
  EXPECT_EQ(advice({.device_batch = 256}, 10, 300), "`batch_size` 64 `grad_accum_steps` 4");
  EXPECT_EQ(advice({.device_batch = 256, .global_batch = 256}, 10, 300), "`batch_size` 64");
  EXPECT_EQ(advice({.device_batch = 256, .devices = 8}, 90, 30), "`shard_weights`");
  EXPECT_EQ(advice({.device_batch = 256}, 120, 30), "none");
}

Dict<double> scores_of_logits(const std::vector<float>& logits, const std::vector<int32_t>& labels,
                              int devices) {
  const auto constant_model = [&](Scope /*s*/, Tensor x) {
    return broadcast_to(floats(logits), {x.dim(0), std::ssize(logits)});
  };
  const Dataset dataset{.size = std::ssize(labels),
                        .name = [](int64_t i) { return std::to_string(i); },
                        .label = [&](int64_t i) { return labels[i]; },
                        .read = [](int64_t /*i*/) { return Sample{.pixels = Array(DType::u8, {1, 1, 1})}; }};
  Learner learner(cpu_devices(devices), {.model = {constant_model, {.input = kPixel}}});
  Loader loader = learner.evaluation_loader(dataset, 2);
  return learner.validate(loader);
}

TEST(Learner, ScoresEachSampleOnceAndGivesNoCreditForTiesOrNan) {
  for (const int devices : {1, 4}) {
    const Dict<double> tied = scores_of_logits(std::vector<float>(10), {0, 1, 4, 5, 9}, devices);
    EXPECT_EQ(std::tuple(tied["samples"], tied["top1"], tied["top5"]), std::tuple(5.0, 20.0, 60.0));
    EXPECT_NEAR(tied["loss"], std::log(10), 1e-6);
  }
  EXPECT_EQ(scores_of_logits({NAN, NAN}, {0, 1}, 1)["top5"], 0);
}

TEST(Learner, ReportsTheTimeThatTheDevicesWaitForInput) {
  const auto slow_read = [](int64_t /*i*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return Sample{.pixels = Array(DType::u8, {1, 1, 1})};
  };
  const Dataset dataset{.size = 20,
                        .name = [](int64_t i) { return std::to_string(i); },
                        .label = [](int64_t /*i*/) { return 0; },
                        .read = slow_read};
  Loader loader(dataset, {.layout = {.device_batch = 1}, .input = kPixel, .threads = 1});
  const auto constant_model = [](Scope /*s*/, Tensor x) { return full({x.dim(0), 2}, 0); };
  Learner learner(cpu_devices(), {.model = {constant_model, {.input = kPixel}}});
  learner.validate(loader);
  const Pace& pace = learner.pace();
  EXPECT_EQ(pace.samples, 20);
  EXPECT_GT(pace.starved_seconds, 0.01);
  EXPECT_LE(pace.starved_seconds, pace.seconds);
}

// Evaluates after each step of a fit, and expects that to leave no trace.
struct Interloper : Callback {
  std::function<void(Learner&)> evaluate;
  int validations = 0;

  void before_validation(Learner& /*learner*/) override { ++validations; }

  void after_step(Learner& learner) override {
    const std::vector<std::string> names = learner.metrics().names();
    const int64_t samples = learner.pace().samples;
    learner.cancel(Cancel::fit);
    evaluate(learner);
    EXPECT_EQ(learner.metrics().names(), names);
    EXPECT_EQ(learner.pace().samples, samples);
  }
};

TEST(Learner, EvaluatingFromACallbackLeavesTheFitAsItWas) {
  const Dataset dataset{
      .size = 20,
      .name = [](int64_t i) { return std::to_string(i); },
      .label = [](int64_t i) { return static_cast<int32_t>(i % 2); },
      .read = [](int64_t /*i*/) { return Sample{.pixels = Array::of<uint8_t>({9}, {1, 1, 1})}; }};
  for (const bool by_batches : {false, true}) {
    SCOPED_TRACE(by_batches ? "evaluate_batches" : "evaluate");
    Learner learner(cpu_devices(), {.model = {fragile_model, {.input = kPixel}}});
    Loaders data = learner.loaders(dataset, {}, {.global_batch_size = 2});
    Loader loader = learner.evaluation_loader(dataset, 4);
    const auto interloper = std::make_shared<Interloper>();
    interloper->evaluate = [&](Learner& fitting) {
      const StepFn& step = fitting.recipe().eval_step;
      const Dict<double> found = by_batches ? fitting.evaluate_batches(loader, step, [](const Arrays&) {})
                                            : fitting.evaluate(loader, step).metrics;
      EXPECT_EQ(found["samples"], 20);
    };
    learner.fit(data, 1, {.callbacks = {interloper}});
    EXPECT_TRUE(learner.record().is_cancelled);
    EXPECT_EQ(interloper->validations, 0);
  }
}

TEST(Weights, AGreyStemIsTheSumOfTheColourOne) {
  const Dict<Variable> variables{{"conv1.weight", {{DType::f32, {1, 1, 1, 2}}}},
                                 {"fc.weight", {{DType::f32, {2, 1}}, constant(7)}}};
  const Arrays stored{{"conv1.weight", Array::of<float>({1, 2, 10, 20, 100, 200}, {1, 3, 1, 2})},
                      {"fc.weight", Array(DType::f32, {1000, 1})}};
  const Arrays adapted =
      adapt_weights(variables, stored, {.first_conv = "conv1", .classifier = "fc"}, false, 0);
  EXPECT_THAT(listed(adapted["conv1.weight"]), ::testing::ElementsAre(111, 222));
  EXPECT_THAT(listed(adapted["fc.weight"]), ::testing::ElementsAre(7, 7));
}

}  // namespace
}  // namespace sculler::testing
