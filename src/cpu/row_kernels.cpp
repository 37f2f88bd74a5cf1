// Layer norm and softmax, which treat each row by itself. A row stays in the first cache between its passes.

#include "base/arithmetic.h"
#include "cpu/elements.h"
#include "cpu/functions.h"
#include "cpu/rows.h"
#include "graph/composite.h"
#include "lower/instruction.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {
namespace {

// The vectors of a row. The last one overlaps the one before, in place of a slow tail.
class Row {
 public:
  explicit Row(int64_t width)
      : last_(width - kLanes),
        is_repeated_(hn::FirstN(Floats(), padded() - width)),
        share_(splat(1.F / width)) {}

  int64_t padded() const { return ceil_div(last_, kLanes) * kLanes + kLanes; }

  // Gives `visit` each vector's place in the row, and its place where none overlap.
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    int64_t at = 0;
    for (; at < last_; at += kLanes) visit(at, at);
    visit(last_, at);
  }

  template <class Term>
  HWY_INLINE Vector total(const Term& term) const {
    Vector odd = hn::IfThenZeroElse(is_repeated_, term(last_));
    Vector even = hn::Zero(Floats());
    int64_t at = 0;
    for (; at + kLanes < last_; at += 2 * kLanes) {
      even = even + term(at);
      odd = odd + term(at + kLanes);
    }
    return hn::SumOfLanes(Floats(), (at < last_ ? even + term(at) : even) + odd);
  }

  template <class Term>
  HWY_INLINE Vector mean(const Term& term) const {
    return total(term) * share_;
  }

 private:
  int64_t last_;
  hn::Mask<Floats> is_repeated_;
  Vector share_;
};

// Does each stage for a few rows before the next, so that one row's sums do not hold up the processor. A
// stage takes the index of a row's first element, and what the earlier ones have found out about it.
template <class Found, class... Stages>
HWY_INLINE void in_stages(const Rows& rows, int64_t chunk, const Stages&... stages) {
  constexpr int64_t kAtOnce = 4;
  const auto starts = rows.starts(chunk);
  for (int64_t first = 0, count = std::ssize(starts); first < count; first += kAtOnce) {
    std::array<Found, kAtOnce> found;
    const auto run = [&](const auto& stage) {
      for (int64_t i = 0; i < std::min(kAtOnce, count - first); ++i) stage(starts[first + i], found[i]);
    };
    (run(stages), ...);
  }
}

struct Norm {
  Vector mean, factor;   ///< They make a row's mean 0 and its variance 1.
  Vector offset, slope;  ///< Of the gradient.
};

// The stages that find the first two.
template <class T>
auto standardizing(const Call& call, Row row) {
  const T* x = elements<T>(call.in[0]);
  const Vector eps = splat(std::bit_cast<double>(call.settings[0]));
  return std::pair(
      [=](int64_t first, Norm& norm) {
        norm.mean = row.mean([=](int64_t at) { return load(x + first + at); });
      },
      [=](int64_t first, Norm& norm) {
        const Vector variance = row.mean([=](int64_t at) {
          const Vector centred = load(x + first + at) - norm.mean;
          return centred * centred;
        });
        norm.factor = splat(1 / std::sqrt(hn::GetLane(variance + eps)));
      });
}

// (x, weight, bias)
template <class T>
void layer_norm_of(const Call& call) {
  const Rows rows(call.in[0]);
  for_each_chunk(rows.chunks, [&](int64_t chunk) {
    const Row row(rows.channels);
    const T* x = elements<T>(call.in[0]);
    const float* weight = elements<float>(call.in[1]);
    const float* bias = elements<float>(call.in[2]);
    T* y = elements<T>(call.out[0]);
    const auto [find_mean, find_factor] = standardizing<T>(call, row);
    in_stages<Norm>(rows, chunk, find_mean, find_factor, [=](int64_t first, const Norm norm) {
      row.each([=](int64_t at, int64_t /*apart*/) {
        store((load(x + first + at) - norm.mean) * norm.factor * load(weight + at) + load(bias + at),
              y + first + at);
      });
    });
  });
}

// (x, weight, dy)
template <class T>
void layer_norm_grad_of(const Call& call) {
  const Rows rows(call.in[0]);
  std::array sums{ChannelSums(rows), ChannelSums(rows)};
  for_each_chunk(rows.chunks, [&](int64_t chunk) {
    const Row row(rows.channels);
    const T* x = elements<T>(call.in[0]);
    const float* weight = elements<float>(call.in[1]);
    const T* dy = elements<T>(call.in[2]);
    T* dx = elements<T>(call.out[0]);
    std::vector<float> totals(2 * row.padded());
    const std::array by_parameter{totals.data(), &totals[row.padded()]};
    const auto [find_mean, find_factor] = standardizing<T>(call, row);
    const auto find_gradient = [=](int64_t first, Norm& norm) {
      const auto scaled = [=](int64_t at) { return load(dy + first + at) * load(weight + at); };
      norm.offset = row.mean(scaled);
      norm.slope =
          norm.factor * row.mean([=](int64_t at) { return scaled(at) * (load(x + first + at) - norm.mean); });
    };
    in_stages<Norm>(rows, chunk, find_mean, find_factor, find_gradient, [=](int64_t first, const Norm norm) {
      row.each([=](int64_t at, int64_t apart) {
        const Vector standard = (load(x + first + at) - norm.mean) * norm.factor;
        const Vector cotangent = load(dy + first + at);
        store((cotangent * load(weight + at) - norm.offset - standard * norm.slope) * norm.factor,
              dx + first + at);
        store(load(by_parameter[0] + apart) + cotangent * standard, by_parameter[0] + apart);
        store(load(by_parameter[1] + apart) + cotangent, by_parameter[1] + apart);
      });
    });
    for (const int which : {0, 1}) {
      float* to = sums[which].by_chunk_and_channel() + chunk * rows.channels;
      row.each([&](int64_t at, int64_t apart) { store(load(by_parameter[which] + apart), to + at); });
    }
  });
  for (const int which : {0, 1})
    std::ranges::copy(sums[which].totals(), elements<float>(call.out[1 + which]));
}

template <class T>
void softmax_of(const Call& call) {
  const Rows rows(call.in[0]);
  for_each_chunk(rows.chunks, [&](int64_t chunk) {
    const Row row(rows.channels);
    const T* x = elements<T>(call.in[0]);
    T* y = elements<T>(call.out[0]);
    const Scratch scratch(row.padded());
    float* powers = scratch.at(0);
    for (const int64_t first : rows.starts(chunk)) {
      std::fill_n(powers + row.padded() - kLanes, kLanes, -INFINITY);
      row.each([=](int64_t at, int64_t /*apart*/) { store(load(x + first + at), powers + at); });
      const Vector share = splat(1 / exponentiate(powers, row.padded(), 1));
      row.each([=](int64_t at, int64_t /*apart*/) { store(load(powers + at) * share, y + first + at); });
    }
  });
}

// (y, dy)
template <class T>
void softmax_grad_of(const Call& call) {
  const Rows rows(call.in[0]);
  for_each_chunk(rows.chunks, [&](int64_t chunk) {
    const Row row(rows.channels);
    const T* y = elements<T>(call.in[0]);
    const T* dy = elements<T>(call.in[1]);
    T* dx = elements<T>(call.out[0]);
    for (const int64_t first : rows.starts(chunk)) {
      const Vector mean = row.total([=](int64_t at) { return load(y + first + at) * load(dy + first + at); });
      row.each([=](int64_t at, int64_t /*apart*/) {
        store(load(y + first + at) * (load(dy + first + at) - mean), dx + first + at);
      });
    }
  });
}

Dict<Kernel> row_kernels() {
  return {{"layer_norm", by_type<layer_norm_of<float>, layer_norm_of<Bfloat16>>},
          {"layer_norm_grad", by_type<layer_norm_grad_of<float>, layer_norm_grad_of<Bfloat16>>},
          {"softmax", by_type<softmax_of<float>, softmax_of<Bfloat16>>},
          {"softmax_grad", by_type<softmax_grad_of<float>, softmax_grad_of<Bfloat16>>}};
}

}  // namespace
}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::cpu {

HWY_EXPORT(row_kernels);

Family row_family() {
  // The kernel of the composite's name, on those of its operands.
  const auto taking = [](std::vector<int> places) -> lower::Lowering {
    return [places](const graph::Node& node, const graph::Values& in) -> std::optional<graph::Values> {
      graph::Values operands;
      for (const int place : places) operands.push_back(in[place]);
      const DType dtype = operands[0].dtype();
      if (!has_kernels_for(dtype) || node.shapes[0].dtype != dtype || operands[0].dim(-1) < kWidestVector)
        return std::nullopt;
      return lower::custom_call({std::string(node.name()), node.get<graph::Composite>().settings}, operands,
                                node.shapes);
    };
  };
  return {HWY_DYNAMIC_DISPATCH(row_kernels)(),
          {{Kind::layer_norm, taking({0, 1, 2})},
           {Kind::layer_norm_grad, taking({0, 1, 4})},
           {Kind::softmax, taking({0})},
           {Kind::softmax_grad, taking({1, 2})}}};
}

}  // namespace sculler::cpu
#endif
