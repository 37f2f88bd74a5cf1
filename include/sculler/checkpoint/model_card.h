#pragma once

#include <optional>

#include "sculler/nn/model.h"

namespace sculler {

/// Which samples a run held out for validation.
struct HoldOutRule {
  std::string fingerprint{};  ///< Of the data that they were taken from.
  double fraction = 0;
  uint64_t seed = 0;
  bool by_names = false;  ///< Whether copies were taken for different pictures, as in version 1.
};

/// How a label file's columns chose the validation samples: the DataOptions of these names.
struct LabelSplit {
  std::string labels{};  ///< The file's name, without its folder.
  std::string split_column{};
  std::string val_fold{};
  std::string group_column{};
};

/// What travels with a model's weights. It is stored as timm's config.json, with a key "sculler" for the
/// rest.
struct ModelCard {
  std::string architecture{};
  ModelOptions options{};              ///< Without the rates of dropping.
  std::vector<std::string> classes{};  ///< Empty where they are not known.
  std::string task{};                  ///< Task::name. Empty where it is not known.
  Dict<std::vector<double>> task_state{};
  Preprocessing input{};

  /// What timm's validate.py uses in place of `input`, for models that score better on larger pictures.
  std::optional<Preprocessing> test_input{};

  bool fixed_input_size = false;  ///< Whether timm must build the architecture for the size of `input`.

  // How training validated, so that `validate` can give the same score.
  DType compute = DType::f32;
  std::optional<int> validation_batch{};
  std::optional<HoldOutRule> hold_out{};
  std::optional<LabelSplit> label_split{};

  Dict<std::string> descriptions{};  ///< Words for classes whose names are codes, such as ImageNet's synsets.

  bool has_white_level = false;  ///< Whether that of `input` was chosen for 16-bit pictures.

  /// Whether the weights are those that an imported module was built with, from which training starts.
  bool has_first_weights = false;

  std::vector<int> picked_channels{};  ///< The DataOptions of that name with which it was trained.
};

}  // namespace sculler
