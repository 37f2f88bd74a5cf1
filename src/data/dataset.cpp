#include "data/dataset.h"

#include <algorithm>
#include <memory>
#include <numeric>

#include "base/errors.h"

namespace sculler {

std::vector<int32_t> labels_of(const Dataset& dataset, int64_t index) {
  if (dataset.label_set) return dataset.label_set(index);
  return !dataset.label || dataset.label(index) == kNoLabel ? std::vector<int32_t>{}
                                                            : std::vector{dataset.label(index)};
}

Dataset subset(const Dataset& dataset, std::vector<int64_t> indices) {
  const auto kept = std::make_shared<const std::vector<int64_t>>(std::move(indices));
  const auto through_indices = [&]<class Getter>(const Getter& getter) -> Getter {
    if (!getter) return {};
    return [kept, getter](int64_t index, auto... rest) { return getter((*kept)[index], rest...); };
  };
  return {.size = std::ssize(*kept),
          .name = through_indices(dataset.name),
          .label = through_indices(dataset.label),
          .read = through_indices(dataset.read),
          .label_set = through_indices(dataset.label_set),
          .place = through_indices(dataset.place),
          .prefetch = through_indices(dataset.prefetch),
          .group = through_indices(dataset.group),
          .fields = through_indices(dataset.fields),
          .text = through_indices(dataset.text),
          .values = through_indices(dataset.values),
          .byte_count = through_indices(dataset.byte_count),
          .checksum = through_indices(dataset.checksum),
          .read_part = through_indices(dataset.read_part)};
}

Dataset with_labels(Dataset dataset, std::vector<int32_t> labels) {
  dataset.label = [all = std::make_shared<const std::vector<int32_t>>(std::move(labels))](int64_t index) {
    return (*all)[index];
  };
  return dataset;
}

Dataset with_label_sets(Dataset dataset, std::vector<std::vector<int32_t>> sets) {
  std::vector<int32_t> firsts;
  for (std::vector<int32_t>& set : sets) {
    std::ranges::sort(set);
    set.erase(std::unique(set.begin(), set.end()), set.end());
    firsts.push_back(set.empty() ? kNoLabel : set[0]);
  }
  dataset.label_set = [all = std::make_shared<const std::vector<std::vector<int32_t>>>(std::move(sets))](
                          int64_t index) { return (*all)[index]; };
  return with_labels(std::move(dataset), std::move(firsts));
}

std::string values_text(const std::vector<double>& values) {
  std::string text;
  for (const double value : values) text += fmt::format("{}{}", text.empty() ? "" : ", ", value);
  return text;
}

Dataset joined_samples(std::vector<Dataset> parts) {
  const auto all = std::make_shared<const std::vector<Dataset>>(std::move(parts));
  const auto starts = std::make_shared<std::vector<int64_t>>(1, 0);
  for (const Dataset& part : *all) starts->push_back(starts->back() + part.size);
  const auto locate = [all, starts](int64_t index) {
    const size_t part = std::ranges::upper_bound(*starts, index) - starts->begin() - 1;
    return std::pair(&(*all)[part], index - (*starts)[part]);
  };
  const auto through_parts = [&]<class Getter>(Getter Dataset::* getter) -> Getter {
    if (std::ranges::any_of(*all, [&](const Dataset& part) { return !(part.*getter); })) return {};
    return [locate, getter](int64_t index, auto... rest) {
      const auto [part, within] = locate(index);
      return (part->*getter)(within, rest...);
    };
  };
  Dataset joined{.size = starts->back(),
                 .name = through_parts(&Dataset::name),
                 .label = through_parts(&Dataset::label),
                 .read = through_parts(&Dataset::read),
                 .label_set = through_parts(&Dataset::label_set),
                 .group = through_parts(&Dataset::group),
                 .text = through_parts(&Dataset::text),
                 .values = through_parts(&Dataset::values),
                 .byte_count = through_parts(&Dataset::byte_count),
                 .read_part = through_parts(&Dataset::read_part)};
  // Places and checksums of different sources cannot be compared.
  if (all->size() == 1) {
    joined.place = all->front().place;
    joined.checksum = all->front().checksum;
  }
  if (std::ranges::any_of(*all, [](const Dataset& part) { return part.prefetch != nullptr; })) {
    joined.prefetch = [locate](int64_t index) {
      if (const auto [part, within] = locate(index); part->prefetch) part->prefetch(within);
    };
  }
  return joined;
}

Dataset joined_pictures(std::vector<Dataset> parts) {
  Dataset joined = joined_samples(std::move(parts));
  joined.label = [](int64_t) { return kNoLabel; };
  joined.label_set = {};
  joined.group = {};
  joined.text = {};
  joined.values = {};
  return joined;
}

Dataset spread_samples(const Dataset& dataset, int64_t count) {
  if (count >= dataset.size) return dataset;
  std::vector<int64_t> indices(count);
  for (int64_t i = 0; i < count; ++i) indices[i] = i * dataset.size / count;
  return subset(dataset, std::move(indices));
}

Dataset with_label_field(Dataset dataset, int64_t classes) {
  if (!dataset.label_set || dataset.fields) return dataset;
  dataset.fields = [label_set = dataset.label_set, classes](int64_t index) {
    const Array labels(DType::u8, {classes});
    for (const int32_t label : label_set(index)) {
      if (label < 0 || label >= classes)
        refuse("it has the label {}, and the model has {} classes", label, classes);
      labels.values<uint8_t>()[label] = 1;
    }
    return Arrays{{"labels", labels}};
  };
  return dataset;
}

}  // namespace sculler
