#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/data.h"

namespace sculler {

inline constexpr int32_t kMaxClasses = 1'000'000;

/// A split whose labels are places in a list of its own.
struct NamedSplit {
  Dataset dataset{};
  std::vector<std::string> classes{};  ///< Empty for a split without labels.
};

/// Numbers class names in the order in which they are met.
class ClassCollector {
 public:
  int32_t add(std::string_view name);
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
  std::map<std::string, int32_t, std::less<>> places_;
};

/// Gives all splits one class list, in timm's order.
Data merge_classes(const Dict<NamedSplit>& splits);

/// For labels that are class numbers already. The classes are `names`, or else "0", "1" and so on up to the
/// largest label. A split whose labels are all negative has none.
Data number_classes(const Dict<Dataset>& splits, const std::vector<std::string>& names = {});

/// Gives the data other classes: each label becomes `places[label]`. Samples for which that is kNoLabel are
/// left out, as not being in `origin`.
Data with_classes(const Data& data, std::vector<std::string> classes, const std::vector<int32_t>& places,
                  const std::string& origin);

/// How many pictures each class has, in all of `splits`.
std::vector<int64_t> count_classes_in(const Dict<Dataset>& splits, size_t classes);

Dataset without_labels(Dataset dataset);

bool is_class_number(const std::string& name);

/// Whether `names` are bare numbers that stand for places in a list of names.
bool are_places_in(const std::vector<std::string>& names, const std::vector<std::string>& classes);

/// Refuses a number outside a list of `count` classes, which `origin` describes.
int32_t place_by_number(const std::string& number, size_t count, const std::string& origin);

/// Adds `offset` to the names of classes that are numbers.
Data shift_classes(const Data& data, int offset);

/// Where training has named classes and another split bare numbers, those are places in the class map or the
/// model's list before they are places among training's.
void name_numbered_splits(Dict<NamedSplit>& splits, const DataOptions& options);

/// Matches the data's classes to a class map, if `map` is not empty, and then to the model's own list.
Data fit_classes(const Data& data, const std::vector<std::string>& map, const DataOptions& options);

/// Arrays and shards have a class for each number from 0. Refuses those in which no picture has the first.
void expect_counted_from_zero(const Data& data);

/// "A" and "a" are two letters, but "Cat" and "cat" may be one class.
void expect_no_case_twins(const Data& data, const DataOptions& options);

/// Refuses classes of validation or test that neither training nor the model has.
void expect_splits_are_trained(const Data& data, const DataOptions& options);

/// The classes of a class map's text, one on each line.
std::vector<std::string> parse_class_map(std::string_view text);

}  // namespace sculler
