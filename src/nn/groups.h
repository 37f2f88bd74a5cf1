#pragma once

#include "sculler/nn/model.h"

namespace sculler {

using Groups = std::vector<std::vector<std::string>>;

/// The group with the longest start of a weight's name, or else the last.
int group_of(Name name, const Groups& groups);

/// Whether it is of a layer whose weight is a vector.
bool belongs_to_norm(const std::string& name, const Dict<Variable>& variables);

/// The layers whose weights depend on the number of classes.
std::vector<std::string> classifiers_of(const ModelInfo& info);

/// The one of those that a weight is of, if any.
std::optional<std::string> classifier_with(Name weight, const ModelInfo& info);

/// ModelInfo::parameter_groups, with its default filled in.
Groups parameter_groups_of(const ModelInfo& info);

}  // namespace sculler
