#include "data/classes.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "data/names.h"
#include "io/unicode.h"

namespace sculler {
namespace {

Dataset renumber_sets(const Dataset& dataset, const std::vector<int32_t>& renumbered) {
  std::vector<std::vector<int32_t>> sets(dataset.size);
  for (int64_t index = 0; index < dataset.size; ++index) {
    for (const int32_t label : dataset.label_set(index)) {
      if (renumbered[label] != kNoLabel) sets[index].push_back(renumbered[label]);
    }
  }
  return with_label_sets(dataset, std::move(sets));
}

/// Changes each label to `renumbered[label]`, and leaves out the samples for which that is kNoLabel.
Dataset renumber(const Dataset& dataset, const std::vector<int32_t>& renumbered) {
  if (dataset.label_set) return renumber_sets(dataset, renumbered);
  std::vector<int64_t> kept;
  std::vector<int32_t> labels;
  for (int64_t index = 0; index < dataset.size; ++index) {
    const int32_t label = renumbered[dataset.label(index)];
    if (label == kNoLabel) continue;
    kept.push_back(index);
    labels.push_back(label);
  }
  return with_labels(std::ssize(kept) == dataset.size ? dataset : subset(dataset, kept), std::move(labels));
}

/// The split whose spelling of the classes counts: the training split, else the first with labels.
const NamedSplit* leading_split(const Dict<NamedSplit>& splits) {
  const NamedSplit* leading = nullptr;
  for (const auto& [name, split] : splits) {
    if (!split.classes.empty() && (!leading || kind_of_split(name) == SplitKind::train)) leading = &split;
  }
  return leading;
}

}  // namespace

Dataset without_labels(Dataset dataset) {
  dataset.label_set = {};
  dataset.values = {};
  dataset.label = [](int64_t) { return kNoLabel; };
  return dataset;
}

bool is_class_number(const std::string& name) { return integer_in(name).has_value(); }

bool are_places_in(const std::vector<std::string>& names, const std::vector<std::string>& classes) {
  return !classes.empty() && std::ranges::all_of(names, is_class_number) &&
         std::ranges::none_of(classes, is_class_number);
}

int32_t place_by_number(const std::string& number, size_t count, const std::string& origin) {
  const int64_t place = *integer_in(number);
  if (place < 0 || place >= static_cast<int64_t>(count)) {
    refuse(
        "the data has the label {}, but {} has {} classes, numbered from 0; if the labels begin at 1, pass "
        "`label_offset` -1",
        place, origin, count);
  }
  return place;
}

int32_t ClassCollector::add(std::string_view name) {
  if (const auto found = places_.find(name); found != places_.end()) return found->second;
  if (!is_utf8(name)) refuse("the class name '{}' is not in the UTF-8 encoding; rename it", name);
  const auto [entry, added] = places_.emplace(nfc(name), std::ssize(names_));
  if (added) names_.push_back(entry->first);
  return entry->second;
}

Data merge_classes(const Dict<NamedSplit>& splits) {
  const NamedSplit* leading = leading_split(splits);
  std::vector<std::string> found = leading ? leading->classes : std::vector<std::string>{};
  for (const auto& [name, split] : splits) {
    if (are_places_in(split.classes, found)) {
      const auto is_zero = [](const std::string& number) { return integer_in(number) == 0; };
      if (split.classes.empty() || std::ranges::any_of(split.classes, is_zero)) continue;
      refuse(
          "the split '{}' has numbered classes ({}) that may count from 0 or from 1, and training has named "
          "ones ({}); give it the names too",
          name, abridged(split.classes), abridged(found));
    }
    const NameIndex known(found);
    std::ranges::copy_if(split.classes, std::back_inserter(found),
                         [&](const auto& own) { return !known.find(own); });
  }

  Data data;
  for (const size_t place : natural_order(found)) data.classes.push_back(found[place]);
  const NameIndex index(data.classes);
  for (const auto& [name, split] : splits) {
    if (split.classes.empty()) {
      data.unlabelled.set(name, without_labels(split.dataset));
      continue;
    }
    const bool by_number = are_places_in(split.classes, data.classes);
    std::vector<int32_t> places;
    places.reserve(split.classes.size());
    for (const std::string& own : split.classes) {
      const std::optional<int32_t> place =
          by_number ? place_by_number(own, data.classes.size(), "the training split") : index.find(own);
      if (!place) refuse("the splits spell the class '{}' in several ways; spell it alike", own);
      places.push_back(*place);
    }
    data.splits.set(name, renumber(split.dataset, places));
  }
  return data;
}

Data number_classes(const Dict<Dataset>& splits, const std::vector<std::string>& names) {
  Data data{.classes = names};
  for (const auto& [name, dataset] : splits) {
    int32_t smallest = kMaxClasses;
    int32_t largest = kNoLabel;
    for (int64_t index = 0; index < dataset.size; ++index) {
      smallest = std::min(smallest, dataset.label(index));
      largest = std::max(largest, dataset.label(index));
    }
    if (largest < 0) {
      data.unlabelled.set(name, without_labels(dataset));
      continue;
    }
    const int64_t limit = names.empty() ? kMaxClasses : std::ssize(names);
    if (smallest < 0 || largest >= limit) {
      refuse("the labels of the split '{}' run from {} to {}, but must lie between 0 and {}", name, smallest,
             largest, limit - 1);
    }
    while (std::ssize(data.classes) <= largest) data.classes.push_back(std::to_string(data.classes.size()));
    data.splits.set(name, dataset);
  }
  return data;
}

Data with_classes(const Data& data, std::vector<std::string> classes, const std::vector<int32_t>& places,
                  const std::string& origin) {
  Data result{.classes = std::move(classes), .unlabelled = data.unlabelled, .left_out = data.left_out};
  for (const auto& [name, dataset] : data.splits) {
    for (int64_t index = 0; !dataset.label_set && index < dataset.size; ++index) {
      const int32_t label = dataset.label(index);
      if (places[label] != kNoLabel) continue;
      result.left_out.push_back({dataset.name(index),
                                 fmt::format("its class '{}' is not in {}", data.classes[label], origin),
                                 name});
    }
    result.splits.set(name, renumber(dataset, places));
    if (result.splits[name].size == 0) refuse("no class of the split '{}' is in {}", name, origin);
  }
  return result;
}

std::vector<int64_t> count_classes_in(const Dict<Dataset>& splits, size_t classes) {
  std::vector<int64_t> counts(classes);
  for (const auto& [name, dataset] : splits) {
    for (int64_t index = 0; index < dataset.size; ++index) {
      for (const int32_t label : labels_of(dataset, index)) ++counts[label];
    }
  }
  return counts;
}

Data shift_classes(const Data& data, int offset) {
  Data shifted{.unlabelled = data.unlabelled, .left_out = data.left_out};
  std::vector<int32_t> places;
  for (const std::string& name : data.classes) {
    const std::optional<int64_t> number = integer_in(name);
    if (!number || *number > kMaxClasses || *number < -kMaxClasses)
      refuse("`label_offset` needs labels that are class numbers, but one is '{}'", name);
    places.push_back(*number + offset < 0 ? kNoLabel : std::ssize(shifted.classes));
    if (places.back() != kNoLabel) shifted.classes.push_back(std::to_string(*number + offset));
  }
  for (const auto& [name, dataset] : data.splits) {
    shifted.splits.set(name, renumber(dataset, places));
    if (shifted.splits[name].size < dataset.size)
      refuse("`label_offset` {} makes labels of the split '{}' negative", offset, name);
  }
  return shifted;
}

}  // namespace sculler
