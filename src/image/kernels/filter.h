#pragma once

#include "image/buffer.h"
#include "image/crop.h"

namespace sculler::image {

/// How the samples of a plane stand for the pixels of the picture, along one axis.
struct Sampling {
  enum class Kind {
    repeated,  ///< A sample gives its value to each of its pixels.
    smoothed,  ///< libjpeg's doubling of chroma: 3/4 of the nearest sample and 1/4 of the next.
    averaged,  ///< A sample is the mean of its pixels, from a shrinking inverse DCT.
  };

  Kind kind = Kind::repeated;
  int step = 1;  ///< Pixels for each sample.
  int samples = 0;

  bool operator==(const Sampling&) const = default;
};

/// Pillow's resampling filter along one axis, with the upsampling of a plane folded in.
/// Output i is the sum over the taps t of sample `starts[i] + t` times `weights_of(i)[t * kGroup]`.
struct Filter {
  static constexpr int kGroup = 16;  ///< The outputs whose weights lie together.

  int taps = 0;
  int padded_count = 0;  ///< A multiple of 32; the last output is repeated.
  int first_sample = 0;
  int last_sample = 0;
  bool overshoots = false;  ///< Whether any weight can be negative.
  Buffer<int32_t> starts{};

  /// With 14 fractional bits, in both halves, because a broadcast of 32 bits is a plain load.
  Buffer<int32_t> weights{};

  int32_t* weights_of(size_t output) const {
    return weights.data() + output / kGroup * kGroup * taps + output % kGroup;
  }

  void design(const Axis& axis, Interpolation interpolation, const Sampling& sampling);
};

}  // namespace sculler::image
