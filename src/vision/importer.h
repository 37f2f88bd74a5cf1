#pragma once

#include "sculler/vision/vision_learner.h"

namespace sculler {

enum class ImportedWeights { none, first, published };

/// Records a model of timm's, or finds it in the cache. `ImportOptions::pretrained` is not read.
Checkpoint import_from_timm(const std::string& name, const ImportOptions& options, ImportedWeights weights);

/// What records a model for these pictures and options.
ImportOptions import_options_for(const Preprocessing& input, const ModelOptions& options);

}  // namespace sculler
