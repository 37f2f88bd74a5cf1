#include "cpu/channel_kernels.h"

#include <numeric>

#include "cpu/elements.h"
#include "cpu/epilogue.h"
#include "cpu/functions.h"
#include "cpu/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/channel_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {
namespace {

// Calls `visit` with the chunk, the index of an element and its channel.
template <class Visit>
void for_each_element(const Rows& rows, const Visit& visit) {
  for_each_chunk(rows.chunks, [&](int64_t chunk) {
    const Visit local = visit;  // Stores cannot alias a copy, so its pointers stay in registers.
    const int64_t width = rows.channels;
    for (const int64_t first : rows.starts(chunk)) {
#pragma omp simd
      for (int64_t channel = 0; channel < width; ++channel) local(chunk, first + channel, channel);
    }
  });
}

// Two totals for each channel, to which `terms(index, channel, first, second)` adds for each element.
template <class Terms>
std::array<std::vector<double>, 2> sum_by_channel(const Rows& rows, const Terms& terms) {
  ChannelSums first(rows);
  ChannelSums second(rows);
  for_each_element(rows, [terms, a = first.by_chunk_and_channel(), b = second.by_chunk_and_channel(),
                          width = rows.channels](int64_t chunk, int64_t i, int64_t c) {
    terms(i, c, a[chunk * width + c], b[chunk * width + c]);
  });
  return {first.totals(), second.totals()};
}

template <class T>
void moments_of(const Call& call) {
  const Rows rows(call.in[0]);
  const T* x = elements<T>(call.in[0]);
  // Measured from the first row, a large mean does not cancel the variance.
  const auto [sums, squares] = sum_by_channel(rows, [x](int64_t i, int64_t c, float& sum, float& square) {
    const float deviation = x[i] - x[c];
    sum += deviation;
    square += deviation * deviation;
  });
  for (int64_t c = 0; c < rows.channels; ++c) {
    const double offset = sums[c] / rows.count;
    elements<float>(call.out[0])[c] = x[c] + offset;
    elements<float>(call.out[1])[c] = std::max(squares[c] / rows.count - offset * offset, 0.0);
  }
}

template <class T>
struct Affine {
  Affine(const Array& input, std::span<const Array> vectors)
      : x(elements<T>(input)),
        mean(elements<float>(vectors[0])),
        scale(elements<float>(vectors[1])),
        shift(elements<float>(vectors[2])) {}

  float centred(int64_t i, int64_t c) const { return x[i] - mean[c]; }
  float operator()(int64_t i, int64_t c) const { return centred(i, c) * scale[c] + shift[c]; }

  const T* x;
  const float *mean, *scale, *shift;
};

// "channel_affine" of a part of `x`, whose other operands are the call's from `first` on.
template <class T>
Epilogue affine_in_parts(const Array& x, const Call& call, size_t first) {
  const Affine<T> affine(x, std::span(call.in).subspan(first));
  Epilogue apply;
  const auto adding = [&, y = elements<T>(call.out[0]), width = x.dims().back()](auto residual) {
    with_activation(call.settings.back(), [&](auto kind) {
      apply = [affine, residual, y, width](Range rows, Range channels) {
        const Affine<T> own = affine;  // Stores cannot alias these copies.
        const auto added = residual;
        T* const to = y;
        const int64_t end = channels.end();
        for (int64_t row = rows.first * width, last = rows.end() * width, step = width; row < last;
             row += step) {
#pragma omp simd
          for (int64_t c = channels.first; c < end; ++c)
            to[row + c] = activated<decltype(kind)::value, T>(added(own(row + c, c), row + c)).value;
        }
      };
    });
  };
  if (call.in.size() > first + 3) {
    adding([other = elements<T>(call.in.back())](float value, int64_t i) { return value + other[i]; });
  } else {
    adding([](float value, int64_t /*i*/) { return value; });
  }
  return apply;
}

Epilogue affine_for(const Array& x, const Call& call, size_t first) {
  return (x.dtype() == DType::bf16 ? affine_in_parts<Bfloat16> : affine_in_parts<float>)(x, call, first);
}

void affine_of(const Call& call) {
  const Rows rows(call.in[0]);
  const Epilogue apply = affine_for(call.in[0], call, 1);
  for_each_chunk(rows.chunks, [&](int64_t chunk) {
    apply(Range{0, rows.count}.from(chunk * Rows::kPerChunk, Rows::kPerChunk), {0, rows.channels});
  });
}

template <class T>
void activation_grad_of(const Call& call) {
  const Affine<T> affine(call.in[0], std::span(call.in).subspan(1));
  const T* dy = elements<T>(call.in[4]);
  T* dz = elements<T>(call.out[0]);
  with_activation(call.settings[0], [&](auto kind) {
    const auto totals =
        sum_by_channel(Rows(call.in[0]), [=](int64_t i, int64_t c, float& plain, float& weighted) {
          const float centred = affine.centred(i, c);
          const float slope = activated<kind.value, T>(affine(i, c)).slope;
          const float given = dy[i];
          // A ReLU stops even an infinite cotangent.
          const bool selects = kind.value == Activation::relu || kind.value == Activation::relu6;
          const float cotangent = selects ? kept_if(slope > 0, given) : given * slope;
          dz[i] = cotangent;
          plain += cotangent;
          weighted += cotangent * centred;
        });
    for (const int which : {0, 1}) std::ranges::copy(totals[which], elements<float>(call.out[1 + which]));
  });
}

template <class T>
void sum_rows_of(const Call& call) {
  const Dims& dims = call.in[0].dims();
  const Rows rows(call.in[0], dims[0]);
  ChannelSums sums(rows);
  const T* x = elements<T>(call.in[0]);
  const auto add = [&](auto factor) {
    for_each_element(
        rows, [=, partial = sums.by_chunk_and_channel(), width = rows.channels](
                  int64_t chunk, int64_t i, int64_t c) { partial[chunk * width + c] += x[i] * factor(i); });
  };
  if (call.in.size() > 1) {
    add([other = elements<T>(call.in[1])](int64_t i) -> float { return other[i]; });
  } else {
    add([](int64_t /*i*/) { return 1.0F; });
  }
  std::ranges::copy(sums.totals(), elements<float>(call.out[0]));
}

template <class T>
void sums_of(const Call& call) {
  const T* x = elements<T>(call.in[0]);
  const float* mean = elements<float>(call.in[1]);
  const T* dy = elements<T>(call.in[2]);
  const auto totals =
      sum_by_channel(Rows(call.in[0]), [=](int64_t i, int64_t c, float& plain, float& weighted) {
        plain += dy[i];
        weighted += dy[i] * (x[i] - mean[c]);
      });
  for (const int which : {0, 1}) std::ranges::copy(totals[which], elements<float>(call.out[which]));
}

template <class T>
void channel_grad_of(const Call& call) {
  const T* x = elements<T>(call.in[0]);
  const float* mean = elements<float>(call.in[1]);
  const T* dy = elements<T>(call.in[2]);
  const float* scale = elements<float>(call.in[3]);
  const float* slope = elements<float>(call.in[4]);
  const float* offset = elements<float>(call.in[5]);
  T* dx = elements<T>(call.out[0]);
  for_each_element(Rows(call.in[0]), [=](int64_t /*chunk*/, int64_t i, int64_t c) {
    dx[i] = dy[i] * scale[c] + (x[i] - mean[c]) * slope[c] + offset[c];
  });
}

template <class T>
void relu_grad_of(const Call& call) {
  const T* dy = elements<T>(call.in[0]);
  const T* y = elements<T>(call.in[1]);
  T* dx = elements<T>(call.out[0]);

  const auto write = [&](auto second) {
    for_each_element(Rows(call.in[0]), [=](int64_t /*chunk*/, int64_t i, int64_t /*c*/) {
      const float cotangent = dy[i] + second(i);
      dx[i] = kept_if(y[i] > 0, cotangent);
    });
  };
  if (call.in.size() > 2) {
    write([added = elements<T>(call.in[2])](int64_t i) -> float { return added[i]; });
  } else {
    write([](int64_t /*i*/) { return 0.0F; });
  }
}

template <class T>
float sum_of_squares(const Array& array, Range part) {
  const T* values = elements<T>(array) + part.first;
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < part.count; ++i) sum += values[i] * values[i];
  return sum;
}

// Each operand has a type of its own.
void squared_norm(const Call& call) {
  constexpr int64_t kPerChunk = 16384;
  std::vector<std::pair<const Array*, Range>> chunks;
  for (const Array& array : call.in) {
    const Range all{0, array.size()};
    for (int64_t first = 0; first < all.count; first += kPerChunk)
      chunks.emplace_back(&array, all.from(first, kPerChunk));
  }
  std::vector<float> sums(chunks.size());
  for_each_chunk(std::ssize(chunks), [&](int64_t chunk) {
    const auto& [array, part] = chunks[chunk];
    sums[chunk] =
        (array->dtype() == DType::bf16 ? sum_of_squares<Bfloat16> : sum_of_squares<float>)(*array, part);
  });
  elements<float>(call.out[0])[0] = std::accumulate(sums.begin(), sums.end(), 0.0);
}

Dict<Kernel> kernels() {
  return {{"channel_moments", by_type<moments_of<float>, moments_of<Bfloat16>>},
          {"channel_affine", affine_of},
          {"channel_sums", by_type<sums_of<float>, sums_of<Bfloat16>>},
          {"channel_grad", by_type<channel_grad_of<float>, channel_grad_of<Bfloat16>>},
          {"activation_grad", by_type<activation_grad_of<float>, activation_grad_of<Bfloat16>>},
          {"sum_rows", by_type<sum_rows_of<float>, sum_rows_of<Bfloat16>>},
          {"relu_grad", by_type<relu_grad_of<float>, relu_grad_of<Bfloat16>>},
          {"squared_norm", squared_norm}};
}

}  // namespace
}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::cpu {

HWY_EXPORT(kernels);
HWY_EXPORT(affine_for);

Epilogue epilogue_of(const Call& call) {
  if (call.in.size() == 2) return [](Range /*rows*/, Range /*channels*/) {};
  return HWY_DYNAMIC_DISPATCH(affine_for)(call.out[0], call, 2);
}

Dict<Kernel> channel_kernels() { return HWY_DYNAMIC_DISPATCH(kernels)(); }

}  // namespace sculler::cpu
#endif
