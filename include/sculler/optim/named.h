#pragma once

#include "sculler/nn/model.h"
#include "sculler/optim/optimizer.h"

namespace sculler {

/// timm's flags of the same names, with its defaults. What is unset takes each optimizer's own default.
struct OptimizerOptions {
  std::string opt = "sgd";
  std::optional<double> opt_eps{};
  std::vector<double> opt_betas{};
  double momentum = 0.9;
  double weight_decay = 2e-5;
  std::optional<double> clip_grad{};
  std::string clip_mode = "norm";
  std::optional<double> layer_decay{};
  double layer_decay_min_scale = 0;
  std::optional<double> layer_decay_no_opt_scale{};

  // timm takes these as keywords.
  bool filter_bias_and_bn = true;  ///< Whether biases and norms are spared weight decay.
  std::optional<bool> nesterov{};
  double alpha = 0.9;          ///< rmsproptf's.
  double max_grad_norm = 1;    ///< lamb's; 0 is no limit.
  double trust_coeff = 0.001;  ///< lars's.

  double head_lr_scale = 1;  ///< A factor on the classifier's rate, which timm lacks.
};

/// What is known of an optimizer besides its steps.
struct OptimizerTraits {
  std::vector<std::string> reads{};  ///< Of "momentum", "opt_eps", "opt_betas" and the keywords.
  bool steps_as_sgd = false;    ///< Whether its steps grow with the gradient, so that it takes SGD's rates.
  double rate = 1;              ///< A rate that suits it, over SGD's or Adam's.
  bool scales_by_root = false;  ///< Whether timm scales its rate by the square root of the batch.
  bool decouples_decay = false;
};

/// By the names that `opt` takes.
Dict<OptimizerTraits> optimizer_traits();

/// The optimizer that timm builds for a model, with the clipping before it. Refuses a setting that is out of
/// range.
Optimizer create_optimizer(const OptimizerOptions& options, const ModelInfo& model);

/// The order in which timm's optimizer numbers the parameters, from the one in which its model lists them.
/// `has_groups` says whether it has more than one group.
std::vector<std::string> timm_parameter_order(const Dict<Dims>& parameters, bool has_groups,
                                              const OptimizerOptions& options, const ModelInfo& model);

}  // namespace sculler
