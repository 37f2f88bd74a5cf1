#pragma once

#include "sculler/train/learner.h"

namespace sculler {

/// Runs the recipe's body once over an evaluation loader. Every host gets a row for each good picture, of
/// "features", of "index", its place in the data set, and of all that a Batch says of its label.
Arrays features_of(const Devices& devices, const Recipe& recipe, Loader& loader);

/// The samples that those rows are of.
Dataset samples_of(const Arrays& rows, const Dataset& dataset);

/// How many pictures' features and outputs may be kept at once.
int64_t most_pictures_kept(const Model& model, int64_t outputs);

}  // namespace sculler
