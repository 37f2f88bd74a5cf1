#include "image/kernels/warp.h"

#include "image/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/kernels/warp.cpp"
#include <hwy/foreach_target.h>

#include "image/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::image::HWY_NAMESPACE {
namespace {

/// Reads 4 pixels from each of the `places` after `base`, and leaves pixel j of every place in `pixels[j]`.
/// This is several times faster than gathers.
HWY_INLINE void load_runs(const int32_t* base, const int32_t* places, Words (&pixels)[4]) {
  Words runs[4];
  SCULLER_UNROLL for (int i = 0; i < 4; ++i) {
    runs[i] = load_blocks(
        [&](int block) { return reinterpret_cast<const int16_t*>(base + places[4 * block + i]); });
  }
  Words pairs[4];
  zip<int32_t>(runs[0], runs[1], pairs[0], pairs[1]);
  zip<int32_t>(runs[2], runs[3], pairs[2], pairs[3]);
  zip<int64_t>(pairs[0], pairs[2], pixels[0], pixels[1]);
  zip<int64_t>(pairs[1], pairs[3], pixels[2], pixels[3]);
}

HWY_INLINE void find_weights(Floats fraction, Floats (&weights)[2]) {
  weights[0] = Set(f32, 1) - fraction;
  weights[1] = fraction;
}

/// The cubic with a = -1, which Pillow uses here; it resizes with a = -0.5.
HWY_INLINE void find_weights(Floats fraction, Floats (&weights)[4]) {
  const Floats rest = Set(f32, 1) - fraction;
  const Floats both = fraction * rest;
  weights[0] = Neg(both * rest);
  weights[3] = Neg(both * fraction);
  weights[1] = rest - weights[0];
  weights[2] = fraction - weights[3];
}

/// Where a vector of the result is read from. Pixel (0, 0) is centred on (0, 0).
struct Place {
  Floats x;
  Floats y;
  Mask<ScalableTag<float>> inside;
};

/// A Place, ready for sampling.
struct alignas(kBytes) Taps {
  int32_t pixel[kFloats];  ///< The nearest one above and to the left.
  float fraction_x[kFloats];
  float fraction_y[kFloats];
  float inside[kFloats];  ///< A mask.
};

/// A copy of a canvas with 32 bits for each pixel, so that one load fetches all the channels of a row of
/// taps. The edge is repeated as far as any tap reaches.
class Source {
 public:
  explicit Source(const Canvas& canvas)
      : width_(canvas.width()), height_(canvas.height()), stride_(width_ + 2 * kMargin) {
    thread_local Buffer<int32_t> memory;
    origin_ = memory.reserve(stride_ * (height_ + 2 * kMargin) + kBytes) + kMargin * stride_ + kMargin;
    const int last_channel = canvas.channels() - 1;
    for (int y = -kMargin; y < height_ + kMargin; ++y) {
      int32_t* row = origin_ + y * stride_;
      const int nearest = std::clamp(y, 0, height_ - 1);
      const uint8_t* red = canvas.row(0, nearest);
      const uint8_t* green = canvas.row(last_channel / 2, nearest);
      const uint8_t* blue = canvas.row(last_channel, nearest);
      for (int x = 0; x < width_; x += kBytes) {
        StoreInterleaved4(LoadU(u8, red + x), LoadU(u8, green + x), LoadU(u8, blue + x), Zero(u8), u8,
                          reinterpret_cast<uint8_t*>(row + x));
      }
      std::fill_n(row - kMargin, kMargin, row[0]);
      std::fill_n(row + width_, kMargin, row[width_ - 1]);
    }
  }

  HWY_INLINE void find_taps(const Place& place, Taps& taps) const {
    const Floats left = Floor(place.x);
    const Floats top = Floor(place.y);
    const Ints column = Clamp(ConvertTo(i32, left), Set(i32, -1), Set(i32, width_ - 1));
    const Ints row = Clamp(ConvertTo(i32, top), Set(i32, -1), Set(i32, height_ - 1));
    Store(row * Set(i32, stride_) + column, i32, taps.pixel);
    Store(place.x - left, f32, taps.fraction_x);
    Store(place.y - top, f32, taps.fraction_y);
    Store(VecFromMask(f32, place.inside), f32, taps.inside);
  }

  /// Adds the interpolation of kTaps x kTaps pixels to each channel's level.
  template <int kTaps>
  HWY_INLINE void add_samples(const Taps& taps, Floats (&levels)[3]) const {
    Floats across[kTaps];
    Floats down[kTaps];
    find_weights(Load(f32, taps.fraction_x), across);
    find_weights(Load(f32, taps.fraction_y), down);
    constexpr int kBefore = kTaps / 2 - 1;
    SCULLER_UNROLL for (int y = 0; y < kTaps; ++y) {
      Words pixels[4];
      load_runs(origin_ + (y - kBefore) * stride_ - kBefore, taps.pixel, pixels);
      SCULLER_UNROLL for (int channel = 0; channel < 3; ++channel) {
        const auto weighed = [&](int x) HWY_ATTR {
          return ConvertTo(f32, ShiftRightSame(BitCast(i32, pixels[x]), 8 * channel) & Set(i32, 255)) *
                 across[x];
        };
        Floats sum = weighed(0);
        SCULLER_UNROLL for (int x = 1; x < kTaps; ++x) sum += weighed(x);
        levels[channel] += sum * down[y];
      }
    }
  }

 private:
  static constexpr int kMargin = 2;

  int width_;
  int height_;
  ptrdiff_t stride_;
  int32_t* origin_;
};

/// Repaints the canvas from the places that `locate(x, y)` gives. Levels get `offset` and are rounded down.
template <int kTaps, class Locate>
HWY_INLINE void repaint(Canvas& canvas, Fill outside, float offset, Locate locate) {
  const Rebind<uint8_t, decltype(i32)> bytes;
  const Source source(canvas);
  const int channels = canvas.channels();
  thread_local Buffer<Taps> memory;
  const int vectors = ceil_div(canvas.width(), kFloats);
  Taps* const taps = memory.reserve(vectors);
  for (int y = 0; y < canvas.height(); ++y) {
    // In one loop with the sampling, this would make a chain too long for the processor to overlap.
    for (int i = 0; i < vectors; ++i)
      source.find_taps(locate(ConvertTo(f32, count_from(i * kFloats)), y), taps[i]);

    // Lanes past the end of a row land on pixels that are written later.
    uint8_t* const rows[3] = {canvas.row(0, y), canvas.row(channels / 2, y), canvas.row(channels - 1, y)};
    for (int i = 0; i < vectors; ++i) {
      const auto inside = MaskFromVec(Load(f32, taps[i].inside));
      Floats levels[3] = {Set(f32, offset), Set(f32, offset), Set(f32, offset)};
      if (!AllFalse(f32, inside)) source.add_samples<kTaps>(taps[i], levels);
      SCULLER_UNROLL for (int channel = 0; channel < 3; ++channel) {
        const Ints level = ConvertTo(i32, IfThenElse(inside, levels[channel], Set(f32, outside[channel])));
        if (channel < channels) StoreU(DemoteTo(bytes, level), bytes, rows[channel] + i * kFloats);
      }
    }
  }
}

/// One row of a matrix, applied to (x, y, 1).
HWY_INLINE Floats apply_row(const std::array<double, 3>& row, Floats x, double y) {
  return x * Set(f32, row[0]) + Set(f32, row[1] * y + row[2]);
}

void affine_kernel(Canvas& canvas, const Affine& matrix, Interpolation interpolation, Fill outside) {
  const auto locate = [matrix, width = canvas.width(), height = canvas.height()](Floats column,
                                                                                 int row) HWY_ATTR {
    const Floats half = Set(f32, 0.5F);
    const Floats x = apply_row(matrix[0], column + half, row + 0.5);
    const Floats y = apply_row(matrix[1], column + half, row + 0.5);
    return Place{x - half, y - half,
                 And(Min(x, y) >= Zero(f32), And(x < Set(f32, width), y < Set(f32, height)))};
  };
  // Pillow rounds down, but weights whose sum falls just short of 1 must not darken a flat area.
  constexpr float kNudge = 0.001F;
  if (interpolation == Interpolation::bicubic) return repaint<4>(canvas, outside, kNudge, locate);
  return repaint<2>(canvas, outside, kNudge, locate);
}

/// Folds a coordinate into [0, side - 1]. Those at or near a perspective's horizon become 0.
HWY_INLINE Floats reflect_into(Floats coordinate, int side) {
  const auto period = static_cast<float>(std::max(2 * side - 2, 1));
  const Floats distance = IfThenElseZero(Abs(coordinate) < Set(f32, 1e6F), Abs(coordinate));
  const Floats folded = distance - Floor(distance * Set(f32, 1 / period)) * Set(f32, period);
  return Min(folded, Set(f32, period) - folded);
}

void projective_kernel(Canvas& canvas, const Projective& matrix) {
  repaint<2>(canvas, {}, 0.5F,
             [matrix, width = canvas.width(), height = canvas.height()](Floats x, int y) HWY_ATTR {
               const Floats scale = Set(f32, 1) / apply_row(matrix[2], x, y);
               return Place{reflect_into(apply_row(matrix[0], x, y) * scale, width),
                            reflect_into(apply_row(matrix[1], x, y) * scale, height), FirstN(f32, kFloats)};
             });
}

}  // namespace
}  // namespace sculler::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::image {

HWY_EXPORT(affine_kernel);
HWY_EXPORT(projective_kernel);

void warp_affine(Canvas& canvas, const Affine& matrix, Interpolation interpolation, Fill outside) {
  HWY_DYNAMIC_DISPATCH(affine_kernel)(canvas, matrix, interpolation, outside);
}

void warp_projective(Canvas& canvas, const Projective& matrix) {
  HWY_DYNAMIC_DISPATCH(projective_kernel)(canvas, matrix);
}

}  // namespace sculler::image
#endif
