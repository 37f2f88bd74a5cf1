#include <limits>

#include "cpu/elements.h"
#include "cpu/threads.h"
#include "graph/window.h"
#include "lower/instruction.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {
namespace {

struct Pooling {
  Pooling(const Call& call, const Array& output)
      : window(window_from(call.settings)), in(call.in[0].dims()), out(output.dims()), channels(in[3]) {}

  // Calls `visit` with the number of each input pixel of an image under the window of an output pixel.
  template <class Visit>
  void for_each_tap(int64_t pixel, const Visit& visit) const {
    const int64_t top = pixel / out[2] * window.stride[0] - window.pad_before[0];
    const int64_t left = pixel % out[2] * window.stride[1] - window.pad_before[1];
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + window.size[0], in[1]); ++y) {
      for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + window.size[1], in[2]); ++x) {
        visit(static_cast<int32_t>(y * in[2] + x));
      }
    }
  }

  int64_t input_size() const { return in[1] * in[2] * channels; }
  int64_t output_pixels() const { return out[1] * out[2]; }

  graph::Window window;
  Dims in, out;
  int64_t channels;
};

// For each channel, the greatest value under a window and the first pixel that has it. NaN is the greatest.
struct Maxima {
  explicit Maxima(int64_t channels) : values(channels), places(channels) {}

  template <class T>
  void find(const Pooling& pooling, const T* image, int64_t pixel) {
    const int64_t channels = pooling.channels;
    float* best = values.data();
    int32_t* place = places.data();
    std::fill_n(best, channels, -std::numeric_limits<float>::infinity());
    std::fill_n(place, channels, -1);
    pooling.for_each_tap(pixel, [=](int32_t tap) {
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        const float value = image[tap * channels + c];
        const bool wins = (value > best[c]) | __builtin_isnan(value) | (place[c] < 0);
        best[c] = wins ? value : best[c];
        place[c] = wins ? tap : place[c];
      }
    });
  }

  std::vector<float> values;
  std::vector<int32_t> places;
};

template <class T>
void max_pool_of(const Call& call) {
  const Pooling pooling(call, call.out[0]);
  for_each_chunk(pooling.in[0], [&](int64_t image) {
    const int64_t channels = pooling.channels;
    const T* x = elements<T>(call.in[0]) + image * pooling.input_size();
    T* y = elements<T>(call.out[0]) + image * pooling.output_pixels() * channels;
    std::vector<float> maxima(channels);
    for (int64_t pixel = 0; pixel < pooling.output_pixels(); ++pixel, y += channels) {
      std::ranges::fill(maxima, -std::numeric_limits<float>::infinity());
      pooling.for_each_tap(pixel, [=, best = maxima.data()](int32_t tap) {
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) {
          const float value = x[tap * channels + c];
          best[c] = ((value > best[c]) | __builtin_isnan(value)) ? value : best[c];
        }
      });
      std::ranges::copy(maxima, y);
    }
  });
}

template <class T>
void max_pool_grad_of(const Call& call) {
  const Pooling pooling(call, call.in[1]);
  for_each_chunk(pooling.in[0], [&](int64_t image) {
    const int64_t channels = pooling.channels;
    const T* x = elements<T>(call.in[0]) + image * pooling.input_size();
    const T* dy = elements<T>(call.in[1]) + image * pooling.output_pixels() * channels;
    std::vector<float> sums(pooling.input_size());
    float* dx = sums.data();
    Maxima maxima(channels);
    for (int64_t pixel = 0; pixel < pooling.output_pixels(); ++pixel, dy += channels) {
      maxima.find(pooling, x, pixel);
      pooling.for_each_tap(pixel, [=, place = maxima.places.data()](int32_t tap) {
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) {
          const float cotangent = dy[c];
          dx[tap * channels + c] = dx[tap * channels + c] + (place[c] == tap ? cotangent : 0);
        }
      });
    }
    std::ranges::copy(sums, elements<T>(call.out[0]) + image * pooling.input_size());
  });
}

Dict<Kernel> kernels() {
  return {{"max_pool", by_type<max_pool_of<float>, max_pool_of<Bfloat16>>},
          {"max_pool_grad", by_type<max_pool_grad_of<float>, max_pool_grad_of<Bfloat16>>}};
}

}  // namespace
}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::cpu {

HWY_EXPORT(kernels);

Family pool_family() {
  const auto call_kernel = [](const graph::Node& node,
                              const graph::Values& in) -> std::optional<graph::Values> {
    if (!has_kernels_for(in[0].dtype())) return std::nullopt;
    return lower::custom_call({std::string(node.name()), to_settings(node.get<graph::Window>())}, in,
                              node.shapes);
  };
  return {HWY_DYNAMIC_DISPATCH(kernels)(),
          {{Kind::max_pool, call_kernel}, {Kind::max_pool_grad, call_kernel}}};
}

}  // namespace sculler::cpu
#endif
