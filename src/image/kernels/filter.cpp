#include "image/kernels/filter.h"

#include <algorithm>

#include "image/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/kernels/filter.cpp"
#include <hwy/foreach_target.h>

#include "image/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::image::HWY_NAMESPACE {
namespace {

/// The filters of a vector of outputs. Pixels are counted from the start of the crop.
class Kernels {
 public:
  Kernels(const Axis& axis, Interpolation interpolation, int first_output)
      : size_(static_cast<float>(axis.size)), cubic_(interpolation == Interpolation::bicubic) {
    const float scale = size_ / static_cast<float>(axis.resized);
    const float stretch = std::max(scale, 1.0F);
    inverse_stretch_ = 1 / stretch;
    // A tap at the very edge of the filter weighs nothing, and is left out.
    radius_ = (cubic_ ? 2 : 1) * stretch - 0.001F;

    Ints output = Min(count_from(first_output), Set(i32, axis.count - 1));
    if (axis.flip) output = Set(i32, axis.count - 1) - output;
    const Floats middle = ConvertTo(f32, output + Set(i32, axis.first)) + Set(f32, 0.5F);
    centre_ = middle * Set(f32, scale) - Set(f32, 0.5F);
  }

  Floats first_pixel() const {
    return Clamp(Ceil(centre_ - Set(f32, radius_)), Zero(f32), Set(f32, size_ - 1));
  }
  Floats last_pixel() const {
    return Clamp(Floor(centre_ + Set(f32, radius_)), Zero(f32), Set(f32, size_ - 1));
  }

  /// The weight of `count` pixels, read at their middle. Those outside the crop weigh nothing.
  HWY_INLINE Floats weigh(Floats first, float count = 1) const {
    const Floats one = Set(f32, 1);
    const Floats distance = Abs(first + Set(f32, (count - 1) / 2) - centre_) * Set(f32, inverse_stretch_);
    Floats weight = one - distance;
    if (cubic_) {
      const Floats rest = Max(Set(f32, 2) - distance, Zero(f32));
      const Floats near = (Set(f32, 1.5F) * distance - Set(f32, 2.5F)) * distance * distance + one;
      weight = IfThenElse(distance < one, near, Set(f32, 0.5F) * weight * rest * rest);
    } else {
      weight = Max(weight, Zero(f32));
    }
    const Floats inside = Min(first + Set(f32, count), Set(f32, size_)) - Max(first, Zero(f32));
    return weight * Max(inside, Zero(f32));
  }

 private:
  Floats centre_;
  float size_;
  float inverse_stretch_;
  float radius_;
  bool cubic_;
};

HWY_INLINE Floats weigh_sample(const Kernels& kernels, const Sampling& sampling, Ints sample,
                               int crop_start) {
  const Floats first = ConvertTo(f32, sample * Set(i32, sampling.step) - Set(i32, crop_start));
  const auto pixel = [&](int offset) HWY_ATTR { return kernels.weigh(first + Set(f32, offset)); };
  if (sampling.step == 1 || sampling.kind == Sampling::Kind::averaged)
    return kernels.weigh(first, sampling.step);
  if (sampling.kind == Sampling::Kind::repeated) {
    Floats sum = pixel(0);
    for (int offset = 1; offset < sampling.step; ++offset) sum += pixel(offset);
    return sum;
  }
  // At the edge of the plane a sample also stands in for its missing neighbour.
  const Floats left = pixel(0);
  const Floats right = pixel(1);
  const Floats before = IfThenElse(RebindMask(f32, sample == Zero(i32)), left, pixel(-1));
  const Floats after = IfThenElse(RebindMask(f32, sample == Set(i32, sampling.samples - 1)), right, pixel(2));
  return Set(f32, 3) * (left + right) + before + after;
}

// These take copies, which the stores cannot alias.
void find_taps(const Axis axis, Interpolation interpolation, const Sampling sampling, Filter& filter) {
  const int reach = sampling.kind == Sampling::Kind::smoothed ? 1 : 0;
  const auto sample_at = [&](Floats pixel, int offset) HWY_ATTR {
    const Floats position = (pixel + Set(f32, axis.start + offset)) / Set(f32, sampling.step);
    return Clamp(ConvertTo(i32, position), Zero(i32), Set(i32, sampling.samples - 1));
  };
  int32_t* starts = filter.starts.reserve(filter.padded_count);
  Ints lowest = Set(i32, sampling.samples);
  Ints highest = Zero(i32);
  Ints widest = Zero(i32);
  for (int output = 0; output < filter.padded_count; output += kFloats) {
    const Kernels kernels(axis, interpolation, output);
    const Ints first = sample_at(kernels.first_pixel(), -reach);
    const Ints last = sample_at(kernels.last_pixel(), reach);
    Store(first, i32, starts + output);
    lowest = Min(lowest, first);
    highest = Max(highest, last);
    widest = Max(widest, last - first);
  }
  filter.first_sample = GetLane(MinOfLanes(i32, lowest));
  filter.last_sample = GetLane(MaxOfLanes(i32, highest));
  filter.taps = GetLane(MaxOfLanes(i32, widest)) + 1;
}

void design_filter(const Axis axis, Interpolation interpolation, const Sampling sampling, Filter& filter) {
  filter.padded_count = round_up(axis.count, 32);
  filter.overshoots = interpolation == Interpolation::bicubic;
  find_taps(axis, interpolation, sampling, filter);
  const int taps = filter.taps;
  int32_t* starts = filter.starts.data();
  filter.weights.reserve(static_cast<size_t>(filter.taps) * filter.padded_count);

  for (int output = 0; output < filter.padded_count; output += kFloats) {
    const Kernels kernels(axis, interpolation, output);
    const Ints start = Min(Load(i32, starts + output), Set(i32, filter.last_sample - taps + 1));
    Store(start, i32, starts + output);

    int32_t* weights = filter.weights_of(output);
    Floats sum = Zero(f32);
    for (int tap = 0; tap < taps; ++tap) {
      sum += weigh_sample(kernels, sampling, start + Set(i32, tap), axis.start);
      Store(BitCast(i32, sum), i32, weights + tap * Filter::kGroup);
    }
    // Rounding the running sum, not each weight, makes the weights add up to exactly one.
    const Floats scale = Set(f32, 1 << 14) / sum;
    Ints before = Zero(i32);
    for (int tap = 0; tap < taps; ++tap) {
      int32_t* slot = weights + tap * Filter::kGroup;
      const Ints so_far = NearestInt(BitCast(f32, Load(i32, slot)) * scale);
      const Ints weight = so_far - before;
      Store(ShiftLeft<16>(weight) | (weight & Set(i32, 0xffff)), i32, slot);
      before = so_far;
    }
  }
}

}  // namespace
}  // namespace sculler::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::image {

HWY_EXPORT(design_filter);

void Filter::design(const Axis& axis, Interpolation interpolation, const Sampling& sampling) {
  HWY_DYNAMIC_DISPATCH(design_filter)(axis, interpolation, sampling, *this);
}

}  // namespace sculler::image
#endif
