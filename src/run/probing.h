#pragma once

#include "sculler/run/setup.h"
#include "train/head.h"

// Fitting a run's classifier to its body's features: before fine-tuning, or in place of it.
namespace sculler {

struct HeadFromData : FittedHead {
  std::vector<uint64_t> digests{};  ///< Of its pictures, unless the run reads all of those ahead.
};

/// Fits it to at most `count` of the training pictures. See fit_head.
HeadFromData head_from_data(const Devices& devices, const Recipe& recipe, const Setup& setup,
                            const TrainOptions& options, int64_t count, int64_t kept_rows);

/// A probe's options: one epoch, with nothing that acts on updates.
TrainOptions without_updates(TrainOptions options);

RunResult fit_probe(Run& run, Learner& learner, Loaders& data, const Setup& setup,
                    const TrainOptions& options);

}  // namespace sculler
