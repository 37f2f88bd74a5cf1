#include <cmath>
#include <numeric>

#include "base/errors.h"
#include "image/augment/policies.h"

namespace sculler::image {
namespace {

struct OperationSet {
  std::vector<Operation> operations{};
  std::vector<double> weights{};

  OperationSet& add(double weight, std::initializer_list<Operation> more) {
    operations.insert(operations.end(), more);
    weights.resize(operations.size(), weight);
    return *this;
  }
};

OperationSet operation_set(const std::optional<std::string>& name, bool increasing) {
  using enum Operation;
  if (!name && increasing) {
    return {{auto_contrast, equalize, invert, rotate, posterize_increasing, solarize_increasing, solarize_add,
             color_increasing, contrast_increasing, brightness_increasing, sharpness_increasing, shear_x,
             shear_y, translate_x, translate_y}};
  }
  if (!name) {
    return {{auto_contrast, equalize, invert, rotate, posterize, solarize, solarize_add, color, contrast,
             brightness, sharpness, shear_x, shear_y, translate_x, translate_y}};
  }
  if (name == "3a") return {{solarize_increasing, desaturate, gaussian_blur}};
  if (name == "3aw") {
    return OperationSet()
        .add(6, {solarize_increasing, desaturate, gaussian_blur})
        .add(3, {rotate})
        .add(2, {shear_x, shear_y})
        .add(1, {posterize_increasing, auto_contrast, color_increasing, sharpness_increasing,
                 contrast_increasing, brightness_increasing, equalize, invert});
  }
  if (name == "weights") {
    return OperationSet()
        .add(3, {rotate})
        .add(2, {shear_x, shear_y})
        .add(1, {translate_x, translate_y})
        .add(0.25, {color_increasing, sharpness_increasing, auto_contrast})
        .add(0.05, {solarize_increasing, solarize_add, contrast_increasing, brightness_increasing, equalize,
                    posterize_increasing, invert});
  }
  refuse("t must be followed by 3a, 3aw or weights, not \"{}\"", *name);
}

/// Chooses an index by weight, and sets its weight to zero.
size_t take_by_weight(std::vector<double>& weights, Random& random) {
  double left = random.uniform() * std::accumulate(weights.begin(), weights.end(), 0.0);
  size_t chosen = 0;
  // NOLINTNEXTLINE(bugprone-float-loop-counter): it counts by i.
  for (size_t i = 0; i < weights.size() && left >= 0; left -= weights[i++]) {
    if (weights[i] > 0) chosen = i;
  }
  weights[chosen] = 0;
  return chosen;
}

}  // namespace

RandAugment::RandAugment(PolicySpec& spec, MoveSettings settings) : settings_(std::move(settings)) {
  magnitude_ = spec.take_number("m", 0, 100).value_or(10);
  probability_ = spec.take_number("p", 0, 1).value_or(0.5);
  settings_.magnitude_max = spec.take_number("mmax", 1, 100).value_or(10);
  settings_.magnitude_std = spec.take_number("mstd", 0, INFINITY).value_or(0);
  if (settings_.magnitude_std > 100) settings_.magnitude_std = INFINITY;

  // As in timm, "inc0" turns it on too.
  const bool increasing = spec.take_number("inc", 0, 1).has_value();
  const OperationSet set = operation_set(spec.take_word("t"), increasing);
  operations_ = set.operations;
  weights_ = set.weights;
  count_ = spec.take_integer("n", 0, weights_.empty() ? 100 : static_cast<int>(weights_.size())).value_or(2);
}

Edits RandAugment::draw(Random& random) const {
  Edits edits;
  std::vector<double> weights = weights_;
  for (int i = 0; i < count_; ++i) {
    const size_t chosen =
        weights.empty() ? random.below(operations_.size()) : take_by_weight(weights, random);
    draw_edit({operations_[chosen], probability_, magnitude_}, settings_, random, edits);
  }
  return edits;
}

}  // namespace sculler::image
