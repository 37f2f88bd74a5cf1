#include "cpu/cpu.h"
#include "cpu/onednn.h"
#include "graph/window.h"
#include "lower/instruction.h"
#include "sculler/graph/ops.h"

namespace sculler::cpu {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

enum class Result { output, input_grad, weight_grad };

// One convolution's three arrays. The one that is being computed is its `Result`.
struct Operands {
  const Array& input;
  const Array& weight;
  const Array& output;
};

// Activations are used where they lie. Weights are reordered to and from the layout that oneDNN prefers.
struct Plan {
  dnnl::primitive primitive;
  memory::desc input{}, output{}, stored_weight{}, preferred_weight{}, scratchpad{};
};

memory::desc describe_images(const Array& images) {
  const Dims& dims = images.dims();
  return {{dims[0], dims[3], dims[1], dims[2]}, type_of(images), Tag::nhwc};
}

Plan make_plan(Result result, const Operands& arrays, const graph::Window& window) {
  memory::dims weight_dims = arrays.weight.dims();
  if (window.groups > 1) {
    weight_dims[0] /= window.groups;
    weight_dims.insert(weight_dims.begin(), window.groups);
  }
  Plan plan{
      .primitive = {},
      .input = describe_images(arrays.input),
      .output = describe_images(arrays.output),
      .stored_weight = {weight_dims, type_of(arrays.weight), window.groups > 1 ? Tag::goihw : Tag::oihw}};

  const auto pair = [](const graph::Window::Pair& values, int64_t less = 0) {
    return memory::dims{values[0] - less, values[1] - less};
  };
  // oneDNN counts the gaps between taps as the dilation.
  const std::tuple arguments(dnnl::algorithm::convolution_direct, plan.input,
                             memory::desc(weight_dims, type_of(arrays.weight), Tag::any), plan.output,
                             pair(window.stride), pair(window.dilation, 1), pair(window.pad_before),
                             pair(window.pad_after));
  const auto adopt = [&](const dnnl::primitive_desc& description, const memory::desc& weight) {
    plan.primitive = dnnl::primitive(description);
    plan.preferred_weight = weight;
    plan.scratchpad = description.scratchpad_desc();
  };

  const auto forward = describe<dnnl::convolution_forward>(
      std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), arguments));
  if (result == Result::output) {
    adopt(forward, forward.weights_desc());
  } else if (result == Result::input_grad) {
    const auto backward = describe<dnnl::convolution_backward_data>(arguments, forward);
    adopt(backward, backward.weights_desc());
  } else {
    const auto backward = describe<dnnl::convolution_backward_weights>(arguments, forward);
    adopt(backward, backward.diff_weights_desc());
  }
  return plan;
}

void convolve(Result result, const Operands& arrays, const Call& call) {
  const Plan& plan = planned(call, static_cast<int>(result),
                             [&] { return make_plan(result, arrays, window_from(call.settings)); });
  const memory input(plan.input, engine(), arrays.input.bytes().data());
  const memory output(plan.output, engine(), arrays.output.bytes().data());
  memory stored(plan.stored_weight, engine(), arrays.weight.bytes().data());
  memory preferred(plan.preferred_weight, engine());
  const memory scratchpad(plan.scratchpad, engine());

  const bool writes_weight = result == Result::weight_grad;
  dnnl::stream stream(engine());
  if (!writes_weight) dnnl::reorder(stored, preferred).execute(stream, stored, preferred);
  plan.primitive.execute(stream, {{result == Result::input_grad ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, input},
                                  {writes_weight ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, preferred},
                                  {result == Result::output ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, output},
                                  {DNNL_ARG_SCRATCHPAD, scratchpad}});
  if (writes_weight) dnnl::reorder(preferred, stored).execute(stream, preferred, stored);
  stream.wait();
}

bool is_pointwise(graph::Window window) {
  window.dilation = {1, 1};
  return to_settings(window) == to_settings(graph::Window());
}

// The pixels are the rows of a matrix, and the weights are used as they lie.
std::optional<Tensor> as_product(const graph::Node& node, const graph::Values& in) {
  const auto rows = [](const Tensor& images) { return reshape(images, {-1, images.dim(-1)}); };
  const auto weight = [&] { return reshape(in[1], {in[1].dim(0), -1}); };
  const Tensor result = node.kind() == Kind::convolution ? product(rows(in[0]), transpose(weight(), {1, 0}))
                        : node.kind() == Kind::convolution_input_grad
                            ? product(rows(in[0]), weight())
                            : product(transpose(rows(in[1]), {1, 0}), rows(in[0]));
  return reshape(result, node.shapes[0].dims);
}

// Each channel has a kernel of its own.
std::optional<Tensor> as_depthwise(const graph::Node& node, const graph::Values& in) {
  const auto& window = node.get<graph::Window>();
  const bool gives_weight = node.kind() == Kind::convolution_weight_grad;
  const Dims& weight = gives_weight ? node.shapes[0].dims : in[1].dims();
  if (weight[0] != window.groups || weight[1] != 1 || !has_kernels_for(in[0].dtype())) return std::nullopt;
  return lower::custom_call({"depthwise_" + std::string(node.name()), to_settings(window)}, in,
                            node.shapes)[0];
}

// With few channels the transforms cost more than they save, and so do tiles that lie mostly outside the
// picture.
std::optional<Tensor> as_winograd(const graph::Node& node, const graph::Values& in) {
  const auto& window = node.get<graph::Window>();
  const Shape& shape = node.shapes[0];
  const bool gives_weight = node.kind() == Kind::convolution_weight_grad;
  const Dims& weight = gives_weight ? shape.dims : in[1].dims();
  const graph::Window plain{.size = {3, 3}, .pad_before = window.pad_before, .pad_after = window.pad_after};
  if (to_settings(window) != to_settings(plain) || suits_matrix_units(shape.dtype) ||
      std::min(weight[0], weight[1]) < 16 || std::min(in[0].dim(1), in[0].dim(2)) < 3)
    return std::nullopt;
  const bool is_backward = node.kind() == Kind::convolution_input_grad;
  const auto padding = [&](int axis) {
    return is_backward ? 2 - window.pad_before[axis] : window.pad_before[axis];
  };
  const DType dtype = kernel_type(shape.dtype);
  return cast(lower::custom_call(
                  {gives_weight ? "winograd_weight_grad" : "winograd", {padding(0), padding(1), is_backward}},
                  {cast(in[0], dtype), cast(in[1], dtype)}, {{dtype, shape.dims}})[0],
              shape.dtype);
}

// Each instruction set's bits contain those of the ones that it extends.
bool has_instructions(dnnl::cpu_isa set) {
  const auto needed = static_cast<unsigned>(set);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

// Outside these cases oneDNN 2.6 and 3.13 give garbage, crash or hang, which the test of random windows
// finds.
std::optional<DType> sound_type(const graph::Node& node, const graph::Values& in) {
  const auto& window = node.get<graph::Window>();
  if (node.kind() != Kind::convolution_weight_grad) return product_type(node.shapes[0].dtype);
  const bool is_strided = window.stride != graph::Window().stride;
  if (window.size == graph::Window().size && is_strided && node.shapes[0].dims[1] < 8) return std::nullopt;
  const bool is_plain = window.dilation == graph::Window().dilation && in[0].dim(1) >= window.stride[0] &&
                        in[0].dim(2) >= window.stride[1];
  return is_plain ? product_type(node.shapes[0].dtype) : DType::f32;
}

// oneDNN may round the outputs up to pairs, and so multiply a column that no window covers by 0. That is NaN
// if the column is infinite.
void drop_unused_columns(graph::Values& in, graph::Window& window) {
  const int64_t used = (in[1].dim(2) - 1) * window.stride[1] + window.span(1) - window.pad_before[1];
  if (window.size[1] == 1 || used <= 0 || used >= in[0].dim(2)) return;
  in[0] = slice(in[0], 2, 0, used);
  window.pad_after[1] = 0;
}

std::optional<graph::Values> lower_convolution(const graph::Node& node, graph::Values in) {
  const Shape& shape = node.shapes[0];
  if (shape.dtype == DType::f64) return std::nullopt;
  graph::Window window = node.get<graph::Window>();
  if (std::optional<Tensor> special = is_pointwise(window) ? as_product(node, in) : as_depthwise(node, in))
    return graph::Values{*special};
  if (std::optional<Tensor> by_tiles = as_winograd(node, in)) return graph::Values{*by_tiles};
  const bool is_own =
      window.groups == 1 && window.dilation == graph::Window().dilation && !suits_matrix_units(shape.dtype);
  if (!is_own && node.kind() == Kind::convolution_weight_grad) drop_unused_columns(in, window);
  const std::optional<DType> sound = is_own ? kernel_type(shape.dtype) : sound_type(node, in);
  if (!sound) return std::nullopt;
  const DType dtype = *sound;
  const graph::Values results =
      lower::custom_call({(is_own ? "patch_" : "") + std::string(node.name()), to_settings(window)},
                         {cast(in[0], dtype), cast(in[1], dtype)}, {{dtype, shape.dims}});
  return graph::Values{cast(results[0], shape.dtype)};
}

// On the smallest pictures some taps only ever meet the padding: at 1x1, all but the middle one.
std::optional<graph::Values> lower_without_idle_taps(const graph::Node& node, graph::Values in) {
  graph::Window window = node.get<graph::Window>();
  if (window.groups > 1 || window.dilation != graph::Window().dilation) return lower_convolution(node, in);
  Shape shape = node.shapes[0];
  const bool gives_weight = node.kind() == Kind::convolution_weight_grad;
  const bool gives_input = node.kind() == Kind::convolution_input_grad;
  const Dims input = gives_input ? shape.dims : in[0].dims();
  const Dims output = node.kind() == Kind::convolution ? shape.dims : in[gives_input ? 0 : 1].dims();
  for (const int axis : {0, 1}) {
    const int64_t travel = (output[1 + axis] - 1) * window.stride[axis];
    const int64_t before = std::max<int64_t>(0, window.pad_before[axis] - travel);
    const int64_t after = std::max<int64_t>(0, window.size[axis] - window.pad_before[axis] - input[1 + axis]);
    if (before + after == 0 || before + after >= window.size[axis]) continue;
    window.size[axis] -= before + after;
    window.pad_before[axis] -= before;
    window.pad_after[axis] -= after;
    if (gives_weight) {
      shape.dims[2 + axis] = window.size[axis];
    } else {
      in[1] = slice(in[1], 2 + axis, before, before + window.size[axis]);
    }
    const Tensor smaller = graph::emit({node.kind()}, in, shape, window);
    std::optional<graph::Values> results = lower_without_idle_taps(graph::Node::of(smaller), in);
    if (results && gives_weight) results->front() = pad(results->front(), 2 + axis, before, after);
    return results;
  }
  return lower_convolution(node, in);
}

}  // namespace

DType product_type(DType dtype) { return dtype == DType::bf16 && has_bfloat16() ? DType::bf16 : DType::f32; }

bool suits_matrix_units(DType dtype) {
  return dtype == DType::bf16 && has_instructions(dnnl::cpu_isa::avx512_core_amx);
}

bool has_bfloat16() { return has_instructions(dnnl::cpu_isa::avx512_core_bf16); }

Family convolution_family() {
  Family family;
  family.kernels = {
      {"convolution", [](const Call& c) { convolve(Result::output, {c.in[0], c.in[1], c.out[0]}, c); }},
      {"convolution_input_grad",
       [](const Call& c) { convolve(Result::input_grad, {c.out[0], c.in[1], c.in[0]}, c); }},
      {"convolution_weight_grad",
       [](const Call& c) { convolve(Result::weight_grad, {c.in[0], c.out[0], c.in[1]}, c); }},
  };
  for (const Kind kind : {Kind::convolution, Kind::convolution_input_grad, Kind::convolution_weight_grad})
    family.overrides[kind] = lower_without_idle_taps;
  family.kernels.merge(depthwise_kernels());
  family.kernels.merge(patch_kernels());
  family.kernels.merge(winograd_kernels());
  return family;
}

}  // namespace sculler::cpu
