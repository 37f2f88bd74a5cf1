#include "lower/instruction.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

namespace sculler::lower {

graph::Values emit_instruction(Instruction instruction, graph::Values operands, std::vector<Shape> results) {
  return graph::emit_node({graph::Kind::instruction}, std::move(operands), std::move(results),
                          std::move(instruction));
}

graph::Values custom_call(CustomCall call, graph::Values operands, std::vector<Shape> results) {
  return graph::emit_node({graph::Kind::custom_call}, std::move(operands), std::move(results),
                          std::move(call));
}

const graph::Node* call_behind(const Tensor& x, Name target) {
  const graph::Node& node = graph::Node::of(x);
  return node.kind() == graph::Kind::custom_call && node.get<CustomCall>().target == target ? &node : nullptr;
}

std::string quoted(Name text) {
  std::string escaped = "\"";
  for (const unsigned char letter : text) {
    if (letter < ' ' || letter > '~' || letter == '"' || letter == '\\') {
      escaped += fmt::format("\\{:02X}", letter);
    } else {
      escaped += static_cast<char>(letter);
    }
  }
  return escaped + '"';
}

std::string tensor_type(const Shape& shape) {
  std::string text = "tensor<";
  for (const int64_t length : shape.dims) text += fmt::format("{}x", length);
  if (shape.dtype == DType::pred) return text + "i1>";
  if (shape.dtype == DType::u8) return text + "ui8>";
  if (shape.dtype == DType::u32) return text + "ui32>";
  return text + to_string(shape.dtype) + ">";
}

std::string integer_array(const Dims& values) {
  return values.empty() ? "array<i64>" : fmt::format("array<i64: {}>", fmt::join(values, ", "));
}

std::vector<Dims> row_major(const std::vector<Shape>& shapes) {
  std::vector<Dims> layouts;
  for (const Shape& shape : shapes) {
    Dims& axes = layouts.emplace_back(shape.dims.size());
    std::iota(axes.rbegin(), axes.rend(), 0);
  }
  return layouts;
}

std::string layout_attributes(const std::vector<Dims>& operands, const std::vector<Dims>& results) {
  const auto listed = [](const std::vector<Dims>& layouts) {
    std::vector<std::string> each;
    each.reserve(layouts.size());
    for (const Dims& axes : layouts) {
      each.push_back(fmt::format("dense<{}> : tensor<{}xindex>", axes.empty() ? "" : fmt::format("{}", axes),
                                 axes.size()));
    }
    return fmt::format("[{}]", fmt::join(each, ", "));
  };
  return fmt::format("operand_layouts = {}, result_layouts = {}", listed(operands), listed(results));
}

std::string comparison_attribute(Name direction) {
  return fmt::format("comparison_direction = #stablehlo<comparison_direction {}>", direction);
}

std::string scalar_region(Name name, DType dtype, Name comparison) {
  return fmt::format(
      "{{ ^bb0(%a: {1}, %b: {1}): %c = \"stablehlo.{0}\"(%a, %b) {{{3}}} : ({1}, {1}) -> {2} "
      "\"stablehlo.return\"(%c) : ({2}) -> () }}",
      name, tensor_type({dtype, {}}), tensor_type({comparison.empty() ? dtype : DType::pred, {}}),
      comparison.empty() ? "" : comparison_attribute(comparison));
}

}  // namespace sculler::lower
