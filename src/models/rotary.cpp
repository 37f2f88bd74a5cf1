#include "models/rotary.h"

#include <cmath>

#include "sculler/graph/ops.h"

namespace sculler {
namespace {

double rotary_angle(const Rotary& rotary, const Tokens& tokens, int64_t token, int64_t pair, int64_t pairs) {
  const int64_t patch = token - tokens.learnt;
  if (patch < 0) return 0;
  const int64_t frequencies = pairs / 2;
  const bool by_column = (pair < frequencies) == rotary.columns_first;
  const int64_t place = by_column ? patch % tokens.columns : patch / tokens.columns;
  const double share = (place + rotary.offset) / (by_column ? tokens.columns : tokens.rows);
  return (rotary.start + rotary.span * share) /
         std::pow(rotary.temperature, static_cast<double>(pair % frequencies) / frequencies);
}

}  // namespace

Rotation rotation(const Rotary& rotary, const Tokens& tokens, int64_t features, const Tensor& kept) {
  const int64_t count = tokens.learnt + tokens.rows * tokens.columns;
  const int64_t pairs = features / 2;
  std::vector<float> cosines;
  std::vector<float> sines;
  for (int64_t token = 0; token < count; ++token) {
    for (int64_t i = 0; i < features; ++i) {
      const double angle = rotary_angle(rotary, tokens, token, rotary.halves ? i % pairs : i / 2, pairs);
      const bool is_first = rotary.halves ? i < pairs : i % 2 == 0;
      cosines.push_back(std::cos(angle));
      sines.push_back(std::sin(is_first ? -angle : angle));
    }
  }
  const auto table_of = [&](const std::vector<float>& values) {
    const Tensor all = from_array(Array::of(values, {count, features}));
    return kept.empty() ? all : reshape(take(all, 0, kept), {kept.dim(0), 1, -1, features});
  };
  // Every block shares the two tables.
  return [halves = rotary.halves, pairs, own = table_of(cosines), other = table_of(sines)](const Tensor& x) {
    const Tensor partners = flip(reshape(x, {x.dim(0), -1, 2, halves ? pairs : 1}), {2});
    return cast(cast(x, DType::f32) * own + cast(reshape(partners, x.dims()), DType::f32) * other, x.dtype());
  };
}

}  // namespace sculler
