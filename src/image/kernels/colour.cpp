#include "image/kernels/colour.h"

#include <cmath>
#include <vector>

#include "image/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/kernels/colour.cpp"
#include <hwy/foreach_target.h>

#include "image/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::image::HWY_NAMESPACE {
namespace {

/// Pillow's `Image.blend`: base + factor * (value - base), rounded down and clamped.
class Blend {
 public:
  explicit Blend(double factor) {
    // The product needs 16 fractional bits. The difference takes as few of them as let the factor fit.
    int shift = 2;
    while (shift < 7 && std::ldexp(factor, 16 - shift) > INT16_MAX) ++shift;
    raise_ = Set(i16, 1 << shift);
    factor_ = Set(i16, std::min<int64_t>(std::lround(std::ldexp(factor, 16 - shift)), INT16_MAX));
  }

  HWY_INLINE Bytes operator()(Widened base, Bytes bytes) const {
    const Widened value = widen(bytes);
    return narrow(base.lower + MulHigh((value.lower - base.lower) * raise_, factor_),
                  base.upper + MulHigh((value.upper - base.upper) * raise_, factor_));
  }

 private:
  Words raise_;
  Words factor_;
};

void blend_level(Canvas& canvas, int level, double factor) {
  const Blend blend(factor);
  const Widened base{Set(i16, level), Set(i16, level)};
  const int area = canvas.area();
  for (int channel = 0; channel < canvas.channels(); ++channel) {
    uint8_t* plane = canvas.plane(channel);
    for (int i = 0; i < area; i += kBytes) Store(blend(base, Load(u8, plane + i)), u8, plane + i);
  }
}

void blend_canvas(const Canvas& base, Canvas& canvas, double factor) {
  const Blend blend(factor);
  const int area = canvas.area();
  for (int channel = 0; channel < canvas.channels(); ++channel) {
    const uint8_t* from = base.plane(channel);
    uint8_t* plane = canvas.plane(channel);
    for (int i = 0; i < area; i += kBytes)
      Store(blend(widen(Load(u8, from + i)), Load(u8, plane + i)), u8, plane + i);
  }
}

void blend_grey(Canvas& canvas, double factor) {
  const Blend blend(factor);
  const int area = canvas.area();
  uint8_t* const planes[3] = {canvas.plane(0), canvas.plane(1), canvas.plane(2)};
  for (int i = 0; i < area; i += kBytes) {
    const Bytes colour[3] = {Load(u8, planes[0] + i), Load(u8, planes[1] + i), Load(u8, planes[2] + i)};
    const Widened grey = widened_luma(colour[0], colour[1], colour[2]);
    SCULLER_UNROLL for (int channel = 0; channel < 3; ++channel)
        Store(blend(grey, colour[channel]), u8, planes[channel] + i);
  }
}

int mean_grey(const Canvas& canvas) {
  const int area = canvas.area();
  const bool is_grey = canvas.channels() == 1;
  const uint8_t* red = canvas.plane(0);
  const uint8_t* green = is_grey ? red : canvas.plane(1);
  const uint8_t* blue = is_grey ? red : canvas.plane(2);
  const auto grey_at = [&](int i) HWY_ATTR {
    return luma(Load(u8, red + i), Load(u8, green + i), Load(u8, blue + i));
  };
  auto sums = Zero(u64);
  int i = 0;
  for (; i + kBytes <= area; i += kBytes) sums += SumsOf8(grey_at(i));
  sums += SumsOf8(IfThenElseZero(FirstN(u8, area - i), grey_at(i)));
  return (2 * GetLane(SumOfLanes(u64, sums)) + area) / (2 * static_cast<uint64_t>(area));
}

void mix_layers(std::span<const Canvas> layers, std::span<const double> weights, Canvas& out) {
  std::vector<int16_t> fixed_weights;
  for (const double weight : weights) fixed_weights.push_back(std::lround(weight * INT16_MAX));
  for (int channel = 0; channel < out.channels(); ++channel) {
    for (int i = 0; i < out.area(); i += kBytes) {
      // The sum starts at what weights that total 32767/32768 would lose.
      Widened sum{Set(i16, 1), Set(i16, 1)};
      for (size_t layer = 0; layer < layers.size(); ++layer) {
        const Widened value = widen(Load(u8, layers[layer].plane(channel) + i));
        sum.lower += MulFixedPoint15(ShiftLeft<7>(value.lower), Set(i16, fixed_weights[layer]));
        sum.upper += MulFixedPoint15(ShiftLeft<7>(value.upper), Set(i16, fixed_weights[layer]));
      }
      Store(narrow(ShiftRight<7>(sum.lower), ShiftRight<7>(sum.upper)), u8, out.plane(channel) + i);
    }
  }
}

/// A shuffle looks up 16 entries, so each of a level's high bits chooses between two halves of the table.
template <int kEntries>
HWY_INLINE Bytes look_up(const uint8_t* table, Bytes levels) {
  if constexpr (kEntries == 16) {
    return TableLookupBytes(LoadDup128(u8, table), levels & Set(u8, 15));
  } else {
    constexpr int kHalf = kEntries / 2;
    return IfThenElse(TestBit(levels, Set(u8, kHalf)), look_up<kHalf>(table + kHalf, levels),
                      look_up<kHalf>(table, levels));
  }
}

void map_plane(uint8_t* plane, int area, const LevelMap& map) {
  HWY_ALIGN const LevelMap table = map;
  for (int i = 0; i < area; i += kBytes)
    Store(look_up<256>(table.data(), Load(u8, plane + i)), u8, plane + i);
}

std::pair<int, int> plane_range(const uint8_t* plane, int area) {
  const Bytes first = Set(u8, plane[0]);
  Bytes lowest = first;
  Bytes highest = first;
  for (int i = 0; i < area; i += kBytes) {
    Bytes levels = Load(u8, plane + i);
    if (i + kBytes > area) levels = IfThenElse(FirstN(u8, area - i), levels, first);
    lowest = Min(lowest, levels);
    highest = Max(highest, levels);
  }
  std::array<uint8_t, size_t{2} * kBytes> lanes{};
  StoreU(lowest, u8, lanes.data());
  StoreU(highest, u8, lanes.data() + kBytes);
  return {std::ranges::min(lanes), std::ranges::max(lanes)};
}

void interleave_colours(const Canvas& canvas, uint8_t* out) {
  const int area = canvas.area();
  const uint8_t* red = canvas.plane(0);
  const uint8_t* green = canvas.plane(1);
  const uint8_t* blue = canvas.plane(2);
  for (int i = 0; i < area; i += kBytes, out += 3 * kBytes) {
    uint8_t rest[3 * kBytes];
    const bool whole = i + kBytes <= area;
    for (int line = 0; line < 3 * kBytes; line += 64) prefetch_for_writing(out, 2048 + line);
    store_pixels(Load(u8, red + i), Load(u8, green + i), Load(u8, blue + i), whole ? out : rest);
    if (!whole) std::copy_n(rest, 3 * (area - i), out);
  }
}

}  // namespace
}  // namespace sculler::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::image {

HWY_EXPORT(blend_level);
HWY_EXPORT(blend_canvas);
HWY_EXPORT(blend_grey);
HWY_EXPORT(mean_grey);
HWY_EXPORT(mix_layers);
HWY_EXPORT(map_plane);
HWY_EXPORT(plane_range);
HWY_EXPORT(interleave_colours);

void adjust_brightness(Canvas& canvas, double factor) {
  HWY_DYNAMIC_DISPATCH(blend_level)(canvas, 0, factor);
}

void adjust_contrast(Canvas& canvas, double factor) {
  const int mean = HWY_DYNAMIC_DISPATCH(mean_grey)(canvas);
  HWY_DYNAMIC_DISPATCH(blend_level)(canvas, mean, factor);
}

void adjust_saturation(Canvas& canvas, double factor) {
  if (canvas.channels() == 3) HWY_DYNAMIC_DISPATCH(blend_grey)(canvas, factor);
}

void blend_from(const Canvas& base, Canvas& canvas, double factor) {
  HWY_DYNAMIC_DISPATCH(blend_canvas)(base, canvas, factor);
}

void mix(std::span<const Canvas> layers, std::span<const double> weights, Canvas& out) {
  out.reshape_like(layers.front());
  HWY_DYNAMIC_DISPATCH(mix_layers)(layers, weights, out);
}

void map_levels(Canvas& canvas, int channel, const LevelMap& map) {
  HWY_DYNAMIC_DISPATCH(map_plane)(canvas.plane(channel), canvas.area(), map);
}

std::pair<int, int> level_range(const Canvas& canvas, int channel) {
  return HWY_DYNAMIC_DISPATCH(plane_range)(canvas.plane(channel), canvas.area());
}

std::array<int, 256> histogram(const Canvas& canvas, int channel) {
  // Neighbours often have one level. Counted in one place, each would wait for the one before.
  constexpr int kWays = 4;
  std::array<int, 256> counts[kWays] = {};
  const uint8_t* plane = canvas.plane(channel);
  const int area = canvas.area();
  int i = 0;
  for (; i + kWays <= area; i += kWays) {
    for (int way = 0; way < kWays; ++way) ++counts[way][plane[i + way]];
  }
  for (; i < area; ++i) ++counts[0][plane[i]];
  for (int way = 1; way < kWays; ++way) {
    for (int level = 0; level < 256; ++level) counts[0][level] += counts[way][level];
  }
  return counts[0];
}

void interleave(const Canvas& canvas, uint8_t* out) {
  if (canvas.channels() == 1) {
    std::copy_n(canvas.plane(0), canvas.area(), out);
  } else {
    HWY_DYNAMIC_DISPATCH(interleave_colours)(canvas, out);
  }
}

}  // namespace sculler::image
#endif
