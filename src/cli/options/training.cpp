#include "cli/options/options.h"

namespace sculler::cli {
namespace {

void declare_batches(Flags& flags, TrainFlags& options) {
  BatchRequest& batch = options.batch;
  flags.group("Recipe");
  flags.add("--preset", &options.preset,
            "transfer, small, text, timm or none; auto picks one, unless -c or both --opt and --lr are given",
            {kCommon | kMayChange});
  flags.add("--probe", &options.probe,
            "Run the pretrained body once over the pictures, and fit only the classifier",
            {kCommon | kOfRun});
  flags.add("-b,--batch-size", &batch.batch_size, "On each device [128, or what the data has]",
            {.is = kCommon | kMayChange, .also = "--batch_size"});
  flags.add("--grad-accum-steps", &batch.grad_accum_steps, "Batches in an update", {kMayChange | kOfUpdates});
  flags.add("--global-batch-size", &batch.global_batch_size,
            "Images in an update, on any number of devices; -b then caps a device's share",
            {.is = kMayChange | kOfUpdates, .also = "--train-batch-size"});
  flags.add("--validation-batch-size", &options.validation_batch_size,
            "On each device, also -vb [the training batch]",
            {.is = kIncidental | kOfRun, .also = "--test-set-batch-size"});
  flags.add("--tta", &options.tta, kTtaHelp, {kOfRun});
  flags.group("Recipe", kOfStep);
  flags.add("--sync-bn", &batch.sync_bn, "Take batch norm's statistics from all devices",
            {.sets = "sync_batch_norm"});
  flags.add("--dist-bn", &options.dist_bn,
            "How devices share running statistics: reduce takes the mean, broadcast the first's");
  flags.add("--grad-checkpointing", &options.grad_checkpointing,
            "Run each block again in the backward pass, to save memory", {kMayChange});
  flags.add("--shard-optimizer", &options.shard_optimizer,
            "Store only a part of the optimizer's state and the average on each device", {kIncidental});
  flags.add("--shard-weights", &options.shard_weights,
            "Likewise of the weights and gradients; each block is gathered as it runs, and runs twice",
            {kMayChange});
  flags.add("--model-ema", &options.model_ema,
            "Keep a moving average of the weights, and save it if it scores no worse",
            {kCommon | kOfUpdates});
  flags.add("--model-ema-decay", &options.ema.decay,
            "Its decay at each update; a preset fits it to the run's length", {.needs = "--model-ema"});
  flags.add("--model-ema-warmup", &options.ema.warmup, "Let the decay rise to that",
            {.needs = "--model-ema"});
}

void declare_run(Flags& flags, RunPlace& place, RunOptions& run) {
  flags.group("Run", kOfRun);
  flags.add("--resume", &place.resume,
            "Go on from a run's folder or checkpoint; auto goes on with this command's run, if it has begun",
            {kCommon | kOfOneCommand});
  flags.add("--no-resume-opt", &place.no_resume_opt, "Resume with a new optimizer state", {kOfOneCommand});
  flags.add("--start-epoch", &place.start_epoch,
            "The epoch of the schedule to begin at [0, or where the resumed run stopped]", {kOfOneCommand});
  flags.add("--max-steps", &run.max_steps, "Stop after this many updates, then validate and save",
            {.is = kIncidental | kNotInherited | kOfUpdates,
             .also = "--train-steps",
             .converts = {{.spelling = "--dry-run", .implied = "1"}}});
  flags.add("--output", &place.output, "The folder for runs [output/train]",
            {.is = kCommon | kIncidental | kNotInherited, .also = "--logdir"});
  flags.add("--experiment", &place.experiment, "This run's folder in it [the time, the model and the width]",
            {kCommon | kOfOneCommand});
  flags.add("--model-dir", &place.model_dir, "This run's folder, in place of those two, with --resume auto",
            {.is = kOfOneCommand, .also = "--model_dir"});
  flags.add("--eval-metric", &run.eval_metric, "What makes an epoch the best [the task's own, such as top1]",
            {kMayChangeMidway});
  flags.add("--val-interval", &run.val_interval, "Epochs between validations; the last always has one",
            {.is = kMayChange, .sets = "validation_interval"});
  flags.add("--early-stop", &run.early_stop, "Stop after this many validations without a gain",
            {kCommon | kMayChange});
  flags.add("--target-accuracy", &run.target_accuracy, "Exit with 3 unless some epoch's top-1 reaches this",
            {.is = kIncidental, .also = "--target_accuracy"});
  flags.add("--checkpoint-hist", &run.checkpoint_hist,
            "How many of the best checkpoints to keep whole [10; under a preset, until the run ends]",
            {kIncidental});
  flags.add("--recovery-seconds", &run.recovery_seconds, "Also save within an epoch, this often; 0 is never",
            {kIncidental});
  flags.add("--recovery-interval", &run.recovery_interval, "And after each so many updates; 0 is never",
            {kIncidental});
  flags.add("--log-interval", &run.log_interval, "Batches between lines of the log",
            {.is = kIncidental, .also = "--log-steps"});
  flags.add("--profile", &run.profile,
            "Show where the host's time goes in 20 updates, and trace a TPU or GPU for XProf", {kIncidental});

  flags.group("Watching", kOfRun);
  flags.add("--no-tensorboard", &run.no_tensorboard, "Write no event file", {kIncidental});
  flags.add("--log-wandb", &run.log_wandb,
            "Also log to Weights & Biases, whose Python client must be installed", {kIncidental});
  flags.add("--wandb-project", &run.wandb_project, "The project there",
            {.is = kMayChange, .needs = "--log-wandb"});
  flags.add("--wandb-tags", &run.wandb_tags, "The run's tags", {.is = kMayChange, .needs = "--log-wandb"});
  flags.add("--wandb-resume-id", &run.wandb_resume_id, "The id of a run there to go on with, or to begin",
            {.is = kMayChange, .needs = "--log-wandb"});
}

}  // namespace

void TrainFlags::declare(Flags& flags) {
  declare_source(flags, data);
  flags.positional("DATA", "--data-dir");
  declare_loading(flags, data.loading);
  declare_splits(flags, splits);
  flags.add("--fake-data", &fake_data, "Use noise of ImageNet's size, to time a run",
            {.also = "--fake_data"});
  flags.add("--seed", &seed,
            "Decides the first weights, the order, the augmentation and the held-out images");
  declare_start(flags, *this);
  declare_batches(flags, *this);
  declare_input(flags, input);
  device.declare(flags);
  declare_optimizer(flags, *this);
  declare_loss(flags, loss);
  declare_augmentation(flags, *this);
  declare_run(flags, place, run);
  know_foreign_flags(flags, /*for_training=*/true);
}

}  // namespace sculler::cli
