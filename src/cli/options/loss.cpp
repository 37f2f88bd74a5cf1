#include "base/errors.h"
#include "base/text.h"
#include "cli/options/options.h"

namespace sculler::cli {

void declare_attack(Flags& flags, Objective& loss, bool for_training) {
  Attack& attack = loss.attack;
  flags.group("Adversarial attack", kOfStep);
  flags.add("--attack", &attack.method,
            for_training ? "Train and validate under pgd or fgsm" : "Also score under pgd or fgsm");
  flags.add("--attack-eps", &attack.eps, "The radius, for pixels from 0 to 1, such as 4/255");
  flags.add("--attack-norm", &attack.norm, "linf or l2");
  flags.add("--attack-steps", &attack.steps, "Of pgd");
  flags.add("--attack-step-size", &attack.step_size,
            "[2.5 times the radius over the steps; for fgsm, the radius]");
  if (!for_training) return;
  flags.add("--attack-ramp-epochs", &loss.attack_ramp_epochs,
            "Epochs in which training's radius grows from 0");
  flags.add("--trades-beta", &attack.trades_beta,
            "Descend TRADES' loss, with this weight on the divergence; 0 is off");
}

void check_attack(const Flags& flags) {
  for (const char* name : {"--attack-eps", "--attack-norm", "--attack-steps", "--attack-step-size",
                           "--attack-ramp-epochs", "--trades-beta"}) {
    if (!flags.is_on("--attack") && flags.contains(name) && flags.overrides(name) && flags.is_on(name))
      refuse("the attack's flags do nothing by themselves; add --attack pgd");
  }
}

void declare_loss(Flags& flags, Objective& loss) {
  const auto take_weights = [&](const Words& words) {
    Words numbers;
    for (const std::string& word : words) {
      for (const std::string_view number : pieces_of(word, ", ")) numbers.emplace_back(number);
    }
    loss.balances_classes = numbers == Words{"balanced"};
    assign(&loss.class_weights, loss.balances_classes ? Words() : numbers, "--class-weights");
  };
  flags.group("Loss", kOfStep | kOfUpdates);
  flags.add("--smoothing", &loss.smoothing, "Label smoothing");
  flags.add("--bce-loss", &loss.bce_loss,
            "Train with binary cross-entropy, as data with several labels always does");
  flags.add("--bce-sum", &loss.bce_sum, "Sum it over the classes, in place of the mean",
            {.needs = "--bce-loss"});
  flags.add("--bce-target-thresh", &loss.bce_target_thresh,
            "Make each soft target 1 if it is over this, and else 0", {.needs = "--bce-loss"});
  flags.add("--bce-pos-weight", &loss.bce_pos_weight, "The weight of positive targets",
            {.needs = "--bce-loss"});
  flags.add_for(take_weights, "--class-weights", Words(),
                "A weight for each class, in their order; or balanced");
  flags.add("--aug-splits", &loss.aug_splits, "Show this many views of each picture, the first of them clean",
            {.sets = "views"});
  flags.add("--jsd-loss", &loss.jsd_loss, "Score the clean view, and make the others agree with it",
            {.also = "--jsd"});
  flags.add("--kd-model-name", &loss.kd_model_name,
            "A teacher whose logits are learnt too, named as --model names one");
  flags.add("--kd-temperature", &loss.kd_temperature, "Softens both sides", {.needs = "--kd-model-name"});
  flags.add("--task-loss-weight", &loss.task_loss_weight, "Of the labels' loss [1]",
            {.needs = "--kd-model-name"});
  flags.add("--distill-loss-weight", &loss.distill_loss_weight,
            "Of the teacher's [1, or what that leaves of 1]", {.needs = "--kd-model-name"});
  declare_attack(flags, loss, /*for_training=*/true);
}

}  // namespace sculler::cli
