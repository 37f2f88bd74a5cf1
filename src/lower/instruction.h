#pragma once

#include "graph/graph.h"

namespace sculler::lower {

/// A StableHLO operation, but for its operands and types.
struct Instruction {
  std::string name{};  ///< Without the dialect.
  std::string attributes{};
  std::vector<std::string> regions{};
  std::string dialect = "stablehlo";  ///< Or its companion "chlo", which has the special functions.
};

/// Traces an instruction as it is. It has no gradient.
graph::Values emit_instruction(Instruction instruction, graph::Values operands, std::vector<Shape> results);

/// The attribute of Kind::custom_call: a handler of XLA's foreign function interface, and its settings.
struct CustomCall {
  std::string target{};
  Dims settings{};

  /// For a call that goes by another handler, the "call_target_name" and "backend_config".
  std::function<std::string()> attributes{};

  /// The operand whose memory the first result takes. XLA copies it if anything else needs it later.
  std::optional<size_t> overwrites{};
};

graph::Values custom_call(CustomCall call, graph::Values operands, std::vector<Shape> results);

/// The call of `target` that gives `x`, or null.
const graph::Node* call_behind(const Tensor& x, Name target);

/// As a string of MLIR.
std::string quoted(Name text);

/// "tensor<2x3xf32>".
std::string tensor_type(const Shape& shape);

/// "array<i64: 1, 2>".
std::string integer_array(const Dims& values);

/// For each shape, its axes from the last to the first.
std::vector<Dims> row_major(const std::vector<Shape>& shapes);

/// How a custom call's operands and results lie in memory. Each has its axes, the most closely packed first.
std::string layout_attributes(const std::vector<Dims>& operands, const std::vector<Dims>& results);

/// The attribute of "compare", for a direction such as "GE".
std::string comparison_attribute(Name direction);

/// A region that applies the operation `name` to two scalars. "compare" takes a direction.
std::string scalar_region(Name name, DType dtype, Name comparison = "");

}  // namespace sculler::lower
