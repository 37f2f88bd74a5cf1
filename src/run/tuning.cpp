// Settings for fine-tuning that follow from the weights themselves.

#include <cmath>

#include "base/convert.h"
#include "base/text.h"
#include "sculler/run/setup.h"
#include "train/head.h"

namespace sculler {
namespace {

// The median over the layers of their weights' root mean square.
double typical_size(const Arrays& weights) {
  constexpr int64_t kSampled = 4096;
  std::vector<double> sizes;
  for (const auto& [name, weight] : weights) {
    if (!name.ends_with("weight") || weight.dims().size() < 2 || weight.size() == 0) continue;
    const Array wide = converted(weight, DType::f32);
    const int64_t count = std::min(kSampled, wide.size());
    double squares = 0;
    for (int64_t i = 0; i < count; ++i) squares += std::pow(wide.values<float>()[i * wide.size() / count], 2);
    if (std::isfinite(squares)) sizes.push_back(std::sqrt(squares / count));
  }
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

}  // namespace

Tuning tuning_for(const Material& material) {
  // Adam moves every weight by about the rate. Published weights differ fifteenfold in size, from DINOv2's
  // to those of timm's ResNets, and each family that was tried does well with this share of its own.
  constexpr double kShareOfWeight = 0.008;
  constexpr double kFirstLayersShare = 0.04;
  const ModelSource& model = material.model;
  const Arrays weights = model.stored.value().weights();
  ModelOptions options = model.card.options;
  options.num_classes = std::max<int64_t>(1, material.task.outputs.count);
  const Model with_new_head = create_model(model.card.architecture, options).with_input(model.card.input);
  const ModelInfo& info = with_new_head.info();
  Tuning tuning{.lr = with_digits(2, std::clamp(kShareOfWeight * typical_size(weights), 1e-6, 5e-3))};
  // A shallow network has no layers that are worth sparing.
  if (info.groups.size() > 5)
    tuning.layer_decay = with_digits(2, std::pow(kFirstLayersShare, 1.0 / (info.groups.size() - 1)));
  tuning.has_batch_norm =
      std::ranges::any_of(weights.names(), [](Name name) { return name.ends_with("running_var"); });
  tuning.can_fit_head = can_fit_head(with_new_head, material.task, options.num_classes);
  return tuning;
}

}  // namespace sculler
