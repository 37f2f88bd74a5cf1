#include "checkpoint/positions.h"

#include <cmath>
#include <numeric>

#include "base/convert.h"

namespace sculler {
namespace {

// Keys' cubic.
double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

// What each of `from` positions gives to position `index` of `to`. The filter widens when it shrinks the
// axis.
std::vector<double> antialiased_weights(int64_t from, int64_t to, int64_t index) {
  const double step = static_cast<double>(from) / to;
  std::vector<double> weights(from);
  for (int64_t i = 0; i < from; ++i)
    weights[i] = cubic_weight((i + 0.5 - (index + 0.5) * step) / std::max(step, 1.0), -0.5);
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
  return weights;
}

// Likewise from the four nearest, with the edges repeated.
std::vector<double> plain_weights(int64_t from, int64_t to, int64_t index) {
  const double centre = (index + 0.5) * from / to - 0.5;
  const auto below = static_cast<int64_t>(std::floor(centre));
  std::vector<double> weights(from);
  for (int64_t i = below - 1; i <= below + 2; ++i)
    weights[std::clamp<int64_t>(i, 0, from - 1)] += cubic_weight(i - centre, -0.75);
  return weights;
}

}  // namespace

Array resample_positions(const Array& stored, int64_t extra, const PatchGrid& from, const PatchGrid& to,
                         Cubic cubic) {
  const auto resampling_weights = cubic == Cubic::plain ? plain_weights : antialiased_weights;
  const Array embedding = converted(stored, DType::f32);
  const int64_t features = embedding.dims()[2];
  const Array resampled(DType::f32, {1, extra + to.count(), features});
  const auto token = [&](const Array& array, int64_t i) {
    return array.values<float>().subspan(i * features, features);
  };
  for (int64_t i = 0; i < extra; ++i) std::ranges::copy(token(embedding, i), token(resampled, i).begin());

  for (int64_t i = 0; i < to.count(); ++i) {
    const std::vector<double> by_row = resampling_weights(from.rows, to.rows, i / to.columns);
    const std::vector<double> by_column = resampling_weights(from.columns, to.columns, i % to.columns);
    const std::span target = token(resampled, extra + i);
    for (int64_t j = 0; j < from.count(); ++j) {
      const double weight = by_row[j / from.columns] * by_column[j % from.columns];
      if (weight == 0) continue;
      const std::span source = token(embedding, extra + j);
      for (int64_t k = 0; k < features; ++k) target[k] += weight * source[k];
    }
  }
  return resampled;
}

Arrays with_positions_for(const Dict<Variable>& variables, const Arrays& stored,
                          const Preprocessing& trained_on, const Preprocessing& input) {
  constexpr Name kEmbedding = "pos_embed";
  constexpr Name kPatches = "patch_embed.proj.weight";
  if (!variables.contains(kEmbedding) || !variables.contains(kPatches) || !stored.contains(kEmbedding))
    return stored;
  const Dims& have = stored[kEmbedding].dims();
  if (have.size() != 3 || have[0] != 1 || variables[kEmbedding].shape.dims.size() != 3) return stored;

  const int64_t patch = variables[kPatches].shape.dims.back();
  const PatchGrid to{input.height / patch, input.width / patch};
  const int64_t extra = variables[kEmbedding].shape.dims[1] - to.count();
  const int64_t patches = have[1] - extra;
  if (extra < 0 || patches < 1) return stored;

  PatchGrid from{trained_on.height / patch, trained_on.width / patch};
  if (from.count() != patches) {
    // A bare file does not say what it was trained on. It fits the model already, or is taken for a square.
    if (patches == to.count()) return stored;
    from.rows = from.columns = std::llround(std::sqrt(patches));
  }
  if (from.count() != patches || from == to) return stored;

  Arrays fitted = stored;
  fitted.set(kEmbedding, resample_positions(stored[kEmbedding], extra, from, to, Cubic::antialiased));
  return fitted;
}

}  // namespace sculler
