// Layer norm and softmax, which treat each row by itself. A row stays in the first cache between its passes.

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

// A row as f32, filled up to whole vectors with a value that changes nothing.
class Row {
 public:
  explicit Row(int64_t width, float filling = 0)
      : width_(width), filling_(filling), values_((width + kLanes - 1) / kLanes * kLanes, filling) {}

  template <class T>
  void read(const T* from) {
    // A row that was not finite has spoilt the filling.
    hn::StoreU(hn::Set(Floats(), filling_), Floats(), &values_[values_.size() - kLanes]);
    copy(from, values_.data());
  }

  template <class T>
  void write(T* to) const {
    copy(values_.data(), to);
  }

  Vector operator[](int64_t at) const { return hn::LoadU(Floats(), &values_[at]); }

  // `make` gives the vector at a place.
  template <class Make>
  void set(const Make& make) {
    for (int64_t at = 0; at < width_; at += kLanes) hn::StoreU(make(at), Floats(), &values_[at]);
  }

  template <class Term>
  Vector total(const Term& term) const {
    Vector sum = hn::Zero(Floats());
    for (int64_t at = 0; at < width_; at += kLanes) sum = sum + term(at);
    return hn::SumOfLanes(Floats(), sum);
  }

  template <class Term>
  Vector mean(const Term& term) const {
    return total(term) * hn::Set(Floats(), 1.0F / width_);
  }

  // Takes the exponential of each value less the largest. The filling must be minus infinity, and stays so.
  void exponentiate_into(Row& result) const {
    Vector all = (*this)[0];
    for (int64_t at = kLanes; at < width_; at += kLanes) all = hn::Max(all, (*this)[at]);
    const float most = hn::GetLane(hn::MaxOfLanes(Floats(), all));
    const float* from = values_.data();
    float* to = result.values_.data();
    const size_t count = values_.size();
#pragma omp simd
    for (size_t i = 0; i < count; ++i) to[i] = exp_of_negative(from[i] - most);
  }

 private:
  // The last vector overlaps the one before, in place of a slow tail.
  template <class From, class To>
  void copy(const From* from, To* to) const {
    if (width_ < kLanes) return static_cast<void>(std::copy_n(from, width_, to));
    for (int64_t at = 0; at < width_; at += kLanes) {
      const int64_t first = std::min(at, width_ - kLanes);
      copy_fixed<kLanes>(from + first, to + first);
    }
  }

  int64_t width_;
  float filling_;
  std::vector<float> values_;
};

// Makes a row's mean 0 and its variance 1, and gives the factor that did that.
class Standardizer {
 public:
  Standardizer(int64_t width, const Call& call)
      : is_real_(width), eps_(std::bit_cast<double>(call.settings[0])) {
    is_real_.read(std::vector<float>(width, 1).data());
  }

  Vector operator()(Row& x) const {
    const Vector mean = x.mean([&](int64_t at) { return x[at]; });
    x.set([&](int64_t at) { return x[at] - mean * is_real_[at]; });
    const Vector variance = x.mean([&](int64_t at) { return x[at] * x[at]; });
    const Vector factor = hn::Set(Floats(), 1 / std::sqrt(hn::GetLane(variance) + eps_));
    x.set([&](int64_t at) { return x[at] * factor; });
    return factor;
  }

 private:
  Row is_real_;
  float eps_;
};

Row row_of(const Array& vector) {
  Row row(vector.size());
  row.read(elements<float>(vector));
  return row;
}

// (x, weight, bias)
template <class T>
void layer_norm_of(const Call& call) {
  const Rows rows(call.in[0]);
  const Standardizer standardize(rows.channels, call);
  const Row weight = row_of(call.in[1]);
  const Row bias = row_of(call.in[2]);
  for_each_chunk(rows.chunks,
                 [&, in = elements<T>(call.in[0]), out = elements<T>(call.out[0])](int64_t chunk) {
                   Row x(rows.channels);
                   Row y(rows.channels);
                   for (const int64_t first : rows.starts(chunk)) {
                     x.read(in + first);
                     standardize(x);
                     y.set([&](int64_t at) { return x[at] * weight[at] + bias[at]; });
                     y.write(out + first);
                   }
                 });
}

// (x, weight, dy)
template <class T>
void layer_norm_grad_of(const Call& call) {
  const Rows rows(call.in[0]);
  const Standardizer standardize(rows.channels, call);
  const Row weight = row_of(call.in[1]);
  std::array sums{ChannelSums(rows), ChannelSums(rows)};
  for_each_chunk(rows.chunks, [&, in = elements<T>(call.in[0]), cotangent = elements<T>(call.in[2]),
                               out = elements<T>(call.out[0])](int64_t chunk) {
    Row x(rows.channels);
    Row dy = x;
    Row dx = x;
    Row by_weight = x;
    Row by_bias = x;
    for (const int64_t first : rows.starts(chunk)) {
      x.read(in + first);
      dy.read(cotangent + first);
      const Vector factor = standardize(x);
      const Vector offset = x.mean([&](int64_t at) { return dy[at] * weight[at]; });
      const Vector slope = x.mean([&](int64_t at) { return dy[at] * weight[at] * x[at]; });
      dx.set([&](int64_t at) { return (dy[at] * weight[at] - offset - x[at] * slope) * factor; });
      dx.write(out + first);
      by_weight.set([&](int64_t at) { return by_weight[at] + dy[at] * x[at]; });
      by_bias.set([&](int64_t at) { return by_bias[at] + dy[at]; });
    }
    by_weight.write(sums[0].by_chunk_and_channel() + chunk * rows.channels);
    by_bias.write(sums[1].by_chunk_and_channel() + chunk * rows.channels);
  });
  for (const int which : {0, 1})
    std::ranges::copy(sums[which].totals(), elements<float>(call.out[1 + which]));
}

template <class T>
void softmax_of(const Call& call) {
  const Rows rows(call.in[0]);
  for_each_chunk(rows.chunks,
                 [&, in = elements<T>(call.in[0]), out = elements<T>(call.out[0])](int64_t chunk) {
                   Row x(rows.channels, -INFINITY);
                   Row y(rows.channels);
                   for (const int64_t first : rows.starts(chunk)) {
                     x.read(in + first);
                     x.exponentiate_into(y);
                     const Vector share = hn::Set(Floats(), 1) / y.total([&](int64_t at) { return y[at]; });
                     y.set([&](int64_t at) { return y[at] * share; });
                     y.write(out + first);
                   }
                 });
}

// (y, dy)
template <class T>
void softmax_grad_of(const Call& call) {
  const Rows rows(call.in[0]);
  for_each_chunk(rows.chunks, [&, in = elements<T>(call.in[0]), cotangent = elements<T>(call.in[1]),
                               out = elements<T>(call.out[0])](int64_t chunk) {
    Row y(rows.channels);
    Row dy = y;
    Row dx = y;
    for (const int64_t first : rows.starts(chunk)) {
      y.read(in + first);
      dy.read(cotangent + first);
      const Vector mean = y.total([&](int64_t at) { return y[at] * dy[at]; });
      dx.set([&](int64_t at) { return y[at] * (dy[at] - mean); });
      dx.write(out + first);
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
      if (!has_kernels_for(dtype) || node.shapes[0].dtype != dtype) return std::nullopt;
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
