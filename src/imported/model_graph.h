#pragma once

#include <optional>

#include "sculler/nn/model.h"

// What the importer records of a PyTorch module. docs/internals/formats.md describes the file.
namespace sculler {

namespace imported {

struct Number {
  double value = 0;
  bool is_per_picture = false;  ///< Whether it is to be multiplied by the batch.
};

/// One operation on earlier nodes. Its axes are PyTorch's.
struct Node {
  std::string op{};
  std::vector<size_t> inputs{};
  std::string module{};
  std::string name{};  ///< Of a weight, a constant, a type, or the option that a rate follows.
  Dict<std::vector<Number>> numbers{};
};

/// The module in one mode.
struct Recording {
  std::vector<Node> nodes{};
  size_t logits = 0;
  std::optional<size_t> features{};
  Dict<size_t> updates{};  ///< The next value of each buffer that changes.

  /// The first node of each unit of gradient checkpointing, and the one after its last.
  std::vector<std::pair<size_t, size_t>> blocks{};
};

}  // namespace imported

struct ModelGraph {
  Array file{};

  /// Whether timm builds the module by its architecture's name, so that it can be recorded again.
  bool is_from_timm = false;

  // What it was recorded for. The classes may change if there is a classifier.
  Dims input{};  ///< Channels, height and width.
  int64_t classes = 0;
  std::string global_pool{};
  Dict<double> settings{};

  Dict<Variable> weights{};  ///< With no first values.
  Dict<std::string> tied{};  ///< For each further name of a weight in the module's state_dict, its first.
  ModelInfo info{};          ///< The first convolution, the classifiers, the groups and what is not decayed.
  double default_drop_path = 0;

  Arrays constants{};
  imported::Recording training{};
  imported::Recording evaluation{};

  bool is_recorded_for(const Preprocessing& pictures, const ModelOptions& options) const;

  /// Whether the rate of some dropout follows "drop" or "drop_path".
  bool follows(Name option) const;
};

/// Refuses a file that is damaged, too large or of a later version, or that has an unknown operator.
std::shared_ptr<const ModelGraph> parse_model_graph(const Array& file);

}  // namespace sculler
