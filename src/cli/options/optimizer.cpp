#include <fmt/format.h>

#include "base/errors.h"
#include "cli/options/options.h"

namespace sculler::cli {
namespace {

bool reads(const std::string& opt, const std::string& option) {
  return optimizer_traits().contains(opt) && std::ranges::count(optimizer_traits()[opt].reads, option) > 0;
}

std::string opt_that_reads(const std::string& option) {
  std::string need = "--opt";
  for (const std::string& name : optimizer_traits().names()) need += reads(name, option) ? " " + name : "";
  return need;
}

}  // namespace

void declare_optimizer(Flags& flags, TrainFlags& options) {
  OptimizerOptions& optimizer = options.optimizer;
  ScheduleOptions& schedule = options.schedule;
  const std::string with_cycles = "--sched cosine tanh poly";
  const std::string timms = with_cycles + " step multistep plateau";
  const auto has_no_warm_up = [&] {
    return schedule.warmup_epochs > 0 && (schedule.sched == "onecycle" || schedule.sched == "none")
               ? "with --sched " + schedule.sched
               : "";
  };
  flags.group("Optimizer", kOfStep | kOfUpdates);
  flags.add("--opt", &optimizer.opt, fmt::format("{}", fmt::join(optimizer_traits().names(), ", ")),
            {kCommon});
  flags.add("--opt-eps", &optimizer.opt_eps, "Its epsilon [its own default]",
            {.needs = opt_that_reads("opt_eps")});
  flags.add("--opt-betas", &optimizer.opt_betas, "Its two betas [its own defaults]",
            {.needs = opt_that_reads("opt_betas")});
  flags.add("--momentum", &optimizer.momentum, "Its momentum, where it has no betas for that",
            {.needs = opt_that_reads("momentum")});
  flags.add("--weight-decay", &optimizer.weight_decay, "On weights, but not on biases and norms", {kCommon});
  flags.add("--opt-kwargs", &options.opt_kwargs,
            "filter_bias_and_bn, nesterov, alpha, max_grad_norm or trust_coeff");
  flags.add("--clip-grad", &optimizer.clip_grad, "The limit of the gradient");
  flags.add("--clip-mode", &optimizer.clip_mode,
            "What is limited: the global norm, each value, or for agc each unit's norm over its weight's",
            {.needs = "--clip-grad"});
  flags.add("--layer-decay", &optimizer.layer_decay,
            "The factor on the rate from each layer to the one before");
  flags.add("--layer-decay-min-scale", &optimizer.layer_decay_min_scale, "The least that it scales by",
            {.needs = "--layer-decay"});
  flags.add("--layer-decay-no-opt-scale", &optimizer.layer_decay_no_opt_scale,
            "Freeze the layers whose scale is less than this", {.needs = "--layer-decay"});
  flags.add("--head-lr-scale", &optimizer.head_lr_scale, "The factor on the classifier's rate");

  flags.group("Schedule", kOfStep | kOfUpdates);
  flags.add("--epochs", &schedule.epochs, "The length of the schedule",
            {.is = kCommon | kMayChange | kOfRun, .also = "--num-epochs"});
  flags.add("--freeze-epochs", &options.rate.freeze_epochs,
            "Train only the head and the norms for this many of them");
  flags.add("--fine-tune", &options.rate.fine_tune,
            "fastai's fine_tune of pretrained weights: --freeze-epochs, and then --epochs more");
  flags.group("Schedule", kOfRun | kOfUpdates);
  flags.add("--sched", &schedule.sched, "cosine, tanh, poly, step, multistep, plateau, onecycle or none",
            {kCommon});
  flags.add("--sched-on-updates", &schedule.sched_on_updates,
            "Move the rate at each update, and not at each epoch");
  flags.add("--lr", &options.rate.lr, "The peak learning rate [--lr-base, scaled to the global batch]",
            {.is = kCommon, .also = "--learning-rate"});
  flags.add("--lr-per-device", &options.lr_per_device, "Multiply --lr by the number of devices",
            {.needs = "--lr"});
  flags.add("--lr-base", &options.rate.lr_base, "The rate for a global batch of --lr-base-size",
            {.yields_to = "--lr"});
  flags.add("--lr-base-size", &options.rate.lr_base_size, "The global batch that --lr-base is for",
            {.yields_to = "--lr"});
  flags.add("--lr-base-scale", &options.rate.lr_base_scale,
            "linear or sqrt [sqrt for the Adams, adafactor and lamb, else linear]", {.yields_to = "--lr"});
  flags.add("--warmup-epochs", &schedule.warmup_epochs, "Epochs in which the rate rises from --warmup-lr",
            {.idle = has_no_warm_up});
  flags.add("--warmup-lr", &schedule.warmup_lr, "The first rate of the warm-up", {.needs = timms});
  flags.add("--warmup-prefix", &schedule.warmup_prefix, "Start the schedule after the warm-up",
            {.needs = timms});
  flags.add("--min-lr", &schedule.min_lr, "Where cosine, tanh, poly and plateau end",
            {.needs = "--sched cosine tanh poly plateau"});
  flags.add("--cooldown-epochs", &schedule.cooldown_epochs, "Epochs at --min-lr after the last cycle",
            {.needs = with_cycles});
  flags.add("--decay-epochs", &schedule.decay_epochs, "The length of a step",
            {.also = "--lr-scheduler-divide-every-n-epochs", .needs = "--sched step"});
  flags.add("--decay-milestones", &schedule.decay_milestones, "The epochs at which multistep decays",
            {.needs = "--sched multistep"});
  flags.add("--decay-rate,--dr", &schedule.decay_rate, "The factor of each decay; for poly, the power",
            {.also = "--gamma",
             .converts = {{"--lr-scheduler-divisor", [](const std::string& word) { return "1/" + word; }}},
             .needs = "--sched step multistep poly plateau"});
  flags.add("--patience-epochs", &schedule.patience_epochs, "Epochs without a gain that plateau waits for",
            {.needs = "--sched plateau"});
  flags.add("--lr-cycle-limit", &schedule.lr_cycle_limit, "How many cycles cosine, tanh and poly run",
            {.needs = with_cycles});
  flags.add("--lr-cycle-mul", &schedule.lr_cycle_mul, "The factor on each next cycle's length",
            {.needs = with_cycles});
  flags.add("--lr-cycle-decay", &schedule.lr_cycle_decay, "The factor on each next cycle's peak",
            {.needs = with_cycles});
  flags.add("--lr-k-decay", &schedule.lr_k_decay, "The power of time in cosine and poly",
            {.needs = "--sched cosine poly"});
  flags.add("--lr-noise", &schedule.lr_noise,
            "The shares of the run at which noise on the rate starts and ends", {.needs = timms});
  flags.add("--lr-noise-pct", &schedule.lr_noise_pct, "The limit of that noise, as a share of the rate",
            {.needs = "--lr-noise"});
}

OptimizerOptions with_keywords(const TrainFlags& options) {
  OptimizerOptions optimizer = options.optimizer;
  for (const auto& keyword : options.opt_kwargs) {
    const auto take = [&](const std::string& key, auto& variable) {
      if (keyword.first == key) assign_keyword(variable, keyword, "--opt-kwargs");
      return keyword.first == key && (key == "filter_bias_and_bn" || reads(optimizer.opt, key));
    };
    if (bool nesterov = false; take("nesterov", nesterov)) {
      optimizer.nesterov = nesterov;
    } else if (!take("filter_bias_and_bn", optimizer.filter_bias_and_bn) && !take("alpha", optimizer.alpha) &&
               !take("max_grad_norm", optimizer.max_grad_norm) &&
               !take("trust_coeff", optimizer.trust_coeff)) {
      refuse("--opt-kwargs has {}, which {} does not take here; see sculler train --help-all", keyword.first,
             optimizer.opt);
    }
  }
  return optimizer;
}

}  // namespace sculler::cli
