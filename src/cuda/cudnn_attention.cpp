// Attention as cuDNN's fused kernels, which never store the scores. XLA knows them by these custom calls.

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cuda/families.h"
#include "graph/composite.h"
#include "graph/primitives.h"
#include "lower/instruction.h"
#include "sculler/graph/gradient.h"
#include "sculler/graph/ops.h"
#include "sculler/nn/attention.h"

namespace sculler::cuda {
namespace {

using nlohmann::json;

// The bias of a key that is hidden, or only fills a length out. cuDNN is not to be trusted with infinities.
// So a query that sees no key gets a number here, and NaN from the portable form.
constexpr double kHidden = -3e4;

// (query, key, value), and perhaps a bias.
bool suits_cudnn(const Values& in) {
  const DType dtype = in[0].dtype();
  const int64_t width = in[0].dim(3);
  return size_of(dtype) == 2 && in[1].dtype() == dtype && in[2].dtype() == dtype && in[2].dim(3) == width &&
         width % 8 == 0 && width <= 128 && in[0].dim(2) > 1 && in[1].dim(2) > 1 &&
         element_count(in[0].dims()) > 0;
}

// cuDNN's bias is the same for the whole batch, so the rows of one period count as more heads.
int64_t period_of(const Values& in) { return in.size() > 3 ? in[3].dim(0) : 1; }

// From [batch, heads, tokens, features] to [batch, tokens, heads, features]. A bias needs even lengths.
Tensor to_cudnn(const Tensor& x, const Values& in) {
  const Tensor grouped = reshape(x, {-1, period_of(in) * x.dim(1), x.dim(2), x.dim(3)});
  const Tensor turned = transpose(grouped, {0, 2, 1, 3});
  return in.size() > 3 ? pad(turned, 1, 0, x.dim(2) % 2) : turned;
}

// Its results have the axes that `like` has.
Tensor from_cudnn(const Tensor& x, const Tensor& like) {
  return reshape(slice(x, 2, 0, like.dim(2)), like.dims());
}

Tensor bias_for_cudnn(const Values& in, const Tensor& bias) {
  const int64_t queries = in[0].dim(2);
  const int64_t keys = in[1].dim(2);
  Tensor whole = broadcast_to(maximum(bias, kHidden), {period_of(in), in[0].dim(1), queries, keys});
  whole = pad(pad(reshape(whole, {1, -1, queries, keys}), 2, 0, queries % 2), 3, 0, keys % 2);
  return cast(where(broadcast_to(arange(whole.dim(3)) < keys, whole.dims()), whole, kHidden), in[0].dtype());
}

// Operands have the batch and the heads on axes 0 and 2, and scores on 0 and 1.
json product(int left, int right, bool left_is_scores) {
  return {{"lhs_contracting_dimensions", {left}},
          {"rhs_contracting_dimensions", {right}},
          {"lhs_batch_dimensions", {0, left_is_scores ? 1 : 2}},
          {"rhs_batch_dimensions", {0, 2}}};
}

json settings_for(const Node& node, const Tensor& query, const Tensor& key) {
  const json scores{{"element_type", query.dtype() == DType::bf16 ? "BF16" : "F16"},
                    {"dimensions", {query.dim(0), query.dim(2), query.dim(1), key.dim(1)}},
                    {"layout", {{"minor_to_major", {3, 2, 1, 0}}}},
                    {"is_dynamic_dimension", {false, false, false, false}}};
  return {{"cudnn_fmha_backend_config",
           {{"fmha_scale", std::bit_cast<double>(node.get<graph::Composite>().settings[0])},
            {"intermediate_tensor_shape", scores},
            {"is_flash_attention", true},
            {"mask_type", "NO_MASK"},
            {"max_seg_per_batch", 1},
            {"bmm1_dot_dimension_numbers", product(3, 3, false)},
            {"bmm2_dot_dimension_numbers", product(3, 1, true)},
            {"bmm1_grad_gemm1_dot_dimension_numbers", product(2, 1, true)},
            {"bmm1_grad_gemm2_dot_dimension_numbers", product(3, 1, true)},
            {"bmm2_grad_gemm1_dot_dimension_numbers", product(2, 1, true)},
            {"bmm2_grad_gemm2_dot_dimension_numbers", product(3, 3, false)}}}};
}

// The first results are one for each of `likes`, and are stored as those are. Then come `others`.
Values call_cudnn(Name target, const Node& node, const Values& operands, const Values& likes,
                  const std::vector<Shape>& others) {
  std::vector<Shape> results;
  for (const Tensor& x : likes) results.push_back({x.dtype(), {x.dim(0), x.dim(2), x.dim(1), x.dim(3)}});
  results.insert(results.end(), others.begin(), others.end());
  results.push_back({DType::u8, {0}});  // XLA makes this the workspace.
  std::vector<Dims> layouts = lower::row_major(results);
  std::fill_n(layouts.begin(), likes.size(), Dims{3, 1, 2, 0});
  const std::string attributes =
      fmt::format("call_target_name = \"__cudnn$fmha{}\", api_version = 2 : i32, backend_config = {}, {}",
                  target, lower::quoted(settings_for(node, operands[0], operands[1]).dump()),
                  lower::layout_attributes(lower::row_major(graph::shapes_of(operands)), layouts));
  return lower::emit_instruction({"custom_call", attributes}, operands, results);
}

Values operands_for_cudnn(const Values& in) {
  Values operands{to_cudnn(in[0], in), to_cudnn(in[1], in), to_cudnn(in[2], in)};
  if (in.size() > 3) operands.push_back(bias_for_cudnn(in, in[3]));
  return operands;
}

// The output, and the statistics of each row's softmax.
Values cudnn_forward(const Node& node, const Values& operands) {
  const Tensor& query = operands[0];
  return call_cudnn(operands.size() > 3 ? "ScaleBiasSoftmax" : "Softmax", node, operands, {query},
                    {{DType::f32, {query.dim(0), query.dim(2), query.dim(1)}}});
}

Lowered lower_cudnn_attention(const Node& node, const Values& in) {
  if (!suits_cudnn(in)) return std::nullopt;
  return Values{from_cudnn(cudnn_forward(node, operands_for_cudnn(in))[0], in[0])};
}

// The forward call is made again for its statistics, and XLA merges it with the first.
Lowered lower_cudnn_attention_grad(const Node& node, const Values& all) {
  const Values in(all.begin(), all.end() - 2);
  if (!suits_cudnn(in)) return std::nullopt;
  const bool has_bias = in.size() > 3;
  const Values own = operands_for_cudnn(in);
  const Values forward = cudnn_forward(node, own);
  Values operands{own[0], own[1], own[2], forward[1], to_cudnn(all.back(), in)};
  if (has_bias) operands.push_back(own[3]);
  operands.push_back(transpose(forward[0], {0, 2, 1, 3}));
  const Values found =
      call_cudnn(has_bias ? "ScaleBiasSoftmaxBackward" : "SoftmaxBackward", node, operands,
                 {own[0], own[1], own[2]}, has_bias ? std::vector{own[3].shape()} : std::vector<Shape>());

  Values gradients;
  for (const int i : {0, 1, 2}) gradients.push_back(from_cudnn(found[i], in[i]));
  if (has_bias) gradients.push_back(vjp({{"", own[3]}}, {{"", found[3]}}, {{"", in[3]}})[""]);
  return gradients;
}

Tensors attention_specimens(Scope s) {
  const auto heads = [](Scope own, int64_t queries, int64_t keys, int64_t width) {
    return Heads{noise_input(own, "query", {4, 3, queries, width}),
                 noise_input(own, "key", {4, 3, keys, width}),
                 noise_input(own, "value", {4, 3, keys, width})};
  };
  const Tensor bias = s.param("bias", {2, 3, 49, 49}, normal_init(1));
  return {{"plain", attend(heads(s / "plain", 261, 270, 64))},
          {"biased", attend(heads(s / "biased", 49, 49, 32), {.bias = where(bias > -1, bias, -INFINITY)})}};
}

}  // namespace

Override attention_by_cudnn() {
  return {{{Kind::attention, lower_cudnn_attention}, {Kind::attention_grad, lower_cudnn_attention_grad}},
          attention_specimens};
}

}  // namespace sculler::cuda
