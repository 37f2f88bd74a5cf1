#pragma once

#include "sculler/train/learner.h"

namespace sculler {

/// Where data is, and how it is read.
struct DataSource {
  std::string data_dir{};
  DataOptions options{};
  Loading loading{};

  bool is_named() const { return !data_dir.empty() || !options.dataset.empty(); }
  Data open() const;

  /// Picks the channels that a model was trained on, unless the options pick some.
  void pick_channels_as(const ModelCard& card);

  /// How the label file is split, if there is one.
  std::optional<LabelSplit> label_split() const;

  /// Splits a label file of the same name as a run did, unless the options say how.
  void split_as(const std::optional<LabelSplit>& earlier);
};

/// A split by the value of an `option`, or all the data if it has no splits. Refuses one that is not there.
Dataset choose_split(const Data& data, const std::string& split, Name option);

/// The same, where a split without labels will do.
Dataset choose_pictures(const Data& data, const std::string& split, Name option);

/// Which samples train and which validate.
struct SplitOptions {
  std::string train_split = "train";
  std::string val_split = "validation";  ///< Empty for no validation.
  double val_fraction = 0.2;  ///< Of the training split, which is held out where there is no such split.

  /// Whether that takes the place of a test split or an unlabelled one, and of what the weights held out
  /// before.
  bool insists_on_fraction = false;

  /// In place of all that, the training split is cut into so many folds, and this one, from 0, validates.
  std::optional<int> folds{};
  std::optional<int> fold{};

  std::optional<int> train_num_samples{};
  std::optional<int> val_num_samples{};

  /// Whether a split's name means the training split.
  bool trains_on(const std::string& split) const;

  /// Refuses `folds` or a `fold` that cannot be.
  void check_folds() const;
};

/// No validation picture is among the training ones, or among those that the weights have seen.
struct TrainingData {
  Dataset train{};
  Dataset validation{};
  std::string val_split{};                ///< As SplitOptions would name what validates.
  std::optional<HoldOutRule> hold_out{};  ///< If the validation samples were taken from the training ones.
  int64_t repeats = 0;                    ///< Of training pictures, which were left out of validation.
};

}  // namespace sculler
