#include "cli/options/options.h"

namespace sculler::cli {
namespace {

constexpr bool kHarmless = true;  ///< It means something only to PyTorch.
constexpr bool kRefused = false;
constexpr int kSeveral = 1000;

// Each entry is a flag, followed by its default in timm if that is not empty.
void know(Flags& flags, bool is_harmless, int most_values, std::initializer_list<Name> entries) {
  for (const Name entry : entries) {
    const size_t space = entry.find(' ');
    flags.know(entry.substr(0, space),
               {is_harmless, most_values, std::string(space == Name::npos ? "" : entry.substr(space + 1))});
  }
}

void know_those_of_training(Flags& flags) {
  know(flags, kHarmless, 0,
       {"--model-ema-force-cpu", "--no-ddp-bb", "--synchronize-step", "--use-multi-epochs-loader"});
  // timm itself reads --lr-noise-std and --drop-connect, and never uses them.
  know(flags, kHarmless, 1,
       {"--drop-connect", "--local_rank 0", "--local-rank 0", "--lr-noise-std 1", "--worker-seeding all"});
  know(flags, kHarmless, kSeveral, {"--device-modules"});
  know(flags, kRefused, 0, {"--naflex-patchify-channels-first", "--save-images", "--split-bn"});
  know(flags, kRefused, 1, {"--drop-block", "--epoch-repeats 0"});

  // The TPU tutorials'.
  know(flags, kHarmless, 0, {"--save-model", "--use-mp-loader", "--metrics_debug"});
  know(flags, kHarmless, 1,
       {"--tpu", "--tpu_zone", "--gcp_project", "--config_file", "--iterations_per_loop",
        "--lr_scheduler_type", "--prefetch_factor", "--loader_prefetch_size", "--device_prefetch_size",
        "--host_to_device_transfer_threads"});
  know(flags, kRefused, 1, {"--mode train_and_eval"});

  // Distillation of anything but logits.
  know(flags, kRefused, 1,
       {"--kd-distill-type logit", "--kd-loss-type kl", "--kd-token-distill-type soft",
        "--kd-student-feature-dim", "--kd-teacher-feature-dim"});

  // Varying resolution.
  know(flags, kRefused, 1,
       {"--train-batches-per-epoch", "--train-steps-per-epoch", "--variable-batch-loss-scale none"});
  know(flags, kRefused, kSeveral,
       {"--naflex-train-seq-lens 128 256 576 784 1024", "--naflex-patch-sizes", "--naflex-patch-size-probs"});
  know(flags, kRefused, 1, {"--naflex-loss-scale linear"});
}

}  // namespace

void know_foreign_flags(Flags& flags, bool for_training) {
  know(flags, kHarmless, 0,
       {"--channels-last", "--dataset-trust-remote-code", "--fast-norm", "--no-prefetcher", "--pin-mem",
        "--torchscript"});
  know(flags, kHarmless, 1, {"--fuser", "--torchcompile", "--torchcompile-mode"});
  know(flags, kRefused, 0, {"--naflex-loader"});
  know(flags, kRefused, 1, {"--input-img-mode", "--model-dtype", "--naflex-max-seq-len 576"});
  if (for_training) return know_those_of_training(flags);
  know(flags, kHarmless, 0, {"--aot-autograd", "--exclude-output"});
  know(flags, kHarmless, 1, {"--seed 42"});
  know(flags, kRefused, 0, {"--reparam", "--retry", "--test-pool", "--tf-preprocessing"});
  know(flags, kRefused, 1, {"--crop-border-pixels", "--real-labels", "--valid-labels"});
}

}  // namespace sculler::cli
