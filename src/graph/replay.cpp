#include "graph/replay.h"

namespace sculler::graph {
namespace {

// From substitute_anew, until its Rewrite returns.
thread_local TensorMap<Tensor> renewed;

Values look_up(const TensorMap<Tensor>& substitutes, const Values& values) {
  Values found;
  for (const Tensor& value : values) found.push_back(substitutes.at(value));
  return found;
}

}  // namespace

Values copy_node(const Node& node, const TensorMap<Tensor>& substitutes, const Rewrite& rewrite) {
  Blocks blocks;
  for (const auto& block : node.blocks) {
    blocks.push_back(trace_block(shapes_of(block->parameters), [&](const Values& parameters) {
      TensorMap<Tensor> inner = substituting(block->captures, look_up(substitutes, block->captures));
      inner.merge(substituting(block->parameters, parameters));
      return replay(*block, std::move(inner), rewrite);
    }));
  }
  return emit_node(node.op, look_up(substitutes, node.operands()), node.shapes, node.attribute, blocks);
}

Values replay(const Block& block, TensorMap<Tensor> substitutes, const Rewrite& rewrite) {
  for (const auto& node : block.nodes) {
    const InLayer layer(node->layer);
    const auto rewritten = rewrite ? rewrite(*node, look_up(substitutes, node->operands())) : std::nullopt;
    for (const auto& [original, substitute] : std::exchange(renewed, {})) substitutes[original] = substitute;
    substitutes.merge(
        substituting(node->outputs(), rewritten ? *rewritten : copy_node(*node, substitutes, rewrite)));
  }
  return look_up(substitutes, block.results);
}

void substitute_anew(const Tensor& original, const Tensor& substitute) { renewed[original] = substitute; }

TensorMap<Tensor> substituting(const Values& old_values, const Values& new_values) {
  TensorMap<Tensor> substitutes;
  for (size_t i = 0; i < old_values.size(); ++i) substitutes.emplace(old_values[i], new_values.at(i));
  return substitutes;
}

}  // namespace sculler::graph
