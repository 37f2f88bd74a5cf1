#pragma once

#include "sculler/run/options.h"
#include "sculler/tasks/tasks.h"

// Using a stored model. Options have the meanings of the command's flags of the same names.
namespace sculler {

struct StoredOptions {
  std::string model{};
  std::string checkpoint{};  ///< Empty for the published weights of `model`.
  std::string task{};        ///< For weights that do not say.
  std::string class_map{};
  std::optional<bool> use_ema{};  ///< None: as training scored it.
  bool at_test_size = false;
  ShapeOptions shape{};
  InputOptions input{};
};

/// A model and its weights, as they are to be run.
struct StoredModel {
  std::string name;  ///< For results: with its tag, if it is a published one.
  ModelCard card;    ///< With no classes, the model gives its features.
  Recipe recipe;
  std::vector<std::string> data_classes{};  ///< For DataOptions::classes, beside the class map.
  bool knows_task = false;                  ///< Whether the recipe's task is more than a guess.
  std::string source{};

  /// Refuses weights that have no head, or whose answers need names that they lack.
  void expect_classifier(bool needs_answers = true) const;
};

StoredModel load_model(const StoredOptions& options, const Cluster& hosts = {});

/// The several models that a folder of checkpoints, a pattern, "all" or a file of names stands for. Else
/// none.
std::vector<StoredOptions> models_named_by(const StoredOptions& options);

/// Which pictures a model is run on.
struct Scoring {
  DataSource data{.loading = {.cache = "off"}};  // Each picture is read once.
  std::optional<std::string> split{};  ///< By default "validation"; or to predict, an unlabelled "test".
  std::optional<int> num_samples{};
  std::optional<int> batch_size{};
};

struct ValidateOptions {
  bool include_seen = false;
  bool counts_classes = false;
};

struct Validation {
  Dict<double> scores{};
  int64_t seen = 0;  ///< How many of the split's pictures the model was trained on.
  int64_t skipped = 0;
  int64_t parameters = 0;
  std::vector<std::string> classes{};
  std::vector<ClassCounts> counts{};
};

/// Scores the pictures that the model has not been trained on.
Validation validate_model(const Devices& devices, StoredModel stored, const Scoring& scoring,
                          const ValidateOptions& options = {});

struct PredictOptions {
  std::vector<std::string> paths{};  ///< Several folders, archives or pictures, in place of Scoring's data.
  std::string output_type = "prob";
  std::optional<int> topk{};
  bool flips = false;
  std::string heat_maps{};  ///< A folder for pictures of where the model found each one's class.
};

/// All of them may not fit in memory, so each is fetched when it is wanted. Only the first host has any.
struct Predictions {
  ModelCard card;
  std::string output_type;
  std::vector<std::string> paths{};  ///< From the data's root.
  std::function<Prediction(size_t)> at{};
  int64_t skipped = 0;
};

/// With several `members`, it averages them.
Predictions predict_with(const Devices& devices, std::vector<StoredModel> members, const Scoring& scoring,
                         const PredictOptions& options = {});

/// Predictions in the shapes of timm's inference.py and of a Kaggle submission.
struct TableOptions {
  std::string label_type{};
  bool include_index = false;
  bool fullname = false;
  bool keep_extension = false;
  bool results_separate_col = false;
  std::string filename_col{};
  std::string index_col = "index";
  std::string label_col = "label";
  std::string output_col{};
  std::string results_dir{};
  std::string results_file{};
  std::vector<std::string> results_format{"csv"};

  /// Refuses now what `write` would.
  void check(const PredictOptions& options) const;

  /// Writes the files, whose default name is `stem`, and returns their locations.
  std::vector<std::string> write(const Predictions& predictions, const std::string& stem) const;

  /// Prints timm's JSON; or given those `files`, what the command's --json has.
  void print(const Predictions& predictions, const std::optional<std::vector<std::string>>& files) const;
};

/// Writes an ONNX file, which may `normalize` its input, and returns its size.
int64_t export_onnx(const StoredModel& stored, const std::string& location, bool normalize = false);

}  // namespace sculler
