// A preset is layers: the optimizer, the batch, the schedule, the augmentation and the size. Each fills in
// what was not given, to suit what was.

#include <cmath>

#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/options/options.h"

namespace sculler::cli {
namespace {

constexpr int kLargestSmallPicture = 64;

// Above the first, a rate is SGD's. Above the second, a weight decay is meant to be decoupled.
constexpr double kLargestAdamRate = 5e-3;
constexpr double kLargestCoupledDecay = 5e-3;

// A product of two small factors moves a weight less than a step of its own would.
constexpr double kLoraRateFactor = 2;

bool has_small_pictures(const Material& material) {
  return material.pictures &&
         std::max(material.pictures->height, material.pictures->width) <= kLargestSmallPicture;
}

// Small grey pictures, which are usually digits or letters: a crop or a mirror image changes their class.
bool has_glyphs(const Material& material) {
  return has_small_pictures(material) && material.pictures->channels == 1;
}

bool has_lines(const Material& material) { return material.task.framing == Task::Framing::line; }

bool has_own_size(const Material& material) { return material.model.stored && material.model.stored->card; }

struct Preset {
  std::string opt = "adamw";
  double adam_rate = 1e-3;
  std::optional<double> sgd_rate{};  ///< None: timm's, scaled to the batch.
  std::optional<double> decoupled_decay{};
  std::optional<double> momentum{};
  int global_batch = 32;
  std::optional<int> epochs{};
  bool is_one_cycle = false;  ///< Such a preset keeps its optimizer at any rate.
  std::optional<Tuning> tuning{};
};

// Batch norm makes a network blind to the scale of its weights. One without it needs far smaller steps of
// SGD.
Preset transfer_for(const Material& material) {
  if (!material.model.stored) return {.sgd_rate = 0.01, .epochs = 10};
  const Tuning tuning = tuning_for(material);
  return {.adam_rate = tuning.lr,
          .sgd_rate = tuning.has_batch_norm ? 0.01 : 1e-4,
          .epochs = 10,
          .tuning = tuning};
}

Preset find_preset(const TrainFlags& options, const Flags& flags, const Material& material) {
  const std::string& name = options.preset;
  if (name == "transfer") return transfer_for(material);
  // In other networks, orthogonalising the updates takes a CPU longer than the step itself.
  if (name == "small" && material.model.card.architecture.starts_with("whitened_cnn") &&
      (!flags.given("--opt") || options.optimizer.opt == "muon"))
    return {.opt = "muon",
            .adam_rate = 0.03,
            .sgd_rate = 0.05,
            .decoupled_decay = 0.3,
            .momentum = 0.6,
            .global_batch = 128,
            .epochs = 10};
  if (name == "small")
    return {.adam_rate = 2e-3, .sgd_rate = 0.05, .decoupled_decay = 0.05, .global_batch = 128, .epochs = 10};
  if (name == "text")
    return {.adam_rate = 4e-3, .sgd_rate = 0.1, .decoupled_decay = 0.01, .epochs = 10, .is_one_cycle = true};
  if (name != "timm") refuse("--preset is {}; it takes auto, transfer, small, text, timm or none", name);
  return {.opt = "sgd", .decoupled_decay = 0.05, .global_batch = 256};
}

Preset fastais() {
  return {.adam_rate = 2e-3,
          .sgd_rate = 0.01,
          .decoupled_decay = 0.01,
          .global_batch = 64,
          .epochs = 3,
          .is_one_cycle = true};
}

// fastai's two phases, of which the second has half the rate, with the settings of `transfer`.
Preset in_two_phases(Preset transfer) {
  transfer.adam_rate *= 2;
  transfer.epochs = fastais().epochs;
  transfer.is_one_cycle = true;
  return transfer;
}

std::optional<double> given_rate(const TrainFlags& options, const Flags& flags) {
  return options.rate.lr || !flags.given("--lr-base") ? options.rate.lr : options.rate.lr_base;
}

std::string choose_preset(const TrainFlags& options, const Flags& flags, const Material& material) {
  const bool is_whole_recipe = flags.has_config() || (flags.given("--opt") && given_rate(options, flags));
  if (is_whole_recipe || material.is_resumed || !material.pictures) return "none";
  if (has_lines(material)) return "text";
  return material.model.stored ? "transfer" : has_small_pictures(material) ? "small" : "timm";
}

std::string optimizer_for(const TrainFlags& options, const Flags& flags, const Preset& preset) {
  const bool is_decoupled = options.optimizer.weight_decay > kLargestCoupledDecay;
  const char* sgd = is_decoupled ? "sgdw" : "sgd";
  if (preset.is_one_cycle || preset.opt == "muon") return preset.opt;
  if (const std::optional<double> rate = given_rate(options, flags))
    return *rate > kLargestAdamRate ? sgd : "adamw";
  if (flags.given("--momentum")) return sgd;
  return is_decoupled || flags.given("--opt-betas") || flags.given("--opt-eps") ? "adamw" : preset.opt;
}

void optimizer_layer(TrainFlags& options, Flags& flags, const Preset& preset) {
  OptimizerOptions& optimizer = options.optimizer;
  if (const std::string opt = optimizer_for(options, flags, preset);
      opt != optimizer.opt || opt != preset.opt)
    flags.suggest(optimizer.opt, opt);
  if (!optimizer_traits().contains(optimizer.opt)) return;
  const OptimizerTraits traits = optimizer_traits()[optimizer.opt];
  // timm's own rate is SGD's.
  const bool has_rate = !traits.steps_as_sgd || preset.sgd_rate || traits.rate != 1;
  if (has_rate && !given_rate(options, flags))
    flags.suggest(options.rate.lr,
                  traits.rate * (traits.steps_as_sgd ? preset.sgd_rate.value_or(0.1) : preset.adam_rate));
  if (preset.decoupled_decay && traits.decouples_decay)
    flags.suggest(optimizer.weight_decay, *preset.decoupled_decay);
  if (preset.momentum) flags.suggest(optimizer.momentum, *preset.momentum);
}

// Keeps what the body has learnt, in the first updates above all.
void tuning_layer(TrainFlags& options, Flags& flags, const Material& material, const Preset& preset) {
  constexpr double kTrainedHeadsRate = 1e-4;
  constexpr double kNewHeadsRate = 1e-3;
  const Dict<OptimizerTraits> traits = optimizer_traits();
  const std::string& opt = options.optimizer.opt;
  if (!preset.tuning || !traits.contains(opt) || traits[opt].steps_as_sgd) return;
  const bool has_trained_head =
      !options.model.shape.head.starts_with("fastai") &&
      (!material.needs_new_rows || (options.model.fit_head && preset.tuning->can_fit_head));
  const double head_scale = (has_trained_head ? kTrainedHeadsRate : kNewHeadsRate) / preset.adam_rate;
  flags.suggest(options.optimizer.head_lr_scale, with_digits(2, head_scale));
  // The statistics of a few pictures differ so much from the pretrained ones that the head no longer fits.
  // But only a norm that follows its batch survives large steps.
  const bool is_gentle = given_rate(options, flags).value_or(0) <= 3 * preset.adam_rate * traits[opt].rate;
  if (preset.tuning->has_batch_norm && has_trained_head && is_gentle && !options.batch.sync_bn)
    flags.suggest(options.model.freeze_bn, true);
  if (preset.tuning->layer_decay && !options.opt_kwargs.contains("filter_bias_and_bn"))
    flags.suggest(options.optimizer.layer_decay, preset.tuning->layer_decay);
  // A cycle warms up within a run of any length.
  if (std::ranges::none_of(Words{"--warmup-epochs", "--warmup-lr", "--warmup-prefix", "--min-lr",
                                 "--cooldown-epochs", "--sched-on-updates", "--lr-cycle-limit",
                                 "--lr-k-decay", "--lr-noise", "--opt-betas", "--momentum"},
                           [&](const std::string& flag) { return flags.given(flag); }))
    flags.suggest(options.schedule.sched, "onecycle");
}

void schedule_layer(ScheduleOptions& schedule, Flags& flags, const Preset& preset) {
  if (preset.epochs) flags.suggest(schedule.epochs, *preset.epochs);
  if (preset.is_one_cycle) flags.suggest(schedule.sched, "onecycle");
  // timm's own five epochs of warm-up are for runs of fifty or more.
  const int warmup = preset.epochs ? int{preset.tuning && schedule.epochs >= 3} : schedule.epochs / 10;
  if (schedule.sched == "onecycle" || warmup >= ScheduleOptions().warmup_epochs) return;
  flags.suggest(schedule.warmup_epochs, warmup);
  if (schedule.sched != "plateau") flags.suggest(schedule.sched_on_updates, true);
}

void keep_whole_pictures(TrainFlags& options, Flags& flags, const PictureSizes& sizes) {
  // The only crop that these allow is the whole picture.
  const double ratio = with_digits(6, static_cast<double>(sizes.width) / sizes.height);
  flags.suggest(options.augmentation.scale, {1, 1});
  flags.suggest(options.augmentation.ratio, {ratio, ratio});
  flags.suggest(options.augmentation.hflip, 0);
}

void augmentation_layer(TrainFlags& options, Flags& flags, const Material& material) {
  if (options.preset == "timm") return;
  const bool goes_on = !options.model.initial_checkpoint.empty();
  const bool is_whole =
      options.preset == "small" || has_glyphs(material) || (goes_on && has_small_pictures(material));
  if (material.task.framing == Task::Framing::cropped) {
    if (is_whole) keep_whole_pictures(options, flags, *material.pictures);
    // In a few epochs a network has not yet learnt the pictures by heart.
    if (options.preset == "small" && !has_glyphs(material) && options.schedule.epochs >= 5 &&
        std::min(material.pictures->height, material.pictures->width) >= 32 && !flags.given("--scale") &&
        !flags.given("--ratio")) {
      flags.suggest(options.augmentation.train_crop_mode, "pad");
      flags.suggest(options.augmentation.crop_padding, 2);
    }
    if (!is_whole) flags.suggest(options.augmentation.scale, {0.5, 1});
    if ((is_whole || options.rate.fine_tune) && !(goes_on && has_own_size(material)))
      flags.suggest(options.input.crop_pct, 1);
  }
  // A chance of jitter asks for some.
  if (!flags.given("--color-jitter-prob")) flags.suggest(options.augmentation.color_jitter, 0);
}

void size_layer(InputOptions& input, Flags& flags, const PictureSizes& sizes) {
  if (flags.given("--input-size")) return;
  // --input-size would win over the two flags that it stands for.
  if (sizes.height != sizes.width && !flags.given("--img-size") && !flags.given("--in-chans"))
    return flags.suggest(input.input_size, {sizes.channels, sizes.height, sizes.width});
  flags.suggest(input.in_chans, sizes.channels);
  flags.suggest(input.img_size, std::max(sizes.height, sizes.width));
}

// Pretrained weights need tiny pictures enlarged. Four times is enough, and far quicker than the usual 224
// px.
void enlarge(InputOptions& input, Flags& flags, const Material& material) {
  const ModelCard& card = material.model.card;
  const int size =
      4 * (std::max(material.pictures->height, material.pictures->width) <= 32 ? 32 : kLargestSmallPicture);
  const bool takes_any_size = !card.fixed_input_size && !material.model.has_own_graph();
  if (takes_any_size && material.task.framing == Task::Framing::cropped &&
      size < std::min(card.input.height, card.input.width) && !flags.given("--input-size"))
    flags.suggest(input.img_size, size);
}

// Under any preset or none, since a crop or a mirror image would change the answer. So would validating on
// pictures that are fitted otherwise than the training ones.
void fit_whole_pictures(TrainFlags& options, Flags& flags, const Material& material) {
  constexpr int kLineHeight = 32;
  Augmentation& training = options.augmentation;
  InputOptions& input = options.input;
  flags.suggest(training.hflip, 0);
  if (has_lines(material) || !(flags.given("--scale") || flags.given("--ratio")))
    flags.suggest(training.train_crop_mode, "border");
  if (!has_lines(material)) flags.suggest(training.color_jitter, 0);
  if (training.train_crop_mode != "border") flags.suggest(training.scale, {0.5, 1});
  if (input.crop_mode == "squash" && training.train_crop_mode == "border")
    flags.suggest(training.no_aug, true);
  if (const std::string mode = training.no_aug ? "squash" : training.train_crop_mode;
      mode == "squash" || (mode == "border" && !has_lines(material))) {
    flags.suggest(input.crop_mode, mode);
    flags.suggest(input.crop_pct, 1);
    if (!has_lines(material) && (input.crop_mode != mode || input.crop_pct != 1))
      refuse(
          "training sees whole pictures, and validation would not; leave out --crop-mode and --crop-pct, or "
          "crop both by adding --scale 0.5 1");
  }
  if (!has_lines(material)) return;
  if (!material.pictures || material.model.stored || material.model.has_own_graph() ||
      flags.given("--img-size") || flags.given("--in-chans"))
    return;
  // Wide enough for the widest of the lines that were looked at.
  const int squares = std::clamp<int>(std::ceil(material.pictures->aspect), 2, 64);
  flags.suggest(options.input.input_size, {1, kLineHeight, kLineHeight * squares});
}

void apply_layers(TrainFlags& options, Flags& flags, const Material& material) {
  StartOptions& model = options.model;
  // Otherwise --fine-tune takes only its two phases from fastai.
  const bool is_fastais =
      options.rate.fine_tune && (given_rate(options, flags) || model.shape.head.starts_with("fastai"));
  const bool tunes = options.rate.fine_tune ? !is_fastais : options.preset == "transfer";
  if (tunes && material.needs_new_rows && !model.head_init_scale && !model.head_init_bias && !options.probe)
    flags.suggest(model.fit_head, true);
  Preset preset = is_fastais               ? fastais()
                  : options.rate.fine_tune ? in_two_phases(transfer_for(material))
                                           : find_preset(options, flags, material);
  if (model.lora > 0 && preset.tuning)
    preset.adam_rate = std::min(kLargestAdamRate, kLoraRateFactor * preset.adam_rate);
  if (options.preset == "small" && !material.pictures)
    refuse("--preset small takes its size from the data; give the data's folder");
  optimizer_layer(options, flags, preset);
  if (!flags.given("--batch-size") && !flags.given("--grad-accum-steps") &&
      options.sizes.train_batch_sizes.empty())
    flags.suggest(options.batch.global_batch_size, preset.global_batch);
  tuning_layer(options, flags, material, preset);
  schedule_layer(options.schedule, flags, preset);
  augmentation_layer(options, flags, material);

  const bool has_bare_weights =
      !model.initial_checkpoint.empty() && !has_own_size(material) && !has_lines(material);
  const bool takes_datas_size =
      options.preset == "small" || (has_bare_weights && has_small_pictures(material));
  if (takes_datas_size && !material.model.has_own_graph())
    size_layer(options.input, flags, *material.pictures);
  if (options.preset == "text") flags.suggest(options.optimizer.clip_grad, 5);
  if (tunes && model.initial_checkpoint.empty() && has_small_pictures(material))
    enlarge(options.input, flags, material);
  if (options.rate.fine_tune) flags.suggest(options.rate.freeze_epochs, 1);
  if (is_fastais) {
    flags.suggest(options.optimizer.opt_betas, {0.9, 0.99});
    flags.suggest(options.optimizer.opt_eps, 1e-5);
    flags.suggest(options.loss.smoothing, 0);
  }
  flags.suggest(options.input.exif, true);
}

// timm goes on with each of these, and so does a line that is timm's or that repeats a run.
void refuse_contradictions(const TrainFlags& options, const Flags& flags) {
  const auto object = [&](const std::string& complaint) {
    if (!options.as_in_timm && !flags.has_config()) refuse("{}", complaint);
    logging::warn("as in timm, {}", complaint);
  };
  const ScheduleOptions& schedule = options.schedule;
  const bool warms_up = schedule.sched != "none" && schedule.sched != "onecycle";
  if (warms_up && schedule.epochs > 0 && schedule.warmup_epochs >= TimmSchedule(schedule, 0, 1).epochs()) {
    object(fmt::format("the run of {} epochs ends within its warm-up of {}; lower --warmup-epochs",
                       schedule.epochs, schedule.warmup_epochs));
  }
  if (options.augmentation.no_aug && options.mixing.reprob > 0)
    object("--no-aug turns --reprob off; leave out one of them");
  if (options.optimizer.layer_decay && !options.optimizer.filter_bias_and_bn)
    object("--layer-decay spares biases and norms, whatever filter_bias_and_bn says; leave out one of them");
}

void prepare_probe(const TrainFlags& options, Flags& flags, const Material& material) {
  if (options.rate.fine_tune)
    refuse("--probe leaves the body as it is, and --fine-tune trains it; give one of them");
  if (material.is_resumed && flags.overrides("--probe"))
    refuse("a run cannot go on as a probe; start a new one from its model_best with --pretrained-path");
  if (material.is_resumed && flags.overrides("--epochs"))
    refuse("a probe has no more epochs; fine-tune its model_best in a new run, with --initial-checkpoint");
  flags.make_idle(kOfUpdates, "with --probe");
}

// What the model and the task decide, under any preset.
void fill_in_the_rest(TrainFlags& options, const Flags& flags, const Material& material) {
  options.optimizer = with_keywords(options);
  if (!options.model.drop_path) options.model.drop_path = material.model.default_drop_path;
  if (options.as_in_timm) options.run.checkpoint_hist = options.run.checkpoint_hist.value_or(10);
  if (material.samples) options.splits.val_split = material.samples->val_split;
  // timm writes top1 into every args.yaml.
  std::string& metric = options.run.eval_metric;
  if (metric.empty() || (metric == "top1" && flags.from_config("--eval-metric") && !material.is_resumed))
    metric = (options.loss.attack.method.empty() ? "" : "robust_") + material.task.metric;
}

}  // namespace

void apply_preset(TrainFlags& options, Flags& flags, const Material& material) {
  const bool fine_tunes = options.rate.fine_tune;
  if (options.probe) prepare_probe(options, flags, material);
  if (fine_tunes && options.preset != "auto") refuse("--fine-tune has its own settings; leave out --preset");
  if (!fine_tunes && options.preset == "auto") options.preset = choose_preset(options, flags, material);
  options.as_in_timm = options.preset == "none";
  if (material.task.framing != Task::Framing::cropped) fit_whole_pictures(options, flags, material);
  // A run's own flags are complete, and what they leave unset was meant to be.
  if (!options.as_in_timm && !material.is_resumed) apply_layers(options, flags, material);

  const std::string chosen = flags.take_suggestions();
  if (options.as_in_timm) {
    if (!material.is_resumed) logging::info("No preset: what is not given is as in timm. {}", chosen);
  } else if (!chosen.empty()) {
    logging::info("{}: {}", fine_tunes ? "Fine-tuning" : "Preset " + options.preset, chosen);
  }
  fill_in_the_rest(options, flags, material);
  if (!options.probe) refuse_contradictions(options, flags);
  check_attack(flags);
  // Several labels always get that loss.
  const bool asks_for_bce = std::exchange(
      options.loss.bce_loss, options.loss.bce_loss || material.task.classes == Task::Classes::several);
  flags.warn_of_idle();
  options.loss.bce_loss = asks_for_bce;

  const Augmentation& augmentation = options.augmentation;
  if (material.samples && has_glyphs(material) && !augmentation.no_aug &&
      augmentation.train_crop_mode == "rrc" && augmentation.scale == Augmentation().scale)
    logging::warn(
        "timm's default crops and flips ruin small grey pictures such as digits; add --preset small or "
        "--no-aug");
}

BatchPlan fit_to_devices(TrainFlags& options, Flags& flags, const Material& material, int devices) {
  options.batch.global_is_default = !flags.given("--global-batch-size");
  options.keeps_global_batch = !flags.overrides("--batch-size") && !flags.overrides("--grad-accum-steps") &&
                               !flags.overrides("--global-batch-size");
  const int first_devices =
      material.is_resumed && options.keeps_global_batch ? material.model.stored->history->devices : 0;
  if (options.rate.lr && std::exchange(options.lr_per_device, false))
    *options.rate.lr *= first_devices > 0 ? first_devices : devices;
  const BatchPlan plan = plan_for(options, material, devices);
  if (options.batch.global_batch_size) options.batch.global_batch_size = plan.layout.samples();
  if (!options.model_ema || options.probe || options.as_in_timm || !material.training_size) return plan;

  // The average then remembers about the last tenth of the run.
  const int64_t updates = *material.training_size / plan.layout.samples() * options.schedule.epochs;
  const double decay = std::round(1e4 * (1 - 10.0 / std::max<int64_t>(updates, 1))) / 1e4;
  flags.suggest(options.ema.decay, std::clamp(decay, 0.5, EmaOptions().decay));
  if (const std::string chosen = flags.take_suggestions(); !chosen.empty())
    logging::info("For {} updates: {}", updates, chosen);
  return plan;
}

}  // namespace sculler::cli
