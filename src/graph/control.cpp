#include "sculler/graph/control.h"

#include "base/errors.h"
#include "graph/control.h"
#include "graph/primitives.h"
#include "graph/replay.h"
#include "sculler/graph/gradient.h"
#include "sculler/graph/ops.h"

namespace sculler {

using graph::Backward;
using graph::Kind;
using graph::Values;

using graph::matching;
using graph::numbered_floats;

Values graph::matching(Name op, const Tensors& expected, const Tensors& actual, Name what) {
  for (const auto& [name, value] : actual) {
    if (!expected.contains(name)) graph::reject(op, {}, fmt::format("only one of {} has {}", what, name));
  }
  Values values;
  for (const auto& [name, value] : expected) {
    if (!actual.contains(name)) graph::reject(op, {}, fmt::format("only one of {} has {}", what, name));
    if (actual[name].shape() != value.shape()) {
      graph::reject(op, {value, actual[name]}, fmt::format("{} differs between {}", name, what));
    }
    values.push_back(actual[name]);
  }
  return values;
}

Values graph::together(const Values& values) {
  return emit_node({Kind::optimization_barrier}, values, shapes_of(values));
}

Tensors graph::numbered_floats(const Values& values) {
  Tensors floats;
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_float(values[i].dtype())) floats.set(std::to_string(i), values[i]);
  }
  return floats;
}

namespace {

Values by_number(const Tensors& numbered, size_t count) {
  Values values(count);
  for (const auto& [number, value] : numbered) values[std::stoi(number)] = value;
  return values;
}

// Runs a block again with `inputs` for the node's own, and then its backward pass.
Tensors through_block(const Backward& d, const graph::Block& block, Values inputs, const Values& cotangents) {
  // Copies, since one capture may have been computed from another.
  for (Tensor& input : inputs) input = graph::identity(input);
  const Values results = graph::replay(block, graph::substituting(d.in, inputs));
  return vjp(numbered_floats(results), numbered_floats(cotangents), numbered_floats(inputs));
}

Values cond_rule(const Backward& d) {
  const auto backward_of = [&](const graph::Block& branch) -> TensorFn {
    return [&](const Tensors& /*none*/) { return through_block(d, branch, d.in, d.cotangents); };
  };
  return by_number(cond(d.in[0], backward_of(*d.node.blocks[0]), backward_of(*d.node.blocks[1]), {}),
                   d.in.size());
}

// Without the barrier, a compiler would merge the second run with the first, or start it as early.
Values recompute_rule(const Backward& d) {
  Values tied = d.in;
  tied.push_back(d.cotangent());
  tied = graph::together(tied);
  Values cotangents = d.cotangents;
  cotangents[0] = tied.back();
  tied.pop_back();
  return by_number(through_block(d, *d.node.blocks[0], tied, cotangents), d.in.size());
}

}  // namespace

Tensors loop(Operand times, const Tensors& carry,
             const std::function<Tensors(const Tensors&, Tensor)>& body) {
  const Tensor count = graph::as_tensor(times, DType::i32);
  if (count.shape() != Shape{DType::i32, {}})
    graph::reject("loop", {count}, "the count must be an i32 scalar");

  // The counter is the last of the carried values.
  Values start = graph::values_of(carry);
  start.push_back(zeros_like(count));
  const std::vector<Shape> shapes = graph::shapes_of(start);
  const auto test =
      graph::trace_block(shapes, [&](const Values& state) { return Values{state.back() < count}; });
  const auto step = graph::trace_block(shapes, [&](const Values& state) {
    const Tensors returned = body(graph::with_names(carry.names(), state), state.back());
    Values next = matching("loop", carry, returned, "the carry and the body's result");
    next.push_back(state.back() + 1);
    return next;
  });
  return graph::with_names(carry.names(), graph::emit_node({Kind::loop}, start, shapes, {}, {test, step}));
}

Tensors cond(Tensor predicate, const TensorFn& then, const TensorFn& otherwise, const Tensors& inputs) {
  if (predicate.shape() != Shape{DType::pred, {}}) {
    graph::reject("cond", {predicate}, "the condition must be a pred scalar");
  }
  Tensors first;
  const auto then_block = graph::trace_block({}, [&](const Values& /*none*/) {
    first = then(inputs);
    return graph::values_of(first);
  });
  const auto otherwise_block = graph::trace_block(
      {}, [&](const Values& /*none*/) { return matching("cond", first, otherwise(inputs), "the branches"); });
  return graph::with_names(first.names(), graph::emit_node({Kind::cond, cond_rule}, {predicate},
                                                           graph::shapes_of(then_block->results), {},
                                                           {then_block, otherwise_block}));
}

Tensors graph::recompute(const std::function<Tensors()>& body) {
  Tensors results;
  const auto block = trace_block({}, [&](const Values& /*none*/) {
    results = body();
    return values_of(results);
  });
  return with_names(results.names(),
                    emit_node({Kind::recompute, recompute_rule}, {}, shapes_of(block->results), {}, {block}));
}

}  // namespace sculler
