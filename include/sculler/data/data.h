#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sculler/data/dataset.h"

namespace sculler {

struct DataOptions {
  /// --class-map: a file with a class on each line. Beside `classes` it only selects some of the data's
  /// classes, or names those that are bare numbers.
  std::string class_map{};

  /// A model's own classes. The data's are matched to them by name, and Data::classes has their order.
  std::vector<std::string> classes{};

  /// Folders that count as splits besides those with the usual names: --train-split and then --val-split, or
  /// --split.
  std::vector<std::string> split_names{};

  /// Whether to refuse data that has no labels, or only one class.
  bool need_labels = true;

  // The flags of the same names (docs/data.md).
  std::vector<std::string> labels{};
  std::string label_regex{};
  std::string input_key{};
  std::vector<std::string> target_keys{};
  std::string label_delim{};
  std::optional<int> label_offset{};
  std::string split_column{};
  std::string val_fold{};
  std::string group_column{};

  std::string dataset{};
  bool dataset_download = false;
  std::optional<int64_t> disk_cache_bytes{};

  /// Whether `labels` or `label_regex` give the text in each picture, which Dataset::text then has as it was
  /// written.
  bool transcripts = false;

  /// Whether a picture may have any number of classes, as a trained model knows. None: the label file
  /// decides.
  std::optional<bool> multi_label{};

  /// Whether the labels are numbers to predict, which Dataset::values then has. None: they are if they are
  /// decimals.
  std::optional<bool> numbers{};

  /// Whether the data's classes that `classes` lacks are added after those. Otherwise they are refused.
  bool adds_classes = false;

  /// Whether only the pictures are wanted: every one of them is then listed, in Data::unlabelled.
  bool ignores_labels = false;

  /// --max-bad-files: how many pictures of a split may lack a label, or label rows a picture. None: a few.
  std::optional<int64_t> max_bad_files{};

  /// --channels: which of each picture's channels, counted from 1, are its grey or its red, green and blue.
  std::vector<int> picked_channels{};

  /// Whether each host is to fetch only its own part of remote Parquet, so that copies are not looked for.
  bool fetches_in_blocks = false;
};

/// A file that is not used, and why.
struct BadFile {
  std::string file;
  std::string reason;
  std::string split{};  ///< In Data::left_out, the split that lacks it, if any.
};

/// A data set's splits, with one list of classes for all of them.
struct Data {
  std::vector<std::string> classes{};

  /// By the names that they have on disk ("train", "val", "testing"). Data with no splits has one, "all".
  Dict<Dataset> splits{};

  /// Splits without labels, such as a competition's "test". They are never taken for validation.
  Dict<Dataset> unlabelled{};

  /// Pictures and label rows that are in no split, such as a picture without a label.
  std::vector<BadFile> left_out{};

  bool has_splits() const { return !(splits.empty() ? unlabelled : splits).contains("all"); }
};

/// Recognises how the data is laid out, and lists it. No picture is decoded.
Data open_data(const std::string& location, const DataOptions& options = {});

/// Every picture of several locations as one unlabelled split, "all". Each is named by its location and its
/// path there.
Data open_pictures(const std::vector<std::string>& locations, const DataOptions& options = {});

/// The largest sides and channel count among some pictures.
struct PictureSizes {
  int height = 0;
  int width = 0;
  int channels = 0;
  double aspect = 0;  ///< Width over height.
};

struct HeldOut {
  Dataset train{};
  Dataset validation{};
};

/// Holds out a share of each class, or whole groups. Copies of a picture stay on one side, and every class
/// keeps a picture in training. Apart from that, the choice depends on the seed and the samples' names alone.
HeldOut hold_out(const Dataset& dataset, double fraction, uint64_t seed);

/// Validates on the samples whose names pass a test.
HeldOut split_by(const Dataset& dataset, const std::function<bool(const std::string& name)>& is_validation);

/// Labels every picture, unlabelled ones too, by a function of its name. Those for which it gives "" are left
/// out.
Data label_by(const Data& data, const std::function<std::string(const std::string& name)>& class_of);

/// The classes for reading these transcripts: a blank, and then each character that they have.
std::vector<std::string> alphabet_of(const Dataset& dataset);

/// Gives each sample the fields "text", i32 places in `alphabet` as many as the longest has, and
/// "text_length". A character that is not there gets the place after the last.
Dataset with_text_fields(Dataset dataset, const std::vector<std::string>& alphabet);

}  // namespace sculler
