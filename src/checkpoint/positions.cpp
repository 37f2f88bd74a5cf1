#include "checkpoint/positions.h"

#include <cmath>

#include "base/convert.h"
#include "nn/cubic.h"

namespace sculler {

Array resample_positions(const Array& stored, int64_t extra, const PatchGrid& from, const PatchGrid& to,
                         Cubic cubic) {
  const auto resampling_weights = cubic == Cubic::plain ? plain_cubic_weights : antialiased_cubic_weights;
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
