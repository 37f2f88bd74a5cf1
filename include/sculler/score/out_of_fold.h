#pragma once

#include "sculler/score/score.h"

namespace sculler {

/// Each picture's prediction by the model of the fold that held it out.
class OutOfFold {
 public:
  /// Predicts the pictures of the next fold. Every host must call it.
  void add(const Devices& devices, StoredModel model, const Dataset& held_out, const Scoring& scoring = {});

  /// A CSV file of each picture's name, fold, label and prediction. Only the first host writes it.
  void write(const std::string& location) const;

 private:
  std::vector<std::pair<Dataset, Predictions>> folds_;
};

}  // namespace sculler
