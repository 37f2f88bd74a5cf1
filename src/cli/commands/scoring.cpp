#include "cli/commands/scoring.h"

#include "base/errors.h"
#include "sculler/report/console.h"

namespace sculler::cli {

void declare_stored(Flags& flags, StoredOptions& stored) {
  declare_input(flags, stored.input);
  flags.add_for([&](bool keeps_size) { stored.at_test_size &= !keeps_size; }, "--use-train-size", false,
                "Validate at the training size, though the model names one for testing",
                {stored.at_test_size ? 0 : unsigned{kOfRun}});
  flags.hide(kOfRun);
  flags.group("Model");
  flags.add("-m,--model", &stored.model,
            "A name in timm, hf-hub:REPOSITORY or local-dir:FOLDER [the checkpoint's]", {kCommon});
  flags.add_for([](bool /*implied*/) {}, "--pretrained", false, "Implied when there is no --checkpoint");
  flags.add("--task", &stored.task, "What the weights were trained for, if they do not say");
  flags.add_for([&](bool is_so) { stored.task = is_so ? "multi_label" : stored.task; }, "--multi-label",
                false, "The same as --task multi_label");
  declare_shape(flags, stored.shape);
}

void ScoringFlags::declare(Flags& flags, unsigned of_labels) {
  declare_source(flags, data, of_labels);
  declare_loading(flags, data.loading);
  flags.add_for([&](const std::string& name) { split = name; }, "--split", std::string("validation"),
                "The split to read", {kCommon});
  flags.add("--num-samples", &num_samples, "Read only this many images, from all over it");
  device.declare(flags);
  flags.add("-b,--batch-size", &batch_size, "On each device [as in training, else up to 256]", {kCommon});
  flags.add("--log-freq", &log_freq, "Batches between lines of the log");
  declare_stored(flags, stored);
  flags.add("--tta", &tta, kTtaHelp);
  know_foreign_flags(flags, /*for_training=*/false);
}

void ScoringFlags::parse(Flags& flags) {
  flags.parse();
  device.join_hosts(flags);
  device.fit_to_machine(flags);
  if (log_freq < 1) refuse("--log-freq is {}; it must be at least 1", log_freq);
}

StoredModel ScoringFlags::load(StoredOptions which, const Devices& devices) const {
  which.class_map = data.options.class_map;
  StoredModel model = load_model(which, devices);
  if (const DType asked = device.compute(fastest_safe_type(devices)); device.amp)
    model.recipe.compute = asked;
  model.recipe.tta = tta;
  model.recipe = with_task(model.recipe);
  model.recipe.callbacks = {console(log_freq)};
  return model;
}

}  // namespace sculler::cli
