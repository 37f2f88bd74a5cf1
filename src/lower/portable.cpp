#include "lower/portable.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "graph/primitives.h"
#include "sculler/graph/ops.h"

namespace sculler::lower {
namespace {

using graph::AxisRange;
using graph::Kind;
using graph::Node;
using graph::Values;

// Common scalars in decimal, for whoever reads the text, and all else as bytes.
std::string literal(const Array& array) {
  if (array.size() == 0) return "";
  if (array.size() == 1 && array.dtype() == DType::i32) return fmt::to_string(array.values<int32_t>()[0]);
  if (array.size() == 1 && array.dtype() == DType::f32 && std::isfinite(array.values<float>()[0])) {
    return fmt::format("{:.8e}", array.values<float>()[0]);
  }
  const std::span bytes(reinterpret_cast<const uint8_t*>(array.bytes().data()), array.bytes().size());
  return fmt::format("\"0x{:02X}\"", fmt::join(bytes, ""));
}

Dims replacing(Dims values, int axis, int64_t value) {
  values[axis] = value;
  return values;
}

Instruction as_constant(const Node& node) {
  return {"constant",
          fmt::format("value = dense<{}> : {}", literal(node.get<Array>()), tensor_type(node.shapes[0]))};
}

// Without the type, the CPU plugin folds constant integers as unsigned.
Instruction comparison(const Node& node, Name direction) {
  const DType dtype = node.inputs[0].dtype();
  const bool is_signed = dtype == DType::i32 || dtype == DType::i64;
  return {"compare", comparison_attribute(direction) +
                         (is_signed ? ", compare_type = #stablehlo<comparison_type SIGNED>" : "")};
}

Instruction with_axes(const Node& node, const std::string& name, const std::string& attribute) {
  return {name, attribute + " = " + integer_array(node.get<Dims>())};
}

Instruction as_concatenate(const Node& node) {
  return {"concatenate", fmt::format("dimension = {} : i64", node.get<int>())};
}

Instruction as_slice(const Node& node) {
  const auto& range = node.get<AxisRange>();
  const Dims& dims = node.inputs[0].dims();
  return {"slice", fmt::format("start_indices = {}, limit_indices = {}, strides = {}",
                               integer_array(replacing(Dims(dims.size()), range.axis, range.first)),
                               integer_array(replacing(dims, range.axis, range.second)),
                               integer_array(replacing(Dims(dims.size(), 1), range.axis, range.step)))};
}

Instruction as_pad(const Node& node) {
  const auto& range = node.get<AxisRange>();
  const Dims zeros(node.inputs[0].rank());
  return {"pad",
          fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                      integer_array(replacing(zeros, range.axis, range.first)),
                      integer_array(replacing(zeros, range.axis, range.second)), integer_array(zeros))};
}

Instruction as_dynamic_slice(const Node& node) {
  return {"dynamic_slice", "slice_sizes = " + integer_array(node.shapes[0].dims)};
}

Instruction as_dot(const Node& node) {
  const int leading = node.inputs[0].rank() - 2;
  const std::string batching = fmt::format("lhs_batching_dimensions = {0}, rhs_batching_dimensions = {0}, ",
                                           graph::axes_except(leading));
  return {"dot_general",
          fmt::format("dot_dimension_numbers = #stablehlo.dot<{}lhs_contracting_dimensions = [{}], "
                      "rhs_contracting_dimensions = [{}]>",
                      leading > 0 ? batching : "", leading + 1, leading)};
}

Instruction reduction(const Node& node, Name combine) {
  return {"reduce",
          "dimensions = " + integer_array(node.get<Dims>()),
          {scalar_region(combine, node.shapes[0].dtype)}};
}

// Handlers read and write row-major memory, which XLA does not otherwise promise.
Instruction as_custom_call(const Node& node) {
  const auto& call = node.get<CustomCall>();
  std::string own =
      call.attributes
          ? call.attributes()
          : fmt::format(R"(call_target_name = "{0}", backend_config = {{target = "{0}", settings = {1}}})",
                        call.target, integer_array(call.settings));
  if (call.overwrites) {
    own += fmt::format(
        ", output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [{}], "
        "operand_index = {}, operand_tuple_indices = []>]",
        node.shapes.size() > 1 ? "0" : "", *call.overwrites);
  }
  return {"custom_call",
          fmt::format("{}, api_version = 4 : i32, {}", own,
                      layout_attributes(row_major(graph::shapes_of(node.inputs)), row_major(node.shapes)))};
}

struct Row {
  Kind kind;
  Portable how;
};

constexpr auto kPortable = std::to_array<Row>({
    {Kind::parameters, ByBlock::declared},
    {Kind::constant, as_constant},
    {Kind::iota, [](const Node& /*node*/) { return Instruction{"iota", "iota_dimension = 0 : i64"}; }},
    {Kind::add, "add"},
    {Kind::subtract, "subtract"},
    {Kind::multiply, "multiply"},
    {Kind::divide, "divide"},
    {Kind::negate, "negate"},
    {Kind::power, "power"},
    {Kind::maximum, "maximum"},
    {Kind::minimum, "minimum"},
    {Kind::abs, "abs"},
    {Kind::sign, "sign"},
    {Kind::floor, "floor"},
    {Kind::round, "round_nearest_even"},
    {Kind::exp, "exponential"},
    {Kind::expm1, "exponential_minus_one"},
    {Kind::log, "log"},
    {Kind::log1p, "log_plus_one"},
    {Kind::sqrt, "sqrt"},
    {Kind::rsqrt, "rsqrt"},
    {Kind::sin, "sine"},
    {Kind::cos, "cosine"},
    {Kind::tanh, "tanh"},
    {Kind::sigmoid, "logistic"},
    {Kind::erf, [](const Node& /*node*/) { return Instruction{.name = "erf", .dialect = "chlo"}; }},
    {Kind::relu, [](const Node& /*node*/, const Values& in) { return Values{maximum(in[0], 0)}; }},
    {Kind::relu_grad,
     [](const Node& /*node*/, const Values& in) { return Values{where(in[1] > 0, in[0], 0)}; }},
    {Kind::less, [](const Node& node) { return comparison(node, "LT"); }},
    {Kind::less_equal, [](const Node& node) { return comparison(node, "LE"); }},
    {Kind::greater, [](const Node& node) { return comparison(node, "GT"); }},
    {Kind::greater_equal, [](const Node& node) { return comparison(node, "GE"); }},
    {Kind::equal, [](const Node& node) { return comparison(node, "EQ"); }},
    {Kind::not_equal, [](const Node& node) { return comparison(node, "NE"); }},
    {Kind::is_finite, "is_finite"},
    {Kind::bitwise_and, "and"},
    {Kind::bitwise_or, "or"},
    {Kind::bitwise_xor, "xor"},
    {Kind::bitwise_not, "not"},
    {Kind::shift_left, "shift_left"},
    {Kind::shift_right, "shift_right_logical"},
    {Kind::where, "select"},
    {Kind::cast, "convert"},
    {Kind::identity, [](const Node& /*node*/, const Values& in) { return in; }},
    {Kind::broadcast,
     [](const Node& node) { return with_axes(node, "broadcast_in_dim", "broadcast_dimensions"); }},
    {Kind::reshape, "reshape"},
    {Kind::transpose, [](const Node& node) { return with_axes(node, "transpose", "permutation"); }},
    {Kind::flip, [](const Node& node) { return with_axes(node, "reverse", "dimensions"); }},
    {Kind::concatenate, as_concatenate},
    {Kind::slice, as_slice},
    {Kind::pad, as_pad},
    {Kind::dynamic_slice, as_dynamic_slice},
    {Kind::dynamic_update, "dynamic_update_slice"},
    {Kind::gather, lower_gather},
    {Kind::scatter_add, lower_scatter},
    {Kind::scatter_max, lower_scatter},
    {Kind::sum, [](const Node& node) { return reduction(node, "add"); }},
    {Kind::amax, [](const Node& node) { return reduction(node, "maximum"); }},
    {Kind::squared_norm, lower_squared_norm},
    {Kind::matmul, as_dot},
    {Kind::convolution, lower_convolution},
    {Kind::convolution_input_grad, lower_input_grad},
    {Kind::convolution_weight_grad, lower_weight_grad},
    {Kind::max_pool, lower_max_pool},
    {Kind::max_pool_grad, lower_max_pool_grad},
    {Kind::channel_moments, lower_moments},
    {Kind::channel_affine, lower_affine},
    {Kind::channel_sums, lower_sums},
    {Kind::channel_grad, lower_channel_grad},
    {Kind::composite, ByBlock::traced},
    {Kind::gelu, ByBlock::traced},
    {Kind::gelu_grad, ByBlock::traced},
    {Kind::silu, ByBlock::traced},
    {Kind::silu_grad, ByBlock::traced},
    {Kind::relu6, ByBlock::traced},
    {Kind::relu6_grad, ByBlock::traced},
    {Kind::hard_swish, ByBlock::traced},
    {Kind::hard_swish_grad, ByBlock::traced},
    {Kind::softmax, ByBlock::traced},
    {Kind::softmax_grad, ByBlock::traced},
    {Kind::layer_norm, ByBlock::traced},
    {Kind::layer_norm_grad, ByBlock::traced},
    {Kind::attention, ByBlock::traced},
    {Kind::attention_grad, ByBlock::traced},
    {Kind::self_attention, ByBlock::traced},
    {Kind::self_attention_grad, ByBlock::traced},
    {Kind::loop, "while"},
    {Kind::cond, "if"},
    {Kind::scan, ByBlock::printed},
    {Kind::recompute, ByBlock::printed},
    {Kind::optimization_barrier, "optimization_barrier"},
    {Kind::per_device, ByBlock::printed},
    {Kind::all_reduce, lower_all_reduce},
    {Kind::all_gather, lower_all_gather},
    {Kind::reduce_scatter, lower_reduce_scatter},
    {Kind::partition_id, "partition_id"},
    {Kind::instruction, [](const Node& node) { return node.get<Instruction>(); }},
    {Kind::custom_call, as_custom_call},
});

static_assert(kPortable.size() == graph::kKindNames.size() &&
                  std::ranges::adjacent_find(kPortable, std::greater_equal(), &Row::kind) == kPortable.end(),
              "each kind needs a row, in the order of graph/kind.h");

}  // namespace

const Portable& portable(Kind kind) { return kPortable[static_cast<size_t>(kind)].how; }

}  // namespace sculler::lower
