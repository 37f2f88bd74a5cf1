#pragma once

#include <optional>

#include "data/dataset.h"

namespace sculler {

/// The Preprocessing::white_level for a data set's wide pictures: the largest of their least white levels.
/// Nothing when it has no such pictures. Of a large set only a sample is read, the same on every host; a
/// brighter picture outside it is then a bad file, whose reason gives its level.
std::optional<int> white_level_of(const Dataset& dataset, int threads = 1);

}  // namespace sculler
