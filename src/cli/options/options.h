#pragma once

#include "cli/parse/flags.h"
#include "sculler/run/setup.h"

// Each group of flags, declared over the library's options.
namespace sculler::cli {

inline constexpr auto kTtaHelp =
    "Score the mean of this many views: the picture, its mirror image, and shifts of both";

struct DeviceFlags {
  std::string device = "auto";
  std::optional<int> num_devices{};
  std::string kernels = "auto";
  bool no_compile_cache = false;
  bool amp = false;
  std::string amp_dtype{};

  void declare(Flags& flags);

  /// timm writes `device: cuda` and `amp_dtype: float16` into every args.yaml. Those give way, with a notice.
  void fit_to_machine(const Flags& flags);

  /// Waits for any other hosts, and refuses to go on unless they have the same version and flags.
  Cluster join_hosts(const Flags& flags) const;

  /// Opens the devices, and says which they are.
  Devices open() const;

  /// The type of convolutions and matrix products.
  DType compute(DType fastest) const;
};

/// The flags of `train`, which `find-lr`, `inspect`, `compile` and `bench` take too.
struct TrainFlags : TrainOptions {
  RunPlace place{};
  DeviceFlags device{};
  std::string preset = "auto";
  Keywords opt_kwargs{};
  bool lr_per_device = false;

  void declare(Flags& flags);
};

void declare_source(Flags& flags, DataSource& data, unsigned of_labels = kCommon);
void declare_loading(Flags& flags, Loading& loading);
void declare_splits(Flags& flags, SplitOptions& splits);
void declare_shape(Flags& flags, ShapeOptions& shape);
void declare_start(Flags& flags, TrainFlags& options);
void declare_input(Flags& flags, InputOptions& input);
void declare_augmentation(Flags& flags, TrainOptions& options);
void declare_optimizer(Flags& flags, TrainFlags& options);
void declare_loss(Flags& flags, Objective& loss);
void declare_attack(Flags& flags, Objective& loss, bool for_training);

/// Those of timm and the TPU tutorials that sculler does not have.
void know_foreign_flags(Flags& flags, bool for_training);

/// The optimizer's options with its keywords.
OptimizerOptions with_keywords(const TrainFlags& options);

/// Refuses an attack's flags where there is no attack.
void check_attack(const Flags& flags);

/// Chooses the preset, fills in each flag that was not given from it, and prints those.
void apply_preset(TrainFlags& options, Flags& flags, const Material& material);

/// The part that must wait until the devices are known, so that args.yaml can be replayed on others.
BatchPlan fit_to_devices(TrainFlags& options, Flags& flags, const Material& material, int devices);

}  // namespace sculler::cli
