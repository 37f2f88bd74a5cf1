#include "train/head.h"

#include <numeric>

#include "base/convert.h"
#include "base/errors.h"
#include "base/log.h"
#include "data/folds.h"
#include "data/identity.h"
#include "nn/groups.h"
#include "step/state.h"
#include "train/features.h"
#include "train/probe.h"

namespace sculler {
namespace {

Array chosen_rows(const Array& stored, const std::vector<int32_t>& rows) {
  const Array from = converted(stored, DType::f32);
  Dims dims = from.dims();
  const int64_t known = std::exchange(dims[0], std::ssize(rows));
  const Array to(DType::f32, dims);
  for (int64_t row = 0; row < dims[0]; ++row) {
    const bool is_new = rows[row] == kNoLabel;
    const int64_t count = is_new ? known : 1;
    const std::span sources = from.rows(is_new ? 0 : rows[row], count).values<float>();
    const std::span target = to.rows(row, 1).values<float>();
    for (size_t i = 0; i < sources.size(); ++i) target[i % target.size()] += sources[i] / count;
  }
  return to;
}

}  // namespace

Arrays with_head_rows(Arrays weights, const ModelInfo& model, const std::vector<int32_t>& rows) {
  for (const std::string& layer : classifiers_of(model)) {
    for (const std::string& name : {layer + ".weight", layer + ".bias"}) {
      if (weights.contains(name)) weights.set(name, chosen_rows(weights[name], rows));
    }
  }
  return weights;
}

bool has_linear_head(const Model& model) try {
  const ModelInfo& info = model.info();
  if (!info.features) return false;
  const Dict<Variable> head = outline_of(model).variables.under(info.classifier + ".");
  return head.contains("weight") && head.contains("bias") &&
         element_count(head["weight"].shape.dims) ==
             head["bias"].shape.dims[0] * outline_of(Model(info.features, info)).outputs;
} catch (const Error&) {
  return false;  // A program's own model need not say what its features are.
}

int64_t pictures_for_head(int64_t classes) {
  constexpr int64_t kMostLogits = int64_t{1} << 27;
  const int64_t pictures = std::max<int64_t>(2048, 8 * classes);
  return pictures * classes <= kMostLogits ? pictures : 0;
}

bool can_fit_head(const Model& model, const Task& task, int64_t classes) {
  return task.head_loss && pictures_for_head(classes) > 0 && has_linear_head(model);
}

FittedHead fit_head(const Devices& devices, const Recipe& recipe, Loader& loader, int64_t kept_rows) {
  logging::info("Fitting the classifier to the features of {} pictures.", loader.dataset().size);
  const Arrays rows = features_of(devices, recipe, loader);
  const Dataset samples = samples_of(rows, loader.dataset());
  const ModelInfo& info = recipe.model.info();
  Probe probe(devices, rows, recipe.task.head_loss, recipe.weights.under(info.classifier + "."), kept_rows);
  const std::vector<int> folds =
      folds_of(samples, originals_of(samples, loader.options().threads), kProbeFolds, recipe.seed);
  logging::info("The penalty on its weights is {}.",
                probe.choose_penalty(folds, taught_by_other_folds(samples, folds)));

  const Arrays head = probe.head();
  const std::span losses = head["loss"].values<float>();
  FittedHead fitted{recipe.weights, std::accumulate(losses.begin(), losses.end(), 0.0) / samples.size,
                    loader.dataset().size - samples.size};
  for (const std::string& layer : classifiers_of(info)) {
    if (layer == info.classifier || kept_rows == 0) fitted.weights.merge(head.without("loss"), layer + ".");
  }
  return fitted;
}

}  // namespace sculler
