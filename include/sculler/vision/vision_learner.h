#pragma once

#include "sculler/train/learner.h"

namespace sculler {

/// A model as a user names it: by its name, by stored weights, or by both.
struct ModelSource {
  std::optional<Checkpoint> stored{};

  /// The stored card. Else the preprocessing of the name's tag, what the weights record, and their
  /// classifier's size, which is 0 if they have none.
  ModelCard card{};

  double default_drop_path = 0;  ///< The architecture's, as in timm.

  Arrays first_weights{};     ///< Those in an imported module's folder, where none are `stored`.
  std::string timm_name{};    ///< With any tag, if it was imported by that name.
  bool is_published = false;  ///< Whether timm loaded what is `stored`, and so can fit it to another size.

  /// Whether it comes with a graph, which is for one size of picture.
  bool has_own_graph() const { return card.options.graph && timm_name.empty(); }
};

struct VisionOptions {
  bool pretrained = true;
  std::string head = "fastai";    ///< See ModelOptions::head.
  std::optional<int> size{};      ///< Of the pictures' sides, if not the model's own.
  std::optional<int> channels{};  ///< Likewise: 1 or 3.
  uint64_t seed = 42;
};

/// A recipe with fastai's defaults for a model of `classes`, and the console among its callbacks. `model` is
/// a name in timm, "hf-hub:REPOSITORY" or "local-dir:FOLDER".
Recipe vision_recipe(const std::string& model, const std::vector<std::string>& classes,
                     const VisionOptions& options = {});

/// A Learner of that recipe. A pretrained body starts frozen.
Learner vision_learner(const Devices& devices, const std::string& model,
                       const std::vector<std::string>& classes, const VisionOptions& options = {});

/// A model and its weights as they were saved or published, with its classes: to predict with, or as a
/// teacher. ImageNet's are its synsets. Weights with no classifier give their features.
Recipe trained_recipe(const std::string& model);

/// Changes to the module that `import_model` records.
struct ImportOptions {
  bool pretrained = false;  ///< timm's published weights. For a function: that its module has been trained.
  std::optional<int> num_classes{};
  std::optional<int> channels{};
  std::optional<int> height{};
  std::optional<int> width{};
  std::string global_pool{};
  Dict<double> settings{};  ///< Keyword arguments for timm, or for the function.
  uint64_t seed = 42;
};

/// Records a PyTorch module with its weights, for write_model_folder. `source` is a name in timm,
/// "FILE.py:FUNCTION" or "PACKAGE:FUNCTION". It runs SCULLER_PYTHON, or else python3, which must have
/// PyTorch.
Checkpoint import_model(const std::string& source, const ImportOptions& options = {});

/// The words for one of ImageNet's synsets: "daisy" for "n11939491". Any other name stays as it is.
std::string describe_class(const std::string& name);

}  // namespace sculler
