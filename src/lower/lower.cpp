#include "lower/lower.h"

#include "base/errors.h"
#include "graph/region.h"
#include "graph/replay.h"
#include "lower/portable.h"
#include "lower/printer.h"

namespace sculler::lower {
namespace {

using graph::Block;
using graph::Kind;
using graph::Node;
using graph::Values;

// What per_device returned in parts stays in parts, and so does an input that is passed through.
Placement placement_of(const Tensor& result, const Block& function, const std::vector<Port>& inputs) {
  const Node& node = Node::of(result);
  if (node.kind() == Kind::per_device)
    return node.get<graph::Region>().results[Node::index_of(result)].placement;
  const bool is_input = !inputs.empty() && &node == &Node::of(function.parameters[0]);
  return is_input ? inputs[Node::index_of(result)].placement : Placement::replicated;
}

// Where a process sees only its own rows, anything but per_device would take them for the whole.
void expect_rows_stay_on_devices(const Block& function, const std::vector<Port>& inputs) {
  for (const auto& node : function.nodes) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const bool is_cut = node->kind() == Kind::per_device && i < node->operand_count &&
                          node->get<graph::Region>().operands[i].placement == Placement::split;
      if (is_cut != (placement_of(node->inputs[i], function, inputs) == Placement::split)) {
        refuse(
            "{}: on the CPUs of several hosts, per_device splits just the values that are split, and nothing "
            "else takes them",
            node->name());
      }
    }
  }
}

bool is_donated(Name input, const Options& options) {
  return std::ranges::any_of(options.donate,
                             [&](const std::string& prefix) { return input.starts_with(prefix); });
}

int aliased_output(Name input, const Port& port, const Signature& outputs) {
  const auto output = std::ranges::find(outputs, input, &Signature::Entry::first);
  if (output == outputs.end() || output->second != port) {
    refuse("jit: {} is donated, so the function must return a {} of that name, placed alike", input,
           to_string(port.shape));
  }
  return output - outputs.begin();
}

// A split value with `times` as many rows, over `parts`.
Port with_rows_scaled(Port port, int times, int parts) {
  if (port.placement == Placement::split) port.shape.dims[0] = port.shape.dims[0] * times / parts;
  return port;
}

void count_uses(const Block& block, Uses& uses) {
  for (const Tensor& result : block.results) ++uses[result];
  for (const auto& node : block.nodes) {
    for (const Tensor& input : node->inputs) ++uses[input];
    for (const auto& inner : node->blocks) count_uses(*inner, uses);
  }
}

std::shared_ptr<const Block> simplify(const Block& function, int devices, const Lowerings& overrides) {
  const graph::Rewrite rewrite = [&](const Node& node, const Values& operands) -> std::optional<Values> {
    if (const auto own = overrides.find(node.kind()); own != overrides.end()) {
      if (auto lowered = own->second(node, operands)) return lowered;
    }
    const Portable& how = portable(node.kind());
    if (const auto* rewriting = std::get_if<Rewriting*>(&how)) return (*rewriting)(node, operands);
    if (how != Portable(ByBlock::traced)) return std::nullopt;
    return graph::replay(*node.blocks[0], graph::substituting(node.blocks[0]->parameters, operands), rewrite);
  };
  return graph::trace_function(graph::shapes_of(function.parameters), devices, [&](const Values& inputs) {
    return graph::replay(function, graph::substituting(function.parameters, inputs), rewrite);
  });
}

}  // namespace

Module lower(const TensorFn& function, const Signature& inputs, const Options& options) {
  Interface interface{.devices = options.devices};
  std::vector<Shape> shapes;
  for (const auto& [name, port] : inputs) {
    shapes.push_back(interface.inputs.emplace_back(with_rows_scaled(port, 1, options.processes)).shape);
  }

  std::vector<std::string> output_names;
  const graph::Body body = [&](const Values& parameters) {
    const Tensors outputs = function(graph::with_names(inputs.names(), parameters));
    output_names = outputs.names();
    return graph::values_of(outputs);
  };
  const auto traced = graph::trace_function(shapes, options.devices, body, options.processes);
  if (output_names.empty()) refuse("jit: the function returns nothing");
  if (options.processes > 1) expect_rows_stay_on_devices(*traced, interface.inputs);

  Module module;
  for (size_t i = 0; i < output_names.size(); ++i) {
    const std::string& name = output_names[i];
    Port port{traced->results[i].shape(), placement_of(traced->results[i], *traced, interface.inputs)};
    if (inputs.contains(name) && is_donated(name, options)) port.shard_axis = inputs[name].shard_axis;
    interface.outputs.push_back(port);
    module.outputs.set(name, with_rows_scaled(port, options.processes, 1));
  }
  for (const auto& [name, port] : inputs) {
    module.donated.push_back(
        is_donated(name, options) ? std::optional(aliased_output(name, port, module.outputs)) : std::nullopt);
  }
  interface.aliases = module.donated;
  auto simple = simplify(*traced, options.devices, options.overrides);
  // What the overrides have traced may need lowering in its turn.
  if (!options.overrides.empty()) {
    Uses uses;
    count_uses(*simple, uses);
    simple = simplify(*simple, options.devices, options.fusions ? options.fusions(uses) : Lowerings());
  }
  module.text = print_module(*simple, interface);
  return module;
}

std::optional<int> shard_axis_for(const Dims& dims, int devices) {
  constexpr int64_t kFewestElements = 4096;
  std::optional<int> longest;
  if (devices == 1 || element_count(dims) < kFewestElements) return longest;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] % devices == 0 && (!longest || dims[axis] > dims[*longest])) longest = axis;
  }
  return longest;
}

}  // namespace sculler::lower
