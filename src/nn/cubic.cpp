#include "nn/cubic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sculler {
namespace {

// Keys' cubic.
double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

}  // namespace

std::vector<double> antialiased_cubic_weights(int64_t from, int64_t to, int64_t index) {
  const double step = static_cast<double>(from) / to;
  std::vector<double> weights(from);
  for (int64_t i = 0; i < from; ++i)
    weights[i] = cubic_weight((i + 0.5 - (index + 0.5) * step) / std::max(step, 1.0), -0.5);
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
  return weights;
}

std::vector<double> plain_cubic_weights(int64_t from, int64_t to, int64_t index) {
  const double centre = (index + 0.5) * from / to - 0.5;
  const auto below = static_cast<int64_t>(std::floor(centre));
  std::vector<double> weights(from);
  for (int64_t i = below - 1; i <= below + 2; ++i)
    weights[std::clamp<int64_t>(i, 0, from - 1)] += cubic_weight(i - centre, -0.75);
  return weights;
}

}  // namespace sculler
