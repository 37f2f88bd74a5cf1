#include "graph/composite.h"

#include "graph/control.h"
#include "graph/replay.h"
#include "sculler/graph/gradient.h"

namespace sculler::graph {
namespace {

Values composite_rule(const Backward& d);

Values emit_composite(Kind kind, const Values& operands, const Body& body, const Composite& own) {
  const auto block = trace_block(shapes_of(operands), body);
  return emit_node({kind, composite_rule}, operands, shapes_of(block->results), own, {block});
}

// The body runs the forward pass again, which a compiler merges with the first.
Values composite_rule(const Backward& d) {
  Values operands = d.in;
  for (const Values* more : {&d.out, &d.cotangents})
    operands.insert(operands.end(), more->begin(), more->end());
  const auto backward = [&](const Values& all) {
    const Block& forward = *d.node.blocks[0];
    const Values inputs(all.begin(), all.begin() + d.in.size());
    const Values results = replay(forward, substituting(forward.parameters, inputs));
    return values_of(vjp(numbered_floats(results), numbered_floats({all.end() - d.out.size(), all.end()}),
                         numbered_floats(inputs)));
  };
  const auto& own = d.node.get<Composite>();
  return emit_composite(own.gradient, operands, own.backward ? own.backward : Body(backward),
                        {.settings = own.settings});
}

}  // namespace

Tensor composite(Kind kind, const Values& operands, const std::function<Tensor(const Values&)>& body,
                 const Composite& attribute) {
  for (const Tensor& operand : operands) {
    if (!is_float(operand.dtype())) reject(name_of(kind), operands, "it takes floats; cast first");
  }
  const Body as_block = [&](const Values& parameters) { return Values{body(parameters)}; };
  return emit_composite(kind, operands, as_block, attribute)[0];
}

}  // namespace sculler::graph
