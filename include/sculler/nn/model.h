#pragma once

#include "sculler/base/preprocessing.h"
#include "sculler/nn/scope.h"

namespace sculler {

struct ModelGraph;

struct ModelOptions {
  int64_t num_classes = 1000;
  double drop_rate = 0;  ///< Dropout before the classifier.
  double drop_path = 0;  ///< As timm's drop_path_rate: in most families it rises to this from 0.

  /// "avg", "max", "avgmax", "catavgmax", "token" or "map", where the family has it. Empty: the family's own.
  std::string global_pool{};

  /// timm's keyword arguments, such as "patch_size" and "bn_eps". One that the family lacks is refused.
  Dict<double> settings{};

  /// "timm"; or fastai's two layers, on maxima and means ("fastai") or on means alone ("fastai-avg").
  std::string head = "timm";

  /// An imported PyTorch module, which takes the place of any built-in architecture.
  std::shared_ptr<const ModelGraph> graph{};
};

struct ModelInfo {
  Preprocessing input{};
  std::string first_conv{};  ///< The layer whose weight depends on the input's channels.
  std::string classifier{};  ///< The layer whose weights depend on the number of classes.

  /// The layers from stem to head, as layer decay counts them. Each is the starts of its weights' names. A
  /// weight belongs to the longest start that it has, and with none to the last layer.
  std::vector<std::vector<std::string>> groups{};

  /// The starts of the names of weights that are spared weight decay, besides biases and norms.
  std::vector<std::string> no_weight_decay{};

  /// Further layers whose weights depend on the number of classes, such as a distillation head.
  std::vector<std::string> other_classifiers{};

  /// The model without its classifier, which gives [batch, features].
  Layer features{};

  /// Like `groups`, but the few coarse ones that are frozen together and share a learning rate in
  /// fine-tuning. Empty: the classifiers, and all that comes before them.
  std::vector<std::vector<std::string>> parameter_groups{};

  // What builds the model again from a saved folder.
  std::string architecture{};
  ModelOptions options{};
  bool fixed_input_size = false;  ///< Whether timm must be told the size of the pictures.

  /// Whether its logits are [batch, time, characters], for CTC. The command then trains it on transcripts.
  bool reads_text = false;
};

/// A function from normalised pictures to logits, and what a trainer must know about it.
class Model {
 public:
  Model() = default;
  Model(Layer forward, ModelInfo info = {}) : forward_(std::move(forward)), info_(std::move(info)) {}

  Tensor operator()(Scope s, Tensor x) const { return forward_(std::move(s), std::move(x)); }
  bool empty() const { return !forward_; }
  const ModelInfo& info() const { return info_; }

  /// The same model for pictures of another size or normalisation.
  Model with_input(Preprocessing input) const {
    Model changed = *this;
    changed.info_.input = std::move(input);
    return changed;
  }

 private:
  Layer forward_;
  ModelInfo info_;
};

}  // namespace sculler
