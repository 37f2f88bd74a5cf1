#pragma once

#include "sculler/train/learner.h"

// A classifier's rows: one for each class.
namespace sculler {

/// `weights` with the classifier's rows at these places. kNoLabel is a new row, which starts as the mean of
/// all.
Arrays with_head_rows(Arrays weights, const ModelInfo& model, const std::vector<int32_t>& rows);

/// Whether a model's logits are a linear function of features that it can give.
bool has_linear_head(const Model& model);

/// How many pictures fit a head of so many classes well enough to start from. 0 if that would take too much
/// memory.
int64_t pictures_for_head(int64_t classes);

/// Whether fit_head can start a model's classifier for a task of so many classes.
bool can_fit_head(const Model& model, const Task& task, int64_t classes);

struct FittedHead {
  Arrays weights;  ///< The whole model's.
  double loss;     ///< The mean of the task's `head_loss`.
  int64_t unread;  ///< Pictures.
};

/// Fits the recipe's classifier to the body's features of an evaluation loader's pictures, by the task's
/// `head_loss` and a penalty that folds of those pictures choose. The first `kept_rows` have been trained,
/// and stay as they are.
FittedHead fit_head(const Devices& devices, const Recipe& recipe, Loader& loader, int64_t kept_rows);

}  // namespace sculler
