#include "lower/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/region.h"
#include "lower/portable.h"

namespace sculler::lower {
namespace {

using graph::Block;
using graph::Kind;
using graph::Node;
using graph::Values;
using Words = std::vector<std::string>;

std::string comma_separated(const Words& words) { return fmt::format("{}", fmt::join(words, ", ")); }

std::string types_of(const Values& values) {
  Words types;
  for (const Tensor& value : values) types.push_back(tensor_type(value.shape()));
  return comma_separated(types);
}

std::string sharding(const Port& port) {
  Words axes(port.shape.dims.size(), "{}");
  if (port.placement == Placement::split || port.shard_axis) axes[port.shard_axis.value_or(0)] = "{\"data\"}";
  return fmt::format("<@mesh, [{}]>", comma_separated(axes));
}

std::string shardings(const Values& values, std::vector<graph::Cut> cuts) {
  cuts.resize(values.size());
  Words each;
  for (size_t i = 0; i < values.size(); ++i)
    each.push_back(sharding({values[i].shape(), cuts[i].placement, cuts[i].axis}));
  return comma_separated(each);
}

Instruction instruction_for(const Node& node) {
  const Portable& how = portable(node.kind());
  if (const auto* name = std::get_if<Name>(&how)) return {std::string(*name)};
  return std::get<Printing*>(how)(node);
}

class Printer {
 public:
  explicit Printer(const Interface& interface) : interface_(interface) {}

  std::string module(const Block& function) {
    Words inputs;
    for (size_t i = 0; i < function.parameters.size(); ++i) {
      const Tensor& input = function.parameters[i];
      inputs.push_back(declare({input}) + port_attributes(interface_.inputs[i], interface_.aliases[i]));
    }
    Words outputs;
    for (size_t i = 0; i < function.results.size(); ++i) {
      const Tensor& output = function.results[i];
      outputs.push_back(types_of({output}) + port_attributes(interface_.outputs[i], std::nullopt));
    }
    return fmt::format(
        "module @sculler attributes {{mhlo.num_partitions = {} : i32, mhlo.num_replicas = 1 : i32}} {{\n{}"
        "func.func public @main({}) -> ({}) {{\n{}}}\n}}\n",
        interface_.devices,
        has_mesh() ? fmt::format("sdy.mesh @mesh = <[\"data\"={}]>\n", interface_.devices) : "",
        comma_separated(inputs), comma_separated(outputs), body(function, "func.return"));
  }

 private:
  // XLA's CPU compiler rejects a mesh of one device.
  bool has_mesh() const { return interface_.devices > 1; }

  std::string port_attributes(const Port& port, std::optional<int> alias) const {
    Words attributes;
    if (has_mesh()) attributes.push_back("sdy.sharding = #sdy.sharding" + sharding(port));
    if (alias) attributes.push_back(fmt::format("tf.aliasing_output = {} : i32", *alias));
    return attributes.empty() ? "" : fmt::format(" {{{}}}", comma_separated(attributes));
  }

  // Gives each value a new name. Returns "%1, %2".
  std::string define(const Values& values) {
    for (const Tensor& value : values) names_[value] = fmt::format("%{}", count_++);
    return names_of(values);
  }

  // Returns "%1: type, %2: type".
  std::string declare(const Values& values) {
    Words each;
    for (const Tensor& value : values)
      each.push_back(fmt::format("{}: {}", define({value}), types_of({value})));
    return comma_separated(each);
  }

  std::string names_of(const Values& values) const {
    Words names;
    for (const Tensor& value : values) names.push_back(names_.at(value));
    return comma_separated(names);
  }

  void alias(const Values& values, const Values& originals) {
    for (size_t i = 0; i < values.size(); ++i) names_[values[i]] = names_.at(originals[i]);
  }

  std::string statements(const Block& block) {
    std::string text;
    for (const auto& node : block.nodes) {
      if (node->kind() == Kind::per_device && has_mesh()) {
        text += manual(*node);
      } else {
        text += portable(node->kind()) == Portable(ByBlock::printed) ? inlined(*node) : operation(*node);
      }
    }
    return text;
  }

  std::string body(const Block& block, Name terminator) {
    const std::string text = statements(block);
    return fmt::format("{}  \"{}\"({}) : ({}) -> ()\n", text, terminator, names_of(block.results),
                       types_of(block.results));
  }

  std::string operation(const Node& node) {
    Instruction instruction = instruction_for(node);
    for (const auto& block : node.blocks) {
      const std::string parameters = declare(block->parameters);
      instruction.regions.push_back(
          fmt::format("{{\n^bb0({}):\n{}}}", parameters, body(*block, "stablehlo.return")));
    }
    const Values operands = node.operands();
    const Values outputs = node.outputs();
    return fmt::format(
        "  {} = \"{}.{}\"({}){}{} : ({}) -> ({})\n", define(outputs), instruction.dialect, instruction.name,
        names_of(operands),
        instruction.regions.empty() ? "" : fmt::format(" ({})", comma_separated(instruction.regions)),
        instruction.attributes.empty() ? "" : fmt::format(" {{{}}}", instruction.attributes),
        types_of(operands), types_of(outputs));
  }

  // A manual region sees nothing around it, so its captures become parameters.
  std::string manual(const Node& node) {
    const Block& block = *node.blocks[0];
    const auto& region = node.get<graph::Region>();
    Values parameters = block.parameters;
    parameters.insert(parameters.end(), block.captures.begin(), block.captures.end());

    const graph::TensorMap<std::string> outer_names = names_;
    const std::string declared = declare(parameters);
    const std::string text = body(block, "sdy.return");
    names_ = outer_names;

    const Values outputs = node.outputs();
    return fmt::format(
        "  {} = sdy.manual_computation({}) in_shardings=[{}] out_shardings=[{}] manual_axes={{\"data\"}} "
        "({}) "
        "{{\n{}}} : ({}) -> ({})\n",
        define(outputs), names_of(node.inputs), shardings(node.inputs, region.operands),
        shardings(outputs, region.results), declared, text, types_of(node.inputs), types_of(outputs));
  }

  std::string inlined(const Node& node) {
    const Block& block = *node.blocks[0];
    alias(block.parameters, node.inputs);
    std::string text = statements(block);
    alias(node.outputs(), block.results);
    return text;
  }

  const Interface& interface_;
  graph::TensorMap<std::string> names_;
  int64_t count_ = 0;
};

}  // namespace

std::string print_module(const Block& function, const Interface& interface) {
  return Printer(interface).module(function);
}

}  // namespace sculler::lower
