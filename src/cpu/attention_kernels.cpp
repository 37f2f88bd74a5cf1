// Self-attention, which reads the queries, keys and values where their projection left them. A thread
// takes one head of one picture, and keeps the scores of only a block of its queries, in the cache. The
// backward pass works them out again.

#include "cpu/elements.h"
#include "cpu/functions.h"
#include "graph/composite.h"
#include "lower/instruction.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMostQueries = 256;

// One head of one picture, in a call whose first input is [batch, tokens, 3, heads, features].
template <class T>
class Head {
 public:
  Head(const Call& call, int64_t number)
      : tokens{0, call.in[0].dims()[1]},
        features{0, call.in[0].dims()[4]},
        block(ceil_div(tokens.count, ceil_div(tokens.count, kMostQueries))),
        row_step(ceil_div(tokens.count, kLanes) * kLanes),
        scale(std::bit_cast<double>(call.settings[0])),
        heads_(call.in[0].dims()[3]),
        number_(number) {}

  // Its [tokens, features] in an array of [batch, tokens, parts, heads, features].
  MatrixOf<T> within(const Array& array, int part, int parts) const {
    const int64_t step = parts * heads_ * features.count;
    return {elements<T>(array) + number_ / heads_ * tokens.count * step +
                (part * heads_ + number_ % heads_) * features.count,
            step, 1};
  }

  // The softmax of the scores of some queries. It takes their place.
  MatrixOf<T> weigh(const Array& packed, Range queries, Matrix scores) const {
    multiply(Blocks{within(packed, 0, 3).from(queries.first, 0)}, within(packed, 1, 3).transposed(), scores,
             {{0, queries.count}, features, tokens});
    for (int64_t query = 0; query < queries.count; ++query) soften(scores.from(query, 0).first);
    return narrowed(scores);
  }

  // Turns the gradient by the weights into that by the scores, in its place.
  MatrixOf<T> through_softmax(MatrixOf<T> weights, Matrix gradient, int64_t queries) const {
    const int64_t count = row_step;
    const Vector factor = splat(scale);
    for (int64_t query = 0; query < queries; ++query) {
      const T* weight = weights.from(query, 0).first;
      float* row = gradient.from(query, 0).first;
      std::fill(row + tokens.count, row + count, 0.F);
      Vector sums = hn::Zero(Floats());
      Vector totals = hn::Zero(Floats());  // Rounded weights do not add up to 1.
      for (int64_t i = 0; i < count; i += kLanes) {
        sums = hn::MulAdd(load(weight + i), load(row + i), sums);
        totals = totals + load(weight + i);
      }
      const Vector mean = hn::SumOfLanes(Floats(), sums) / hn::SumOfLanes(Floats(), totals);
      for (int64_t i = 0; i < count; i += kLanes)
        store(factor * load(weight + i) * (load(row + i) - mean), reinterpret_cast<T*>(row) + i);
    }
    return narrowed(gradient);
  }

  Range tokens;
  Range features;
  int64_t block;     ///< Of queries.
  int64_t row_step;  ///< Of their scores, in whole vectors.
  float scale;

 private:
  static MatrixOf<T> narrowed(Matrix rows) {
    return {reinterpret_cast<T*>(rows.first), rows.row_step * (std::is_same_v<T, float> ? 1 : 2), 1};
  }

  void soften(float* row) const {
    const int64_t count = row_step;
    std::fill(row + tokens.count, row + count, -INFINITY);
    const Vector share = splat(1 / exponentiate(row, count, scale));
    for (int64_t i = 0; i < count; i += kLanes) store(load(row + i) * share, reinterpret_cast<T*>(row) + i);
  }

  int64_t heads_;
  int64_t number_;
};

template <class T>
void attend_by_blocks(const Call& call) {
  for_each_chunk(call.in[0].dims()[0] * call.in[0].dims()[3], [&](int64_t number) {
    const Head<T> head(call, number);
    const Scratch scratch(head.block * head.row_step);
    for (int64_t first = 0; first < head.tokens.count; first += head.block) {
      const Range queries = head.tokens.from(first, head.block);
      const MatrixOf<T> weights = head.weigh(call.in[0], queries, {scratch.at(0), head.row_step, 1});
      multiply(Blocks{weights}, head.within(call.in[0], 2, 3), head.within(call.out[0], 0, 1).from(first, 0),
               {{0, queries.count}, head.tokens, head.features});
    }
  });
}

// (packed, cotangent)
template <class T>
void attention_grad_by_blocks(const Call& call) {
  for_each_chunk(call.in[0].dims()[0] * call.in[0].dims()[3], [&](int64_t number) {
    const Head<T> head(call, number);
    const Scratch scratch(2 * head.block * head.row_step);
    const Matrix scores{scratch.at(0), head.row_step, 1};
    const Matrix by_weights = scores.from(head.block, 0);
    const Scratch sums(2 * head.tokens.count * head.features.count);
    const Matrix by_keys{sums.at(0), head.features.count, 1};
    const Matrix by_values = by_keys.from(head.tokens.count, 0);
    const auto operand = [&](int part) { return head.within(call.in[0], part, 3); };
    const auto gradient = [&](int part) { return head.within(call.out[0], part, 3); };
    for (int64_t first = 0; first < head.tokens.count; first += head.block) {
      const Range queries = head.tokens.from(first, head.block);
      const Range rows{0, queries.count};
      const MatrixOf<T> cotangent = head.within(call.in[1], 0, 1).from(first, 0);
      const MatrixOf<T> weights = head.weigh(call.in[0], queries, scores);
      multiply(Blocks{weights.transposed()}, cotangent, by_values, {head.tokens, rows, head.features},
               first > 0);
      multiply(Blocks{cotangent}, operand(2).transposed(), by_weights, {rows, head.features, head.tokens});
      const MatrixOf<T> by_scores = head.through_softmax(weights, by_weights, rows.count);
      multiply(Blocks{by_scores}, operand(1), gradient(0).from(first, 0), {rows, head.tokens, head.features});
      multiply(Blocks{by_scores.transposed()}, operand(0).from(first, 0), by_keys,
               {head.tokens, rows, head.features}, first > 0);
    }
    copy_rows(by_keys, head.tokens.count, head.features.count, gradient(1));
    copy_rows(by_values, head.tokens.count, head.features.count, gradient(2));
  });
}

Dict<Kernel> kernels() {
  return {
      {"self_attention", by_type<attend_by_blocks<float>, attend_by_blocks<Bfloat16>>},
      {"self_attention_grad", by_type<attention_grad_by_blocks<float>, attention_grad_by_blocks<Bfloat16>>}};
}

}  // namespace
}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::cpu {

HWY_EXPORT(kernels);

Family attention_family() {
  // A gradient takes the operands, the result and the cotangent. With a bias there is one more operand.
  const auto call_kernel = [](const graph::Node& node,
                              const graph::Values& in) -> std::optional<graph::Values> {
    const bool is_forward = node.kind() == Kind::self_attention;
    const Dims& settings = node.get<graph::Composite>().settings;
    if (in.size() != (is_forward ? 1 : 3) || !has_kernels_for(in[0].dtype()) ||
        suits_matrix_units(in[0].dtype()) || !(std::bit_cast<double>(settings[0]) > 0))
      return std::nullopt;
    return lower::custom_call({std::string(node.name()), settings},
                              is_forward ? in : graph::Values{in[0], in[2]}, node.shapes);
  };
  return {HWY_DYNAMIC_DISPATCH(kernels)(),
          {{Kind::self_attention, call_kernel}, {Kind::self_attention_grad, call_kernel}}};
}

}  // namespace sculler::cpu
#endif
