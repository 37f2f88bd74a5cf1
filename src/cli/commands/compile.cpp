#include <cmath>

#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands/training.h"
#include "run/trials.h"
#include "runtime/target.h"
#include "sculler/io/files.h"

namespace sculler::cli {
namespace {

void add_forecast(const Setup& setup, const Forecast& expected, int devices, Result& result) {
  if (expected.largest_batch) {
    result.json["largest_batch_size"] = *expected.largest_batch;
    result.text +=
        fmt::format("By estimate, a batch of up to {} on each device fits.\n", *expected.largest_batch);
  }
  std::optional<double> rate;
  if (expected.images_per_second) {
    rate = *expected.images_per_second * devices;
    result.json["estimated_images_per_second"] = *rate;
    result.text += fmt::format("That is about {:.0f} images/s: an estimate, and of compute only.\n", *rate);
  }
  if (!setup.material().samples) return;
  const double per_core = images_per_core(setup);
  result.json["images_per_cpu_second"] = per_core;
  result.text += fmt::format("A core like this machine's prepares {:.0f} images/s of this data.\n", per_core);
  if (!rate) return;
  const auto cores = static_cast<int>(std::ceil(*rate / per_core));
  result.json["host_cores"] = cores;
  result.text += fmt::format("So the hosts need {} of those in all.\n", cores);
}

// Compiles ever smaller steps until one fits, since memory does not follow the batch closely.
void add_remedy(const Target& target, const Economy& asked, Estimate needs,
                const std::function<Estimate(const Economy&)>& compiled, Result& result) {
  for (std::optional<Economy> tried = economized(asked, needs, target.memory_bytes); tried;
       tried = economized(*tried, needs, target.memory_bytes)) {
    const std::string flags = logging::spelled(options_for(*tried, asked));
    logging::info("It does not fit. Compiling it with {}.", flags);
    needs = compiled(*tried);
    if (!needs.fits) continue;
    result.json["fits_with"] = flags;
    result.text += fmt::format("With {} it needs {}, and fits.\n", flags, format_bytes(needs.memory_bytes));
    return;
  }
  result.text += "No batch size fits. Try more devices, --amp, --grad-checkpointing or a smaller model.\n";
}

}  // namespace

Result compile(Call& call) {
  Flags& flags = call.flags;
  int slices = 1;
  std::string target_name;
  std::string emit;
  flags.group("Compiling", kCommon);
  flags.add("--target", &target_name,
            "A TPU's product name, such as v3-8, v4-32 or v5e-16; or h100, a host of eight");
  flags.add("--emit", &emit, "Save the step's StableHLO in this file");
  flags.add("--num-slices", &slices, "How many such TPUs work together");
  TrainFlags options;
  const Material material = open_run(call, options, Purpose::planning).material;
  if (target_name.empty()) refuse("there is no target; pass --target, such as v4-32 or h100");
  const Target target = find_target(target_name, slices);
  const int count = options.device.num_devices.value_or(target.devices);
  if (count != 1 && count != target.devices) {
    refuse("--num-devices is {}; a {} is compiled for whole, with {}, or for 1 of them", count, target.name,
           target.devices);
  }

  const Setup setup = set_up(call, options, with_samples(material, options), count);
  const BatchPlan& plan = setup.plan();
  const Recipe recipe = recipe_for(call, setup, options.device.compute(DType::bf16));
  const auto lowered = [&](const Economy& economy) {
    return lowered_step(setup, recipe, economy, count > 1 && target.has_several_hosts(),
                        options.device.kernels == "portable" ? lower::Lowerings() : overrides_for(target));
  };
  const Economy asked{plan.layout, recipe.shard_weights};
  const lower::Module module = lowered(asked);
  if (!emit.empty()) store_text(emit, module.text);
  logging::info("Compiling {} for {} with a global batch of {}.", setup.card().architecture, target.name,
                describe_batch(plan));
  const Estimate estimate = compile_for(target, count, module);

  Result result{
      {{"target", target.name},
       {"devices", count},
       {"global_batch_size", plan.layout.samples()},
       {"memory_bytes", estimate.memory_bytes},
       {"fits", estimate.fits}},
      fmt::format("Each device needs {} of its {}: {}.\n", format_bytes(estimate.memory_bytes),
                  format_bytes(target.memory_bytes), estimate.fits ? "it fits" : "it does not fit")};
  if (!estimate.fits) {
    add_remedy(
        target, asked, estimate,
        [&](const Economy& other) { return compile_for(target, count, lowered(other)); }, result);
  }
  if (estimate.cycles) {
    result.json["estimated_cycles"] = *estimate.cycles;
    result.text +=
        fmt::format("The compiler estimates {:.4g} cycles of compute for a batch.\n", *estimate.cycles);
  }
  if (const auto& traffic = estimate.traffic) {
    result.json["kernels"] = traffic->kernels;
    result.json["traffic_bytes"] = traffic->bytes;
    result.text += fmt::format("An update runs {} kernels on each, which read and write about {}.\n",
                               traffic->kernels, format_bytes(traffic->bytes));
    if (traffic->is_partial)
      logging::warn("a loop's turns are not known before it runs, so the kernels and traffic count only one");
  }
  add_forecast(setup, forecast(target, estimate, plan.layout.device_batch), count, result);
  return result;
}

}  // namespace sculler::cli
