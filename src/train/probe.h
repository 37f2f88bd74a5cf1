#pragma once

#include "sculler/runtime/program.h"
#include "sculler/train/step.h"

namespace sculler {

inline constexpr int kProbeFolds = 5;

/// Linear heads on features that stay on the devices. A head minimises the sum of its rows' losses, and a
/// penalty times half its weights' squares, where a feature's variance is 1 on average. Every host must make
/// the same calls, and gets the very same bits.
class Probe {
 public:
  /// `rows` are from features_of. `head` has a "weight" and a "bias" of the wanted shapes, whose first
  /// `kept_rows` have been trained, and stay as they are.
  Probe(Devices devices, const Arrays& rows, const Loss& loss, const Arrays& head, int64_t kept_rows = 0);

  /// Takes the penalty under which heads have the least loss on the `scored` rows of the folds that they were
  /// not fitted to, and returns it.
  double choose_penalty(const std::vector<int>& folds, const std::vector<bool>& scored);

  /// The "weight" and "bias" that fit all rows, and each row's "loss".
  Arrays head() const;

  /// Each row's logits from a head that is fitted to the other folds.
  Array out_of_fold(const std::vector<int>& folds) const;

 private:
  Buffers solve(const std::vector<bool>& learnt, double penalty, const Buffer& start, int steps) const;
  Arrays fetch(const Buffers& solved, const std::vector<std::string>& names) const;

  Devices devices_;
  Program program_;
  Buffers inputs_;
  Buffer zero_;
  double penalty_ = 30;  ///< For data of which nothing can be held out.
};

}  // namespace sculler
