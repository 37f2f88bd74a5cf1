#pragma once

#include "sculler/data/dataset.h"

namespace sculler {

/// A sample's classes, however many it has.
std::vector<int32_t> labels_of(const Dataset& dataset, int64_t index);

Dataset with_label_sets(Dataset dataset, std::vector<std::vector<int32_t>> sets);

/// "1.5, -2": numbers to predict, with as many digits as it takes to tell them from others.
std::string values_text(const std::vector<double>& values);

/// The samples of several data sets that have one list of classes, end to end and without fields.
Dataset joined_samples(std::vector<Dataset> parts);

/// Likewise, without labels.
Dataset joined_pictures(std::vector<Dataset> parts);

/// `count` samples from all over the data set, or all if there are no more.
Dataset spread_samples(const Dataset& dataset, int64_t count);

/// Gives pictures that may have several labels the field "labels": u8 [classes], which is 1 for each.
Dataset with_label_field(Dataset dataset, int64_t classes);

}  // namespace sculler
