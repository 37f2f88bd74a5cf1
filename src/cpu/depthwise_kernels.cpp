// A thread goes down the rows of the output. It keeps the rows that the window covers as f32, with their
// padding, so that the loops over the taps have no edges, types or tails, and memory is read and written in
// order.

#include "base/arithmetic.h"
#include "cpu/elements.h"
#include "cpu/epilogue.h"
#include "graph/window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/depthwise_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {
namespace {

using graph::Window;

constexpr int kAbreast = 7;  // Outputs that are kept in registers. It divides the usual widths.

constexpr int kTurnsOfABlock = kLanes / 2;  // Of a Lookahead: one for each line of the cache.

// The floats that a pixel takes in a line or among the taps.
int64_t pitch_for(int64_t channels) { return ceil_div(channels, kLanes) * kLanes; }

// The rows of all the pictures, in tasks that are short enough for sums in f32.
struct Tasks {
  explicit Tasks(const Dims& pictures)
      : rows{0, pictures[0] * pictures[1]}, count(std::min(rows.count, even_chunks(rows.count, 64))) {}

  Range rows;
  int64_t count;
};

// Taps that lie side by side in the window, and what the first of them sees for a row's first output.
struct Stretch {
  int64_t tap;
  const float* seen;
};

// What the windows of a row of outputs cover.
template <class T>
class Lines {
 public:
  // `spread` puts gaps between the source's pixels.
  Lines(const Array& source, const Window& window, const Dims& output, Window::Pair spread = {1, 1})
      : source_(source),
        window_(window),
        spread_(spread),
        output_(output),
        pitch_(pitch_for(output[3])),
        length_(covered_by(ceil_div(output[2], kAbreast) * kAbreast) * pitch_),
        floats_(window.span(0) * length_),
        held_(window.span(0), -1) {
    std::fill_n(floats_.at(0), window.span(0) * length_, 0.F);
  }

  // In stretches of `width` taps, without those that see only padding.
  std::span<const Stretch> under(int64_t output_row, int64_t width) {
    stretches_.clear();
    const int64_t top = output_row % output_[1] * window_.stride[0] - window_.pad_before[0];
    for (int64_t i = 0; i < window_.size[0]; ++i) {
      const int64_t y = top + i * window_.dilation[0];
      if (y < 0 || y % spread_[0] != 0 || y / spread_[0] >= source_.dims()[1]) continue;
      const float* line = line_of(output_row / output_[1] * source_.dims()[1] + y / spread_[0]);
      for (int64_t j = 0; j < window_.size[1]; j += width)
        stretches_.push_back({i * window_.size[1] + j, line + j * window_.dilation[1] * pitch_});
    }
    return stretches_;
  }

  // For the rows that the next row of outputs will add.
  Lookahead lookahead(int64_t turns) const {
    const int64_t length = source_.dims()[2] * source_.dims()[3];
    return {elements<T>(source_), (newest_ + 1) * length, window_.stride[0] * length, turns};
  }

  int64_t turns() const {
    return ceil_div(output_[2], kAbreast) * pitch_ / kLanes * kTurnsOfABlock * window_.stride[1] *
           window_.stride[1];
  }

 private:
  int64_t covered_by(int64_t outputs) const { return (outputs - 1) * window_.stride[1] + window_.span(1); }

  // Every row fills the same places, so the rest stays 0. A column that no window covers may be infinite.
  const float* line_of(int64_t row) {
    const int64_t slot = row % std::ssize(held_);
    float* line = floats_.at(slot * length_);
    if (std::exchange(held_[slot], row) == row) return line;
    newest_ = row;
    const Dims& dims = source_.dims();
    const int64_t gap = spread_[1];
    const int64_t padding = window_.pad_before[1];
    const int64_t first = ceil_div(std::max<int64_t>(0, -padding), gap);
    const int64_t end =
        std::min(dims[2], ceil_div(std::max<int64_t>(0, covered_by(output_[2]) - padding), gap));
    if (first < end) {
      copy_rows(MatrixOf<T>{elements<T>(source_), dims[3], 1}.from(row * dims[2] + first, 0), end - first,
                dims[3], Matrix{line + (first * gap + padding) * pitch_, gap * pitch_, 1});
    }
    return line;
  }

  const Array& source_;
  Window window_;
  Window::Pair spread_;
  Dims output_;
  int64_t pitch_;
  int64_t length_;
  Scratch floats_;
  std::vector<int64_t> held_;  ///< Which row each line is.
  int64_t newest_ = 0;
  std::vector<Stretch> stretches_;
};

// Calls `use` with the width of a stretch as a constant. Where outputs share inputs, those are loaded once.
template <class Use>
void with_stretch_width(const Window& window, const Use& use) {
  const int64_t width = window.stride[1] == 1 && window.dilation[1] == 1 ? window.size[1] : 1;
  if (width == 3) return use(std::integral_constant<int, 3>());
  if (width == 5) return use(std::integral_constant<int, 5>());
  if (width == 7) return use(std::integral_constant<int, 7>());
  use(std::integral_constant<int, 1>());
}

// Calls `visit` with each output of a block, each tap of a stretch, and the input that joins them.
template <int kWidth, class Visit>
HWY_INLINE void for_each_pair(const float* seen, int64_t step, const Visit& visit) {
#pragma GCC unroll 13
  for (int place = 0; place < kAbreast + kWidth - 1; ++place, seen += step) {
    const Vector input = load(seen);
#pragma GCC unroll 7
    for (int tap = 0; tap < kWidth; ++tap) {
      if (const int output = place - tap; output >= 0 && output < kAbreast) visit(output, tap, input);
    }
  }
}

// Enough for a block of outputs.
HWY_INLINE void look_ahead(Lookaheads& lookaheads, int64_t stride) {
  Lookaheads own = lookaheads;
  for (int64_t i = 0; i < stride * stride; ++i) {
    for (int j = 0; j < kTurnsOfABlock; ++j) own();
  }
  lookaheads = own;
}

template <int kWidth, class T>
void correlate_row(std::span<const Stretch> stretches, int64_t stride, const float* taps, T* out,
                   int64_t outputs, int64_t pitch, Lookaheads&& lookaheads) {
  const int64_t step = stride * pitch;
  for (int64_t x = 0; x < outputs; x += kAbreast) {
    for (int64_t c = 0; c < pitch; c += kLanes) {
      Vector sums[kAbreast];
      for (Vector& sum : sums) sum = hn::Zero(Floats());
      look_ahead(lookaheads, stride);
      for (const Stretch& stretch : stretches) {
        Vector weights[kWidth];
        for (int tap = 0; tap < kWidth; ++tap) weights[tap] = load(taps + (stretch.tap + tap) * pitch + c);
        for_each_pair<kWidth>(stretch.seen + x * step + c, step, [&](int output, int tap, Vector input) {
          sums[output] = hn::MulAdd(input, weights[tap], sums[output]);
        });
      }
      for (int output = 0; output < kAbreast; ++output) store(sums[output], out + (x + output) * pitch + c);
    }
  }
}

template <class T>
void correlate(const Call& call, const Window& window, Window::Pair spread, bool is_mirrored) {
  const Dims& dims = call.out[0].dims();
  const int64_t pitch = pitch_for(dims[3]);
  const int64_t count = window.size[0] * window.size[1];
  std::vector<float> taps(count * pitch);
  const T* weight = elements<T>(call.in[1]);
  for (int64_t c = 0; c < dims[3]; ++c) {
    for (int64_t tap = 0; tap < count; ++tap)
      taps[(is_mirrored ? count - 1 - tap : tap) * pitch + c] = *weight++;
  }
  const Epilogue finish = epilogue_of(call);
  const bool fits_in_place = pitch == dims[3] && dims[2] % kAbreast == 0;
  const Tasks tasks(dims);
  for_each_chunk(tasks.count, [&](int64_t task) {
    Lines<T> lines(call.in[0], window, dims, spread);
    std::vector<T> padded(fits_in_place ? 0 : (dims[2] + kAbreast) * pitch, 0.F);
    const Range rows = tasks.rows.part(task, tasks.count);
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      T* out = elements<T>(call.out[0]) + row * dims[2] * dims[3];
      T* to = fits_in_place ? out : padded.data();
      with_stretch_width(window, [&](auto width) {
        const std::span stretches = lines.under(row, width);
        const int64_t turns = lines.turns();
        correlate_row<width>(stretches, window.stride[1], taps.data(), to, dims[2], pitch,
                             {lines.lookahead(turns), {out, dims[2] * dims[3], dims[2] * dims[3], turns}});
      });
      if (!fits_in_place)
        copy_rows(MatrixOf<T>{to, pitch, 1}, dims[2], dims[3], MatrixOf<T>{out, dims[3], 1});
      finish({row * dims[2], dims[2]}, {0, dims[3]});
    }
  });
}

template <class T>
void output_of(const Call& call) {
  correlate<T>(call, window_from(call.settings), {1, 1}, /*is_mirrored=*/false);
}

// The cotangent, spread out by the stride, under the mirrored kernel.
template <class T>
void input_grad_of(const Call& call) {
  Window window = window_from(call.settings);
  for (const int axis : {0, 1}) window.pad_before[axis] = window.span(axis) - 1 - window.pad_before[axis];
  const Window::Pair stride = std::exchange(window.stride, {1, 1});
  correlate<T>(call, window, stride, /*is_mirrored=*/true);
}

template <int kWidth>
void add_row_to_taps(std::span<const Stretch> stretches, int64_t stride, const float* cotangent, float* taps,
                     int64_t outputs, int64_t pitch, Lookaheads&& lookaheads) {
  const int64_t step = stride * pitch;
  for (int64_t x = 0; x < outputs; x += kAbreast) {
    for (int64_t c = 0; c < pitch; c += kLanes) {
      Vector factors[kAbreast];
      for (int output = 0; output < kAbreast; ++output)
        factors[output] = load(cotangent + (x + output) * pitch + c);
      look_ahead(lookaheads, stride);
      for (const Stretch& stretch : stretches) {
        Vector sums[kWidth];
        for (Vector& sum : sums) sum = hn::Zero(Floats());
        for_each_pair<kWidth>(stretch.seen + x * step + c, step, [&](int output, int tap, Vector input) {
          sums[tap] = hn::MulAdd(input, factors[output], sums[tap]);
        });
        float* total = taps + stretch.tap * pitch + c;
        for (int tap = 0; tap < kWidth; ++tap, total += pitch) store(load(total) + sums[tap], total);
      }
    }
  }
}

// Each task has sums of its own, which are added in their order.
template <class T>
void weight_grad_of(const Call& call) {
  const Window window = window_from(call.settings);
  const Dims& dims = call.in[1].dims();
  const int64_t pitch = pitch_for(dims[3]);
  const int64_t count = window.size[0] * window.size[1];
  const Tasks tasks(dims);
  std::vector<float> sums(tasks.count * count * pitch);
  for_each_chunk(tasks.count, [&](int64_t task) {
    Lines<T> inputs(call.in[0], window, dims);
    Lines<T> cotangents(call.in[1], Window(), dims);
    const Range rows = tasks.rows.part(task, tasks.count);
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      with_stretch_width(window, [&](auto width) {
        const std::span stretches = inputs.under(row, width);
        const float* cotangent = cotangents.under(row, 1)[0].seen;
        const int64_t turns = inputs.turns();
        add_row_to_taps<width>(stretches, window.stride[1], cotangent, &sums[task * count * pitch], dims[2],
                               pitch, {inputs.lookahead(turns), cotangents.lookahead(turns)});
      });
    }
  });
  for (int64_t task = 1; task < tasks.count; ++task)
    std::transform(sums.data(), sums.data() + count * pitch, &sums[task * count * pitch], sums.data(),
                   std::plus());
  T* gradient = elements<T>(call.out[0]);
  for (int64_t c = 0; c < dims[3]; ++c) {
    for (int64_t tap = 0; tap < count; ++tap) *gradient++ = sums[tap * pitch + c];
  }
}

Dict<Kernel> kernels() {
  return {{"depthwise_convolution", by_type<output_of<float>, output_of<Bfloat16>>},
          {"depthwise_convolution_input_grad", by_type<input_grad_of<float>, input_grad_of<Bfloat16>>},
          {"depthwise_convolution_weight_grad", by_type<weight_grad_of<float>, weight_grad_of<Bfloat16>>}};
}

}  // namespace
}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::cpu {

HWY_EXPORT(kernels);

Dict<Kernel> depthwise_kernels() { return HWY_DYNAMIC_DISPATCH(kernels)(); }

}  // namespace sculler::cpu
#endif
