#include "base/log.h"
#include "cli/commands/training.h"
#include "sculler/report/plot.h"

namespace sculler::cli {

Result find_lr(Call& call) {
  LrFind search;
  std::string plot = "find-lr.svg";
  call.flags.group("Searching", kCommon);
  call.flags.add("--start-lr", &search.start_lr, "The first rate");
  call.flags.add("--end-lr", &search.end_lr, "The last, unless the loss explodes before");
  call.flags.add("--num-it", &search.steps, "The updates between them");
  call.flags.add("--plot", &plot, "Draw the curve into this SVG file; '' for none");
  TrainFlags options;
  const Material material = open_run(call, options, Purpose::stepping).material;
  data_of(material);
  options.run.max_steps = search.steps;  // So a new head is fitted to no more pictures than a trial's.
  if (options.rate.fine_tune) options.rate.lr = search.start_lr;  // As in the run that is given the rate.
  const auto [setup, devices] = set_up_on_devices(call, options, with_samples(material, options));
  Loaders data = setup.loaders(devices);
  Recipe recipe = recipe_for(call, setup, options.device.compute(fastest_safe_type(devices)),
                             data.train.batches_per_epoch());
  // A cycle's momentum and its groups' rates play no part in the search.
  for (const auto& [name, schedule] : std::exchange(recipe.schedules, {})) {
    if (name != "momentum" && !name.starts_with("lr_scale.")) recipe.schedules.set(name, schedule);
  }
  Learner learner = setup.learner(devices, recipe);
  if (options.rate.freeze_epochs > 0) learner.freeze();
  const LrCurve curve = learner.lr_find(data.train, search);

  if (!plot.empty() && devices.rank() == 0) {
    plot_lr_curve(curve, plot);
    logging::info("The curve is in {}.", plot);
  }
  // By itself, a rate would choose an optimizer.
  const std::string searched =
      options.rate.fine_tune ? ""
                             : fmt::format("--preset {} --opt {} ", options.preset, options.optimizer.opt);
  return {{{"suggestion", curve.valley},
           {"steep", curve.steep},
           {"minimum", curve.minimum},
           {"rates", curve.rates},
           {"losses", curve.losses}},
          fmt::format("Try {}--lr {:.2e}. The loss falls fastest at {:.2e}, and is lowest at {:.2e}.\n",
                      searched, curve.valley, curve.steep, 10 * curve.minimum)};
}

}  // namespace sculler::cli
