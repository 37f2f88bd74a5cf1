#pragma once

#include "sculler/runtime/devices.h"
#include "sculler/train/task.h"

namespace sculler {

struct Doubt {
  int64_t index;
  std::string suggested;
  double score;  ///< See Audit::Picture.
};

struct Verdicts {
  std::vector<Doubt> doubts{};
  int64_t judged = 0;
};

/// Judges the labels of `samples` by heads that are fitted to the other folds. `rows` are their features_of.
/// A picture is never judged by its copies, which have its place in `originals`.
Verdicts judge_labels(const Devices& devices, const Task& task, const Dataset& samples, const Arrays& rows,
                      std::vector<int64_t> originals);

/// How far each value lies above their median, by a standard deviation that a few wild ones do not move.
std::vector<double> in_usual_deviations(std::vector<double> values);

}  // namespace sculler
