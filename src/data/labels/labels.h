#pragma once

#include <string>
#include <vector>

#include "data/classes.h"
#include "data/sources/sources.h"

/// Labels that do not come from folders.
namespace sculler {

/// The name of a number to predict that has no heading.
inline constexpr const char* kUnnamedValue = "value";

/// The end of a message that refuses numbers as classes.
inline constexpr std::string_view kOfferOfRegression = "; for numbers to predict, pass `task` regression";

struct LabelRow {
  size_t file = 0;  ///< The picture's place in its tree.
  std::vector<std::string> labels{};
  std::string split{};  ///< Empty when the labels do not say.
  std::string group{};
  int64_t line = 0;
  std::string text{};  ///< Its transcript, or its values as messages show them.
  std::vector<double> values{};
  bool is_blank = false;  ///< Whether it says nothing, which is not the same as "none of the classes".
};

/// A row whose picture is not there.
struct LostRow {
  std::string id{};
  std::string place{};   ///< "line 3 of labels.csv"
  size_t neighbour = 0;  ///< The picture of a row near it.
  std::string split{};
  std::string label{};
};

struct Labelling {
  std::vector<LabelRow> rows{};  ///< At most one for a picture.
  bool multi_label = false;
  bool has_groups = false;
  std::vector<std::string> classes{};  ///< Those that exist even if no picture has them.
  bool has_texts = false;
  std::vector<std::string> value_names{};  ///< Only where the labels are numbers to predict.
  std::vector<LabelRow> blank{};           ///< Rows that give their pictures no label.
  std::vector<LostRow> lost{};
  bool is_selection = false;  ///< Whether other pictures are expected: test.csv lists only its own.

  /// Makes a row's label its transcript. All of them then have one class.
  void set_text(LabelRow& row, std::string_view text);

  /// Likewise for its numbers to predict. A row with fewer than `value_names` has no label.
  void set_values(LabelRow& row, std::vector<double> values) const;

  bool has_values() const { return !value_names.empty(); }

  /// Whether each row's label is one class.
  bool is_single_class() const { return !multi_label && !has_texts && !has_values(); }
};

/// Whether the options ask for numbers to predict, or leave it to decimals to say so.
bool may_be_values(const DataOptions& options);

/// Whether labels that are in no table, one on each row, are numbers to predict.
bool are_values(const Labelling& labelling, const DataOptions& options);

/// Makes those labels the rows' values.
void read_as_values(Labelling& labelling, const FileTree& tree);

/// Labels the tree's `pictures` by the first group of a regular expression.
Labelling label_by_regex(const FileTree& tree, const std::vector<size_t>& pictures,
                         const DataOptions& options);

struct LabelFile {
  std::string shown{};
  Array contents{};
  std::string home{};   ///< Its folder, if that is one within the data.
  std::string split{};  ///< The one that its name or its folder's says, if any.
};

/// The files of --labels, or else those that belong to the data's layout, such as metadata.csv.
std::vector<LabelFile> find_label_files(const FileTree& tree, const DataOptions& options);

/// Whether the files are for some splits of a folder that has the pictures of others too.
bool are_a_selection(const std::vector<LabelFile>& files, const FileTree& tree, const DataOptions& options);

/// Labels the tree's `pictures` by those. Where splits have pictures of the same names, a file that names no
/// split is of `usual_split`, or is refused if that is empty.
Labelling label_by_files(const FileTree& tree, const std::vector<size_t>& pictures,
                         const std::vector<LabelFile>& files, const std::string& usual_split,
                         const DataOptions& options);

/// Rows without a tick are pictures that have none of the classes, unless they are few enough to be slips.
inline bool are_more_than_slips(int64_t unticked, int64_t rows) {
  return unticked > std::max<int64_t>(1, rows / 100);
}

/// Refuses labels that look like slips or quantities, unless the classes are listed.
void expect_classes(const Labelling& labelling, const FileTree& tree, const DataOptions& options);

/// The rows by their splits, each in the order of `pictures`.
Dict<NamedSplit> splits_of(const SharedTree& tree, const Labelling& labelling,
                           const std::vector<size_t>& pictures);

}  // namespace sculler
