#include <algorithm>
#include <cmath>

#include "image/codecs/codecs.h"
#include "image/picture.h"

namespace sculler::image {
namespace {

/// Calls `visit(level, is_alpha)` for each level, in order, with an int or a float.
template <class Visit>
void for_each_level(const WideLevels& levels, Visit visit) {
  if (levels.are_floats()) {
    // Instruments write what is not finite where they have no reading.
    for (const float level : levels.values.values<float>()) visit(std::isfinite(level) ? level : 0.0F, false);
    return;
  }
  const int64_t channels = levels.channels();
  const int64_t alpha = channels % 2 == 0 ? channels - 1 : -1;
  const std::span<const uint8_t> bytes = levels.values.values<uint8_t>();
  for (size_t place = 0; place < bytes.size();) {
    for (int64_t channel = 0; channel < channels; ++channel, place += 2)
      visit(bytes[place] << 8 | bytes[place + 1], channel == alpha);
  }
}

}  // namespace

Decoded<Pixels> from_wide_levels(const WideLevels& levels, int orientation) {
  Decoded<Pixels> decoded = split_alpha(narrowed(levels, kFullWhiteLevel), orientation);
  decoded.content.wide = levels;
  return decoded;
}

double brightest_level(const WideLevels& levels) {
  double brightest = 0;
  for_each_level(levels,
                 [&](double level, bool is_alpha) { brightest = std::max(brightest, is_alpha ? 0 : level); });
  return brightest;
}

Array narrowed(const WideLevels& levels, int white_level) {
  const Dims& dims = levels.values.dims();
  Array pixels(DType::u8, {dims[0], dims[1], levels.channels()});
  uint8_t* out = pixels.values<uint8_t>().data();
  // 256 / (white_level + 1) in fixed point. For a whole number of bits, that keeps the highest 8.
  const int64_t scale = ((int64_t{256} << 32) + white_level) / (white_level + 1);
  for_each_level(levels, [&]<class Level>(Level level, bool is_alpha) {
    if constexpr (std::is_floating_point_v<Level>) {
      *out++ = std::lrint(std::clamp(level * 255.0 / white_level, 0.0, 255.0));
    } else {
      *out++ = is_alpha ? level >> 8 : std::min<int64_t>(level * scale >> 32, 255);
    }
  });
  return pixels;
}

double share_outside(const WideLevels& levels, double low, double high) {
  int64_t outside = 0;
  int64_t all = 0;
  for_each_level(levels, [&](double level, bool is_alpha) {
    outside += !is_alpha && (level < low || level > high);
    all += !is_alpha;
  });
  return static_cast<double>(outside) / static_cast<double>(all);
}

}  // namespace sculler::image
