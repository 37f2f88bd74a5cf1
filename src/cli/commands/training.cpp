#include "cli/commands/training.h"

#include <filesystem>

#include "base/errors.h"
#include "sculler/io/files.h"

namespace sculler::cli {
namespace {

// timm keeps its flags beside its checkpoints, and within them too.
void adopt_timms_flags(const Checkpoint& checkpoint, const TrainFlags& options, Flags& flags) {
  const std::string path = std::filesystem::path(checkpoint.source).replace_filename("args.yaml");
  if (std::error_code ignored; std::filesystem::exists(path, ignored))
    return flags.read_yaml(read_text(path), path, kNotInherited);
  if (checkpoint.settings.contains("opt") && checkpoint.settings.contains("sched")) {
    std::string recorded = "preset: none\n";
    for (const auto& [key, value] : checkpoint.settings) {
      if (key != "preset" && flags.contains(flag_of(key)) && !flags.given(flag_of(key)))
        recorded += fmt::format("{}: {}\n", key, value);
    }
    return flags.read_yaml(recorded, checkpoint.source, kNotInherited);
  }
  if (!flags.has_config() && options.preset != "none" && !options.rate.lr) {
    refuse(
        "{} does not record its flags, and there is no {}; give the run's --opt, --lr and the rest, or its "
        "args.yaml with -c",
        checkpoint.source, path);
  }
}

// A run goes on with its own flags, unless the command says otherwise.
void adopt_flags(const Checkpoint& checkpoint, TrainFlags& options, Flags& flags) {
  if (checkpoint.card) {
    flags.read_yaml(checkpoint.arguments, checkpoint.source, kNotInherited);
    if (options.preset == "auto") options.preset = value_in(checkpoint.arguments, "preset");
  } else {
    adopt_timms_flags(checkpoint, options, flags);
    options.device.fit_to_machine(flags);
  }
  if (options.fake_data && flags.from_config("--fake-data") && flags.overrides("--data-dir"))
    refuse("{} was trained on --fake-data; save the real run in another folder", checkpoint.source);
}

}  // namespace

Cluster read_flags(Call& call, TrainFlags& options, Purpose purpose) {
  Flags& flags = call.flags;
  options.declare(flags);
  if (purpose != Purpose::training) flags.hide(purpose == Purpose::pictures ? kOfRun | kOfStep : kOfRun);
  flags.parse();
  if (options.probe && (purpose == Purpose::planning || purpose == Purpose::stepping))
    refuse("--probe has no training step to try; give --pretrained in its place");
  const Cluster hosts = purpose >= Purpose::stepping ? options.device.join_hosts(flags) : Cluster();
  options.device.fit_to_machine(flags);
  std::string& data_dir = options.data.data_dir;
  while (data_dir.size() > 1 && data_dir.ends_with('/') && data_dir.find("://") == std::string::npos)
    data_dir.pop_back();
  // What was typed wins over a config's other way of saying it.
  if (flags.from_config("--global-batch-size") &&
      (flags.overrides("--batch-size") || flags.overrides("--grad-accum-steps") ||
       flags.overrides("--train-batch-sizes")))
    options.batch.global_batch_size.reset();
  if (flags.from_config("--fake-data") && flags.overrides("--data-dir")) options.fake_data = false;

  // Only what was given counts, so that a later version with more flags finds the same folder.
  options.place.identity = flags.to_yaml(kUnnamed, /*only_given=*/true);
  options.place.is_read_only = purpose != Purpose::training;
  return hosts;
}

Opened open_run(Call& call, TrainFlags& options, Purpose purpose) {
  return open_run_as_read(call, options, purpose, read_flags(call, options, purpose));
}

Opened open_run_as_read(Call& call, TrainFlags& options, Purpose purpose, const Cluster& hosts) {
  Flags& flags = call.flags;
  const std::string& data_dir = options.data.data_dir;
  Run run(hosts, options.place);
  if (run.checkpoint()) adopt_flags(*run.checkpoint(), options, flags);
  options.splits.insists_on_fraction =
      flags.overrides("--val-fraction") ||
      (!run.checkpoint() && options.splits.val_fraction != SplitOptions().val_fraction);
  options.data.options.need_labels = purpose != Purpose::pictures;
  if (options.fake_data && !flags.given("--cache")) options.data.loading.cache = "off";
  try {
    return {run, gather(options, hosts, run.checkpoint())};
  } catch (const Error& error) {
    // Nobody typed the path that was not found.
    if (run.checkpoint() && flags.from_config("--data-dir") && Name(error.what()).ends_with(" " + data_dir))
      refuse("{}, where the run's data was; give its folder after the command's name", error.what());
    throw;
  }
}

const Data& data_of(const Material& material) {
  if (!material.data) refuse("there is no data; give its folder after the command's name");
  return *material.data;
}

Setup set_up(Call& call, TrainFlags& options, const Material& material, int devices) {
  apply_preset(options, call.flags, material);
  const BatchPlan plan = fit_to_devices(options, call.flags, material, devices);
  return {options, material, plan};
}

std::pair<Setup, Devices> set_up_on_devices(Call& call, TrainFlags& options, const Material& material,
                                            const std::optional<Devices>& open) {
  apply_preset(options, call.flags, material);
  const Devices devices = open ? *open : options.device.open();
  const BatchPlan plan = fit_to_devices(options, call.flags, material, devices.replicas());
  // With -c it repeats the run from its beginning.
  options.run.arguments = call.flags.to_yaml(material.is_resumed ? unsigned{kNotInherited} : 0);
  if (material.is_resumed && material.model.stored->card) {
    options.run.changes = [&call, before = material.model.stored->arguments](bool has_finished) {
      return call.flags.differences_from(before,
                                         has_finished ? unsigned{kMayChange} : kMayChange | kMayChangeMidway);
    };
  }
  return {Setup(options, material, plan), devices};
}

Recipe recipe_for(const Call& call, const Setup& setup, DType compute, int64_t updates_per_epoch) {
  Recipe recipe = setup.recipe(compute, updates_per_epoch);
  call.configure(recipe);
  recipe.model = recipe.model.with_input(setup.card().input);
  return recipe;
}

}  // namespace sculler::cli
