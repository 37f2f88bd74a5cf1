#pragma once

#include "cli/commands/commands.h"
#include "cli/options/options.h"
#include "sculler/score/score.h"

namespace sculler::cli {

/// Which weights, and how the model is built for them.
void declare_stored(Flags& flags, StoredOptions& stored);

/// The flags that `validate` and `predict` share.
struct ScoringFlags : Scoring {
  StoredOptions stored{};
  DeviceFlags device{};
  int log_freq = 10;
  int tta = 0;

  void declare(Flags& flags, unsigned of_labels);

  /// Parses the flags, and waits for any other hosts.
  void parse(Flags& flags);

  /// With a recipe that suits the devices, and logs.
  StoredModel load(StoredOptions which, const Devices& devices) const;
};

}  // namespace sculler::cli
