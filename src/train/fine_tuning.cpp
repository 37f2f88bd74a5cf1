#include "sculler/train/learner.h"

#include <cmath>

#include "base/errors.h"
#include "nn/groups.h"

namespace sculler {

Dict<Schedule> one_cycle_schedules(const OneCycle& cycle, const ModelInfo& model) {
  if (!(cycle.lr >= 0 && (!cycle.first_lr || std::min(cycle.lr, *cycle.first_lr) > 0) && cycle.div > 0 &&
        cycle.div_final > 0)) {
    refuse("a cycle's divisors must be positive, and so must its learning rates, but for a single rate of 0");
  }
  if (!(cycle.pct_start > 0 && cycle.pct_start < 1))
    refuse("a cycle peaks at {} of the fit; give a share between 0 and 1", cycle.pct_start);
  const auto [first, middle, last] = cycle.moms;
  Dict<Schedule> schedules{
      {"lr", sculler::cycle(cycle.lr / cycle.div, cycle.lr, cycle.lr / cycle.div_final, cycle.pct_start)},
      {"momentum", sculler::cycle(first, middle, last, cycle.pct_start)}};
  const int earlier_groups = static_cast<int>(parameter_groups_of(model).size()) - 1;
  for (int group = 0; group < earlier_groups; ++group) {
    const double scale = cycle.first_lr
                             ? std::pow(*cycle.first_lr / cycle.lr, 1 - 1.0 * group / earlier_groups)
                             : cycle.earlier_factor;
    schedules.set(fmt::format("lr_scale.{}", group), flat(scale));
  }
  return schedules;
}

Dict<Schedule> fine_tune_schedules(const FineTune& tuning, const ModelInfo& model) {
  const int frozen = tuning.freeze_epochs;
  if (frozen < 0) refuse("`freeze_epochs` is {}; it cannot be negative", frozen);
  const double halved = tuning.base_lr / 2;
  const Dict<Schedule> of_head =
      one_cycle_schedules({.lr = tuning.base_lr, .earlier_factor = 0.1, .pct_start = 0.99}, model);
  const Dict<Schedule> of_all = one_cycle_schedules(
      {.lr = halved, .first_lr = halved / tuning.lr_mult, .div = 5, .pct_start = 0.3}, model);
  Dict<Schedule> schedules;
  for (const std::string& name : of_all.names()) {
    schedules.set(name, [frozen, first = of_head[name], second = of_all[name]](const Progress& at) {
      return at.epoch < frozen
                 ? first({at.epoch, at.update, frozen, at.updates_per_epoch})
                 : second({at.epoch - frozen, at.update, at.epochs - frozen, at.updates_per_epoch});
    });
  }
  return schedules;
}

std::vector<EpochRow> Learner::fit_one_cycle(Loaders& data, int epochs, const OneCycle& cycle, Fit options) {
  options.schedules.merge(one_cycle_schedules(cycle, recipe().model.info()));
  return fit(data, epochs, options);
}

std::vector<EpochRow> Learner::fine_tune(Loaders& data, int epochs, const FineTune& tuning, Fit options) {
  options.schedules.merge(fine_tune_schedules(tuning, recipe().model.info()));
  options.freeze_epochs = tuning.freeze_epochs;
  unfreeze();
  return fit(data, tuning.freeze_epochs + epochs, options);
}

}  // namespace sculler
