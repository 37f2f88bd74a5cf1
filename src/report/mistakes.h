#pragma once

#include "sculler/base/preprocessing.h"
#include "sculler/train/task.h"

namespace sculler {

/// What mistakes.json keeps of a validation's Mistakes.
struct Review {
  struct Picture {
    std::string name;
    std::string truth;
    std::string predicted;
    double loss;
    std::string jpeg;  ///< In base64.
  };

  int epoch = 0;
  std::vector<std::string> classes{};
  decltype(Mistakes::confusion) confusion{};
  decltype(Mistakes::points) points{};
  std::vector<Picture> worst{};  ///< By their loss.
};

inline constexpr Name kMistakesFile = "/mistakes.json";

/// Small JPEG files in base64, of all of each picture, and not only the part that a model sees.
std::vector<std::string> thumbnails_of(const Dataset& samples, const Preprocessing& input);

/// It reads the worst pictures again.
Review review_of(int epoch, Mistakes mistakes, const Dataset& dataset, const Preprocessing& input);

std::string to_mistakes_json(const Review& review);
Review parse_mistakes_json(Name text);

}  // namespace sculler
