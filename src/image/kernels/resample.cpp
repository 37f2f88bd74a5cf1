#include "image/kernels/resample.h"

#include <algorithm>
#include <type_traits>

#include "image/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/kernels/resample.cpp"
#include <hwy/foreach_target.h>

#include "image/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::image::HWY_NAMESPACE {
namespace {

/// The vectors in 32 samples.
constexpr int kParts = 32 / kWords;

/// As a template's count of taps: whatever the filter has.
constexpr int kAnyTaps = 0;

constexpr int kMostConstantTaps = 8;

/// Calls `work` with the count as a constant where it is a common one, so that loops over the taps unroll.
template <int kMost, class Work>
HWY_INLINE auto with_constant_taps(int taps, Work work) {
  if constexpr (kMost < 2) {
    return work(std::integral_constant<int, kAnyTaps>());
  } else {
    return taps == kMost ? work(std::integral_constant<int, kMost>())
                         : with_constant_taps<kMost - 1>(taps, work);
  }
}

HWY_INLINE Words load_weight(const int32_t* weight) { return BitCast(i16, Set(i32, *weight)); }

/// `narrow` works within each 128 bits, so neighbouring blocks of a vector take outputs that are this far
/// apart.
constexpr int kBlocksApart = 8 * kParts;

template <int kTaps>
HWY_NOINLINE void filter_columns(const int16_t* HWY_RESTRICT strip, int origin, const StripOrder& order,
                                 const Filter& filter, int16_t* HWY_RESTRICT rows) {
  const int taps = kTaps == kAnyTaps ? filter.taps : kTaps;
  const ptrdiff_t length = filter.padded_count;
  const bool overshoots = filter.overshoots;
  int16_t* row_starts[kStripRows];
  for (int lane = 0; lane < kStripRows; ++lane) row_starts[lane] = rows + order[lane] * length;

  const int32_t* starts = filter.starts.data();
  const int32_t* weights = filter.weights.data();
  for (ptrdiff_t left = 0; left < length; left += 32) {
    HWY_ALIGN int16_t columns[32][kStripRows];
    for (int group = 0; group < 32; group += Filter::kGroup, weights += taps * Filter::kGroup) {
      SCULLER_UNROLL for (int i = 0; i < Filter::kGroup; ++i) {
        const int16_t* source = strip + kStripRows * (ptrdiff_t{starts[left + group + i]} - origin);
        Words sums[kParts];
        SCULLER_UNROLL for (Words& sum : sums) sum = Zero(i16);
        _Pragma("GCC unroll 8") for (int tap = 0; tap < taps; ++tap) {
          const Words weight = load_weight(weights + tap * Filter::kGroup + i);
          SCULLER_UNROLL for (int part = 0; part < kParts; ++part) {
            sums[part] += MulFixedPoint15(Load(i16, source + tap * kStripRows + part * kWords), weight);
          }
        }
        SCULLER_UNROLL for (int part = 0; part < kParts; ++part)
            Store(sums[part], i16, &columns[group + i][part * kWords]);
      }
    }
    for (int part = 0; part < kParts; ++part) {
      for (int lane = 0; lane < kStripRows; lane += 8) {
        Words transposed[8];
        load_transposed([&](int i) { return &columns[8 * part + i % 8 + i / 8 * kBlocksApart][lane]; },
                        transposed);
        // Pillow clips between its passes.
        if (overshoots) {
          SCULLER_UNROLL for (Words& row : transposed) row = clamp_sample<6>(row);
        }
        SCULLER_UNROLL for (int i = 0; i < 8; ++i)
            Store(transposed[i], i16, row_starts[lane + i] + left + part * kWords);
      }
    }
  }
}

void horizontal_pass(const int16_t* strip, int origin, const StripOrder& order, const Filter& filter,
                     int16_t* rows) {
  with_constant_taps<kMostConstantTaps>(
      filter.taps, [&](auto taps) { filter_columns<taps()>(strip, origin, order, filter, rows); });
}

/// What the vertical filter reads for one row of a plane.
struct Taps {
  Taps() = default;
  Taps(const Window& window, int y, ptrdiff_t length)
      : rows(window.rows + (window.filter->starts.data()[y] - window.top) * length),
        weights(window.filter->weights_of(y)),
        count(window.filter->taps) {}

  const int16_t* rows;
  const int32_t* weights;
  int count;
};

/// The vectors, and the pixels, that the vertical pass writes at once.
constexpr int kAbreast = std::min(kParts, 2);
constexpr int kPixels = kAbreast * kWords;

/// Adds up those vectors of each of some planes that have one filter.
template <int kPlanes, int kTaps>
HWY_INLINE void filter_rows(const Taps* planes, ptrdiff_t x, ptrdiff_t row_step, Words (*sums)[kAbreast]) {
  const int count = kTaps == kAnyTaps ? planes->count : kTaps;
  _Pragma("GCC unroll 8") for (int tap = 0; tap < count; ++tap) {
    const Words weight = load_weight(planes->weights + tap * Filter::kGroup);
    SCULLER_UNROLL for (int plane = 0; plane < kPlanes; ++plane) {
      SCULLER_UNROLL for (int part = 0; part < kAbreast; ++part) {
        sums[plane][part] +=
            MulFixedPoint15(Load(i16, planes[plane].rows + tap * row_step + x + part * kWords), weight);
      }
    }
  }
}

struct Colour {
  Words red;
  Words green;
  Words blue;
};

constexpr int16_t kMiddleAndRounding = (128 << 5) + 16;

/// Whole levels, not yet clamped.
template <ColourSpace kSpace>
HWY_INLINE Colour to_colour(Words first, Words second, Words third) {
  first += Set(i16, opaque(kMiddleAndRounding));
  if constexpr (kSpace == ColourSpace::grey) {
    const Words grey = ShiftRight<5>(first);
    return {grey, grey, grey};
  } else if constexpr (kSpace == ColourSpace::rgb) {
    return {ShiftRight<5>(first), ShiftRight<5>(second + Set(i16, opaque(kMiddleAndRounding))),
            ShiftRight<5>(third + Set(i16, opaque(kMiddleAndRounding)))};
  } else {
    return {ShiftRight<5>(first + third + times(third, 0.402)),
            ShiftRight<5>(first - times(second, 0.344136) - times(third, 0.714136)),
            ShiftRight<5>(first + second + times(second, 0.772))};
  }
}

enum class Layout { single, interleaved, planar };

#if HWY_TARGET == HWY_AVX3_DL
// Here `left` and `right` are one and the same.

/// Where `narrow` leaves a word of its first or second operand.
constexpr int narrowed(int word, int operand) { return word / 8 * 16 + operand * 8 + word % 8; }

HWY_INLINE void write_plane(Bytes twice, uint8_t* out) {
  const Bytes in_order = shuffled<[](int i) { return narrowed(i % kPixels, 0); }>(twice, twice);
  StoreU(LowerHalf(in_order), Half<ScalableTag<uint8_t>>(), out);
}

HWY_INLINE void write_colours(const Colour& left, const Colour& /*right*/, uint8_t* out) {
  constexpr auto kPlace = [](int i) { return narrowed(i / 3 % kPixels, i % 3 % 2) + i % 3 / 2 * kBytes; };
  const Bytes red_and_green = narrow(left.red, left.green);
  const Bytes blue = narrow(left.blue, left.blue);
  StoreU(shuffled<kPlace>(red_and_green, blue), u8, out);
  StoreU(LowerHalf(shuffled<kPlace, kBytes>(red_and_green, blue)), Half<ScalableTag<uint8_t>>(),
         out + kBytes);
}
#else
HWY_INLINE void write_plane(Bytes bytes, uint8_t* out) { StoreU(bytes, u8, out); }

HWY_INLINE void write_colours(const Colour& left, const Colour& right, uint8_t* out) {
  store_pixels(narrow(left.red, right.red), narrow(left.green, right.green), narrow(left.blue, right.blue),
               out);
}
#endif

/// Writes kPixels pixels.
template <ColourSpace kSpace, Layout kLayout>
HWY_INLINE void write_vector(const Words (&sums)[3][kAbreast], uint8_t* out, ptrdiff_t plane_stride) {
  const auto colour = [&](int part)
                          HWY_ATTR { return to_colour<kSpace>(sums[0][part], sums[1][part], sums[2][part]); };
  const Colour left = colour(0);
  const Colour right = colour(kAbreast - 1);
  if constexpr (kLayout == Layout::interleaved) {
    // A batch is far larger than the caches.
    for (int line = 0; line < 3 * kPixels; line += 64) prefetch_for_writing(out, 2048 + line);
    return write_colours(left, right, out);
  }
  const Bytes red = narrow(left.red, right.red);
  const Bytes green = narrow(left.green, right.green);
  const Bytes blue = narrow(left.blue, right.blue);
  if constexpr (kLayout == Layout::single)
    return write_plane(kSpace == ColourSpace::grey ? red : luma(red, green, blue), out);
  write_plane(red, out);
  write_plane(green, out + plane_stride);
  write_plane(blue, out + 2 * plane_stride);
}

/// A constant count of taps is that of a filter which the planes share.
template <ColourSpace kSpace, Layout kLayout, int kTaps = kAnyTaps>
HWY_NOINLINE int write_covered(const Windows windows, int y, const Destination destination) {
  constexpr int kPixelBytes = kLayout == Layout::interleaved ? 3 : 1;
  constexpr int kPlanesIn = kSpace == ColourSpace::grey ? 1 : 3;
  constexpr int kPlanesOut = kLayout == Layout::planar ? 3 : 1;
  const ptrdiff_t length = round_up(windows.width, 32);
  for (; y < windows.height; ++y) {
    Taps taps[kPlanesIn];
    SCULLER_UNROLL for (int plane = 0; plane < kPlanesIn; ++plane) {
      if (!windows.planes[plane].covers(y)) return y;
      taps[plane] = {windows.planes[plane], y, length};
    }
    const auto write = [&](ptrdiff_t x, uint8_t* out, ptrdiff_t plane_stride) HWY_ATTR
        __attribute__((always_inline)) {
          Words sums[3][kAbreast];
          SCULLER_UNROLL for (auto& plane : sums) plane[0] = plane[kAbreast - 1] = Zero(i16);
          if constexpr (kTaps != kAnyTaps) {
            filter_rows<kPlanesIn, kTaps>(taps, x, length, sums);
          } else {
            SCULLER_UNROLL for (int plane = 0; plane < kPlanesIn; ++plane)
                filter_rows<1, kAnyTaps>(taps + plane, x, length, sums + plane);
          }
          write_vector<kSpace, kLayout>(sums, out, plane_stride);
        };
    uint8_t* row = destination.data + y * destination.row_stride;
    int x = 0;
    for (; x + kPixels <= windows.width; x += kPixels)
      write(x, row + x * kPixelBytes, destination.plane_stride);
    if (x == windows.width) continue;
    uint8_t rest[3 * kPixels];
    write(x, rest, kPixels);
    for (int plane = 0; plane < kPlanesOut; ++plane) {
      std::copy_n(rest + plane * kPixels, (windows.width - x) * kPixelBytes,
                  row + plane * destination.plane_stride + x * kPixelBytes);
    }
  }
  return y;
}

template <ColourSpace kSpace>
int write_in_layout(const Windows& windows, int first, const Destination& destination) {
  if (destination.channels == 1) return write_covered<kSpace, Layout::single>(windows, first, destination);
  if (destination.plane_stride != 0)
    return write_covered<kSpace, Layout::planar>(windows, first, destination);
  const auto& [luma, second, third] = windows.planes;
  const bool is_one_filter = second.filter == luma.filter && third.filter == luma.filter;
  constexpr int kMost = kSpace == ColourSpace::grey ? 0 : kMostConstantTaps;
  return with_constant_taps<kMost>(is_one_filter ? luma.filter->taps : kAnyTaps, [&](auto taps) {
    return write_covered<kSpace, Layout::interleaved, taps()>(windows, first, destination);
  });
}

int vertical_pass(const Windows& windows, int first, const Destination& destination) {
  if (windows.space == ColourSpace::grey)
    return write_in_layout<ColourSpace::grey>(windows, first, destination);
  if (windows.space == ColourSpace::rgb)
    return write_in_layout<ColourSpace::rgb>(windows, first, destination);
  return write_in_layout<ColourSpace::ycbcr>(windows, first, destination);
}

}  // namespace
}  // namespace sculler::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::image {

HWY_EXPORT(horizontal_pass);
HWY_EXPORT(vertical_pass);

void resample_horizontally(const int16_t* strip, int origin, const StripOrder& order, const Filter& filter,
                           int16_t* rows) {
  HWY_DYNAMIC_DISPATCH(horizontal_pass)(strip, origin, order, filter, rows);
}

int write_rows(const Windows& windows, int first, const Destination& destination) {
  return HWY_DYNAMIC_DISPATCH(vertical_pass)(windows, first, destination);
}

}  // namespace sculler::image
#endif
