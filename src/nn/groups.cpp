#include "nn/groups.h"

namespace sculler {

int group_of(Name name, const Groups& groups) {
  int found = static_cast<int>(groups.size()) - 1;
  std::optional<size_t> longest;
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (const std::string& start : groups[group]) {
      if (name.starts_with(start) && longest < start.size())
        std::tie(found, longest) = std::pair(group, start.size());
    }
  }
  return found;
}

bool belongs_to_norm(const std::string& name, const Dict<Variable>& variables) {
  const std::string weight = name.substr(0, name.rfind('.') + 1) + "weight";
  return variables.contains(weight) && variables[weight].shape.dims.size() == 1;
}

std::vector<std::string> classifiers_of(const ModelInfo& info) {
  std::vector<std::string> layers = info.other_classifiers;
  if (!info.classifier.empty()) layers.push_back(info.classifier);
  return layers;
}

std::optional<std::string> classifier_with(Name weight, const ModelInfo& info) {
  for (const std::string& layer : classifiers_of(info)) {
    if (weight.starts_with(layer + ".")) return layer;
  }
  return std::nullopt;
}

Groups parameter_groups_of(const ModelInfo& info) {
  if (!info.parameter_groups.empty()) return info.parameter_groups;
  Groups groups{{""}, {}};
  for (const std::string& layer : classifiers_of(info)) groups[1].push_back(layer + ".");
  if (groups[1].empty()) groups.pop_back();
  return groups;
}

}  // namespace sculler
