#include <unistd.h>

#include <filesystem>

#include "base/errors.h"
#include "base/system.h"
#include "checkpoint/weights.h"
#include "nn/functional.h"
#include "run/trials.h"
#include "runtime/comparison.h"
#include "runtime/overrides.h"
#include "runtime/plugins.h"
#include "runtime/queries.h"
#include "sculler/graph/collectives.h"
#include "sculler/nn/activations.h"
#include "sculler/nn/attention.h"
#include "sculler/nn/layers.h"
#include "sculler/runtime/program.h"
#include "sculler/train/learner.h"

namespace sculler {
namespace {

constexpr int kSelfTestSide = 16;
constexpr int kRowsOnEachDevice = 4;

// Accelerators multiply float32 with 8 to 10 bits of precision. A wrong layout or collective is off by
// about 1.
constexpr double kMostError = 0.1;

template <class T>
Array counting(const Dims& dims, int first = 0) {
  const Array array(dtype_of<T>(), dims);
  for (T& value : array.values<T>()) value = first++ % 251;
  return array;
}

std::string check_transfers(const Devices& devices) {
  const int64_t local = std::ssize(devices.local_places());
  const Arrays whole{{"f32", counting<float>({3, 130, 7})},
                     {"i32", counting<int32_t>({129, 5})},
                     {"scalar", Array::scalar(2.5F)}};
  const Arrays rows{{"u8", counting<uint8_t>({3 * local, 17, 19, 3}, devices.rank())}};
  Buffers inputs = devices.replicate(whole);
  inputs.merge(devices.shard(rows));
  Arrays sent = whole;
  sent.merge(rows);
  if (digest_of(to_host(inputs)) != digest_of(sent)) fail("arrays came back changed");

  const auto first_column = [](const Tensors& in) {
    return Tensors{{"column", slice(in["i32"], 1, 0, 1) + 1}};
  };
  const Array column = jit(devices, first_column)(inputs)["column"].to_host();
  for (int row = 0; row < column.size(); ++row) {
    if (column.values<int32_t>()[row] != 5 * row % 251 + 1)
      fail("a program sees an array in another order than it was sent in");
  }
  return "arrays come back unchanged";
}

std::string check_collectives(const Devices& devices) {
  const std::vector<int>& places = devices.local_places();
  const auto on_device = [](const Tensors& own) {
    return Tensors{{"place", own["place"] * 0 + replica_id()},
                   {"sum", all_reduce(own["place"] + 1, Reduce::sum)},
                   {"max", all_reduce(own["place"], Reduce::max)}};
  };
  const Program program =
      jit(devices, [&](const Tensors& in) { return per_device(on_device, in, {.split = {"place"}}); });
  const Arrays found = to_host(program(devices.shard({{"place", Array::of(places, {std::ssize(places)})}})));
  const int count = devices.replicas();
  if (!std::ranges::equal(found["place"].values<int32_t>(), places))
    fail("devices were given each other's rows");
  if (found["sum"].values<int32_t>()[0] != count * (count + 1) / 2 ||
      found["max"].values<int32_t>()[0] != count - 1)
    fail("a sum or a maximum over the devices is wrong");
  if (count == 1) return "there is one device, so nothing was exchanged";
  return fmt::format("sums and maxima over {} devices are exact", count);
}

using cuda::noise_input;
using cuda::Specimens;

Tensors common_layers(Scope s) {
  const Tensor picture = conv2d(s / "conv", noise_input(s, "picture", {4, 8, 8, 8}), 16, {.stride = 2});
  const Tensor tokens = layer_norm(s / "norm", noise_input(s, "tokens", {4, 8, 32}));
  return {{"convolution", batch_norm(s / "bn", picture)}, {"linear", gelu(linear(s / "linear", tokens, 16))}};
}

// Fused kernels take heads of this size, and with a bias only even lengths.
Tensors attention_layers(Scope s) {
  const auto heads = [](Scope own, int64_t tokens) {
    const Dims dims{2, 3, tokens, 64};
    return Heads{noise_input(own, "query", dims), noise_input(own, "key", dims),
                 noise_input(own, "value", dims)};
  };
  return {{"plain", attend(heads(s / "plain", 17))},
          {"biased", attend(heads(s / "biased", 16), {.bias = noise_input(s, "bias", {1, 3, 16, 16})})}};
}

Specimens grouped_layers() {
  const Dict<Conv> kinds{{"grouped", {.groups = 4}},
                         {"strided_grouped", {.stride = 2, .groups = 4}},
                         {"depthwise", {.groups = 16}},
                         {"strided_depthwise", {.kernel = 5, .stride = 2, .groups = 16}}};
  return cuda::convolving({2, 8, 8, 16}, kinds);
}

// oneDNN chooses among its kernels by the shapes and the processor, and so does sculler.
Tensors layers_of_many_shapes(Scope s) {
  Random random(1);
  const auto one_of = [&](const Dims& choices) { return choices[random.below(std::ssize(choices))]; };
  Tensors outputs;
  for (const auto& [name, conv] : Dict<Conv>{{"pointwise", {.kernel = 1, .bias = true}},
                                             {"three_by_three", {.bias = true}},
                                             {"strided", {.stride = 2, .bias = true}},
                                             {"large", {.kernel = 7, .stride = 2}},
                                             {"dilated", {.dilation = 2}}}) {
    const Dims dims{one_of({1, 3}), one_of({7, 14, 30}), one_of({5, 14, 33}), one_of({16, 24, 37})};
    outputs.set(name, conv2d(s / name, noise_input(s / name, "input", dims), one_of({17, 40, 64}), conv));
  }
  outputs.set("self_attention", attend_to_itself(noise_input(s, "tokens", {2, 37, 3, 2, 24}), {}));
  return outputs;
}

std::string check_layers(const Devices& devices, const Devices& reference, Name what,
                         const Specimens& specimens, const std::vector<DType>& types) {
  const auto results = [&, inputs = inputs_for(specimens)](const Devices& on, DType type) {
    return to_host(jit(on, values_and_gradients(specimens, type))(on.replicate(inputs)));
  };
  const Arrays expected = results(reference, DType::f32);
  std::string bounds;
  for (const DType type : types) {
    const Name type_name = type == DType::f32 ? "float32" : type == DType::bf16 ? "bfloat16" : "float16";
    const double worst =
        expect_close(results(devices, type), expected, fmt::format("in {}, ", type_name), "the CPU's");
    bounds += fmt::format("{}{:.1e} in {}", bounds.empty() ? "" : ", ", worst, type_name);
  }
  return fmt::format("values and gradients of {} are the CPU's within {}", what, bounds);
}

// A run goes on without one that fails, so the self-test does too.
std::string check_overrides(const Devices& devices, const std::vector<DType>& types) {
  std::vector<std::string> outcomes;
  for (const std::string& name : override_names(devices)) {
    try {
      double worst = 0;
      for (const DType type : types) worst = std::max(worst, compare_override(devices, name, type));
      outcomes.push_back(fmt::format("{} is within {:.1e} of its portable form", name, worst));
    } catch (const Error& error) {
      outcomes.push_back(fmt::format("{} is not used ({})", name, error.what()));
    }
  }
  return outcomes.empty() ? "none are used" : fmt::format("{}", fmt::join(outcomes, "; "));
}

Tensor small_network(Scope s, Tensor x) {
  x = max_pool2d(relu(batch_norm(s / "bn1", conv2d(s / "conv1", x, 16))));
  x = relu(batch_norm(s / "bn2", conv2d(s / "conv2", x, 32, {.stride = 2})));
  return linear(s / "fc", global_average_pool(x), 4);
}

Recipe self_test_recipe() {
  return {
      .model = {small_network, {.input = {.height = kSelfTestSide, .width = kSelfTestSide, .crop_pct = 1}}},
      .optimizer = sgd(),
      .schedules = {{"lr", flat(0.02)}},
      .ema = EmaOptions{0.5},
      .sync_batch_norm = true,
      .shard_optimizer = true};
}

// Two updates, each of `global_batch` pictures of noise whose brightness is their class.
Learner trained(const Devices& devices, int global_batch) {
  const auto read = [](int64_t index) {
    const Array pixels(DType::u8, {kSelfTestSide, kSelfTestSide, 3});
    Random random(index);
    for (uint8_t& level : pixels.values<uint8_t>()) level = 40 * (index % 4) + random.below(128);
    return Sample{.pixels = pixels};
  };
  const Dataset noise{.size = 2 * global_batch,
                      .name = [](int64_t index) { return std::to_string(index); },
                      .label = [](int64_t index) { return static_cast<int32_t>(index % 4); },
                      .read = read};
  Learner learner(devices, self_test_recipe());
  Loaders data =
      learner.loaders(noise, {}, {.global_batch_size = global_batch, .most_per_device = global_batch});
  learner.fit(data, 1);
  return learner;
}

std::string check_training(const Learner& learner, int global_batch) {
  const Arrays expected = trained(Devices({.platform = "cpu", .alone = true}), global_batch).weights();
  const Arrays first = initialize(outline_of(learner.recipe().model).variables, learner.recipe().seed);
  double worst = 0;
  for (const auto& [name, weight] : learner.weights()) {
    if (weight.dtype() != DType::f32) continue;
    const double error = relative_distance(weight, expected[name], first[name]);
    if (!(error < kMostError)) fail("{} differs from the CPU's by {:.2g} of its movement", name, error);
    worst = std::max(worst, error);
  }
  if (worst == 0 && learner.devices().platform() == "cpu" && learner.devices().replicas() == 1)
    return "two updates in float32 repeat exactly; one CPU device has nothing else to be compared with";
  return fmt::format("two updates in float32 move each weight as on the CPU, within {:.1e} of its movement",
                     worst);
}

std::string check_checkpoint(const Learner& learner) {
  const Devices& devices = learner.devices();
  const std::string path = hosts_of(devices).broadcast(
      "a file's name", fmt::format("{}/self-test-{}.safetensors", cache_folder(), getpid()));
  learner.save_checkpoint(path);
  Learner resumed(devices, self_test_recipe());
  resumed.resume(path);
  devices.barrier("reading the checkpoint");
  if (devices.rank() == 0) std::filesystem::remove(path);
  const std::string saved = digest_of(learner.checkpoint().state);
  if (digest_of(resumed.checkpoint().state) != saved) fail("the state differs after a save and a resume");
  // The optimizer's state and the average have the weights' shapes, by which they are divided or not.
  const bool is_sharded = std::ranges::any_of(store_in_shards(devices, learner.weights()),
                                              [](const auto& entry) { return is_in_shards(entry.second); });
  return fmt::format("state that is {} is saved and resumed to the bit",
                     is_sharded ? "partly sharded" : "whole on each device");
}

}  // namespace

Dict<std::string> run_self_test(const Devices& devices) {
  Dict<std::string> outcomes;
  const int global_batch = std::max(32, kRowsOnEachDevice * devices.replicas());
  const auto run = [&](const std::string& name, const std::function<std::string()>& check) {
    outcomes.set(name, at_place("the self-test of " + name + " failed", check));
  };
  std::optional<Learner> learner;
  run("transfers", [&] { return check_transfers(devices); });
  run("collectives", [&] { return check_collectives(devices); });

  install_missing_plugin("cpu");
  const Devices reference({.platform = "cpu", .portable = true, .alone = true});
  std::vector<DType> narrow{DType::bf16};
  if (fastest_safe_type(devices) == DType::f16) narrow.push_back(DType::f16);
  std::vector<DType> all = narrow;
  all.insert(all.begin(), DType::f32);
  const auto run_layers = [&](const std::string& name, Name what, const Specimens& specimens,
                              const std::vector<DType>& types) {
    run(name, [&] { return check_layers(devices, reference, what, specimens, types); });
  };
  run_layers("bfloat16", "a convolution, a linear layer, norms and GELU", common_layers, narrow);
  run_layers("attention", "attention with and without a bias", attention_layers, all);
  run_layers("grouped_convolutions", "grouped and depthwise convolutions at strides 1 and 2",
             grouped_layers(), all);
  run_layers("shapes", "convolutions of odd shapes and self-attention", layers_of_many_shapes, {DType::f32});
  if (devices.platform() == "cuda") run("overrides", [&] { return check_overrides(devices, narrow); });
  run("training",
      [&] { return check_training(learner.emplace(trained(devices, global_batch)), global_batch); });
  run("checkpoint", [&] { return check_checkpoint(*learner); });
  return outcomes;
}

}  // namespace sculler
