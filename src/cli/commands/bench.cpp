#include "base/log.h"
#include "cli/commands/training.h"
#include "run/trials.h"

namespace sculler::cli {
namespace {

void declare_seconds(Flags& flags, double& seconds) {
  flags.group("Timing", kCommon);
  flags.add("--seconds", &seconds, "Go on for at least this long, after warming up");
}

Result bench_model(Call& call, bool trains) {
  Trial trial;
  declare_seconds(call.flags, trial.seconds);
  TrainFlags options;
  const Material material = open_run(call, options, Purpose::stepping).material;
  // So a new head is fitted to no more pictures than a trial's.
  trial.steps = std::exchange(options.run.max_steps, 1).value_or(trial.steps);
  const auto [setup, devices] = set_up_on_devices(call, options, with_samples(material, options));
  Recipe recipe = recipe_for(call, setup, options.device.compute(fastest_safe_type(devices)));
  recipe.schedules.set("lr", flat(1e-3));
  Learner learner = setup.learner(devices, recipe);
  const BatchLayout& layout = setup.plan().layout;
  const int batch = trains ? layout.samples() : layout.devices * layout.device_batch;
  logging::info("Timing {} in {} with a global batch of {}.", setup.card().architecture,
                to_string(recipe.compute), trains ? describe_batch(setup.plan()) : std::to_string(batch));

  if (options.run.profile)
    trial.profile_folder = options.place.output.empty() ? "output" : options.place.output;
  const StepTime step = (trains ? time_step : time_inference)(setup, learner, trial);
  Result result{{{"images_per_second", batch / step.seconds},
                 {"seconds_per_step", step.seconds},
                 {"steps", step.steps},
                 {"global_batch_size", batch}},
                fmt::format("{:.1f} images/s, at {:.4g} s a step\n", batch / step.seconds, step.seconds)};
  if (options.run.profile) result.json["profile"] = step.profile;
  return result;
}

}  // namespace

Result bench_input(Call& call) {
  Flags& flags = call.flags;
  double seconds = 3;
  std::string split = "train";
  declare_seconds(flags, seconds);
  flags.add("--split", &split, "The split to read; the training split is shuffled and augmented");
  TrainFlags options;
  const Material material = open_run(call, options, Purpose::pictures).material;
  const Dataset dataset = choose_pictures(data_of(material), split, "--split");
  const Setup setup = set_up(call, options, with_pictures(material, options, dataset),
                             options.device.num_devices.value_or(1));
  Loader loader(dataset, setup.loading(options.splits.trains_on(split)));

  const auto [per_second, per_cpu_second] = time_loader(loader, dataset.size, seconds);
  const int threads = loader.options().threads;
  return {
      {{"images_per_second", per_second}, {"images_per_cpu_second", per_cpu_second}, {"threads", threads}},
      fmt::format("{:.0f} images/s on {} threads, and {:.0f} per CPU second\n", per_second, threads,
                  per_cpu_second)};
}

Result bench_step(Call& call) { return bench_model(call, /*trains=*/true); }

Result bench_inference(Call& call) { return bench_model(call, /*trains=*/false); }

}  // namespace sculler::cli
