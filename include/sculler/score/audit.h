#pragma once

#include "sculler/score/score.h"

namespace sculler {

/// What may be wrong with a data set. Each list has its gravest entry first.
struct Audit {
  struct Picture {
    int64_t index = 0;  ///< In `pictures`.
    std::string file{};
    std::string split{};
    std::string label{};
    std::string suggested{};  ///< For a wrong label.

    /// For a wrong class, the odds against it. For a wrong number or an outlier, how many usual deviations it
    /// is off.
    double score = 0;
  };

  std::vector<Picture> wrong_labels{};
  std::vector<std::vector<Picture>> duplicates{};  ///< Each is the same picture, at any size and quality.
  std::vector<Picture> outliers{};

  Dataset pictures{};  ///< All that could be read.
  Preprocessing input{};
  int64_t judged = 0;  ///< How many of their labels were checked.
  int64_t skipped = 0;
};

/// Looks at every split, unless `scoring` names one. Labels are judged by linear heads on the model's
/// features, each fitted to the other folds. `task` says how to read them, if not as their form suggests.
Audit audit_data(const Devices& devices, const StoredModel& model, const Scoring& scoring,
                 const std::string& task = "");

/// Writes a page of pictures and a table, as `stem`.html and `stem`.csv, and returns their locations. Where
/// there is such a file with other contents, a number is added to the name.
std::vector<std::string> write_audit(const Audit& audit, const std::string& stem);

}  // namespace sculler
