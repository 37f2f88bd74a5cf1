#pragma once

#include "sculler/train/learner.h"

namespace sculler {

/// What mistakes.json keeps of a validation's Mistakes.
struct Review {
  struct Picture {
    std::string name{};
    std::string truth{};
    std::string predicted{};
    double loss = 0;
    std::string jpeg{};      ///< In base64.
    std::string heat_map{};  ///< Likewise, or empty.
    int64_t index = 0;       ///< In the data set. It is not stored.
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

/// Gives the worst pictures heat maps by these weights of the learner's model.
void add_heat_maps(Review& review, const Learner& learner, const Arrays& weights, const Dataset& dataset);

std::string to_mistakes_json(const Review& review);
Review parse_mistakes_json(Name text);

}  // namespace sculler
