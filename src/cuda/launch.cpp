#include "cuda/launch.h"

#include <fmt/format.h>

#include "lower/instruction.h"
#include "sculler/graph/ops.h"

namespace sculler::cuda {
namespace {

std::string pascal_case(Name name) {
  std::string changed;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] != '_')
      changed += i == 0 || name[i - 1] == '_' ? static_cast<char>(std::toupper(name[i])) : name[i];
  }
  return changed;
}

// `types` are those of the pointers, and "" for each that is left out.
std::string source_of(const Launch& how, const std::vector<std::string>& types) {
  static const Dict<std::string> files{
#include <kernels.inc>
  };
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  for (const std::string& type : types) {
    arguments.push_back(type.empty() ? "nullptr" : fmt::format("p{}", arguments.size()));
    if (!type.empty()) parameters.push_back(fmt::format("{}* __restrict__ {}", type, arguments.back()));
  }
  return fmt::format(
      "{}{}extern \"C\" __global__ void __launch_bounds__({}, {}) {}({}) {{ {}<{}>::{}({}); }}\n",
      files["common"], files[how.file], how.threads, how.resident_blocks, how.kernel,
      fmt::join(parameters, ", "), pascal_case(how.file), fmt::join(how.settings, ", "), how.kernel,
      fmt::join(arguments, ", "));
}

}  // namespace

Values launch(const Card& card, const Launch& how, const Values& operands,
              const std::vector<std::optional<Shape>>& results) {
  std::vector<std::string> types;
  Values given;
  for (const Tensor& operand : operands) {
    types.push_back(operand.empty() ? "" : "const " + to_string(operand.dtype()));
    if (!operand.empty()) given.push_back(operand);
  }
  std::vector<Shape> wanted;
  for (const auto& shape : results) {
    types.push_back(shape ? to_string(shape->dtype) : "");
    if (shape) wanted.push_back(*shape);
  }
  // Most calls give way to ones that do more, so only those that are printed are compiled.
  const auto attributes = [how, types, compile = card.compile] {
    return fmt::format(
        "call_target_name = \"__gpu$xla.gpu.ptx\", backend_config = {{name = \"{}\", kernel_type = \"ptx\", "
        "grid_x = {}, grid_y = {}, grid_z = 1, block_x = {}, block_y = 1, block_z = 1, "
        "shared_mem_bytes = {}, kernel_data = {}}}",
        how.kernel, how.blocks[0], how.blocks[1], how.threads, how.shared_bytes,
        lower::quoted(compile(source_of(how, types))));
  };
  const Values made = lower::custom_call({std::string(how.kernel), how.settings, attributes}, given, wanted);
  Values outputs;
  auto next = made.begin();
  for (const auto& shape : results) outputs.push_back(shape ? *next++ : Tensor());
  return outputs;
}

Values totals_of(const Tensor& by_block) {
  const Tensor all = sum(by_block, {0});
  Values each;
  for (int64_t i = 0; i < all.dim(0); ++i) each.push_back(reshape(slice(all, 0, i, i + 1), {-1}));
  return each;
}

Tensor origin_of(const Tensor& x) {
  const Node& node = Node::of(x);
  const bool widens =
      node.kind() == Kind::cast && size_of(node.inputs[0].dtype()) == 2 && x.dtype() == DType::f32;
  return widens || node.kind() == Kind::reshape ? origin_of(node.inputs[0]) : x;
}

bool has_runs(const Tensor& x) {
  return x.rank() > 1 && is_float(x.dtype()) && x.dtype() != DType::f64 && x.dim(-1) % kRun == 0 &&
         element_count(x.dims()) > 0;
}

bool sums_rows_of(const Node& node, const Tensor& x) {
  return node.shapes[0] == Shape{DType::f32, {x.dim(-1)}} &&
         node.get<Dims>().back() == node.inputs[0].rank() - 2;
}

}  // namespace sculler::cuda
