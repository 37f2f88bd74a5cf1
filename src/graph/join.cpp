#include "graph/join.h"

#include "graph/primitives.h"
#include "sculler/graph/ops.h"

namespace sculler::graph {
namespace {

bool is_same_elementwise(const Node& a, const Node& b) {
  return is_elementwise(a.kind()) && a.kind() == b.kind() &&
         std::ranges::equal(a.inputs, b.inputs, {}, &Tensor::dtype, &Tensor::dtype);
}

// What has the same elements in the same order.
Tensor source_of(Tensor x) {
  while (Node::of(x).kind() == Kind::reshape || Node::of(x).kind() == Kind::identity)
    x = Node::of(x).inputs[0];
  return x;
}

// Each use of a number makes a constant of its own, so scalars are compared by how they were computed.
bool is_same_scalar(const Tensor& a, const Tensor& b) {
  if (a.rank() > 0 || a.shape() != b.shape()) return false;
  if (is_same(a, b)) return true;
  const Node& first = Node::of(a);
  const Node& second = Node::of(b);
  if (first.kind() == Kind::constant && second.kind() == Kind::constant)
    return std::ranges::equal(first.get<Array>().bytes(), second.get<Array>().bytes());
  return is_same_elementwise(first, second) &&
         std::ranges::equal(first.inputs, second.inputs, is_same_scalar);
}

Tensor before_broadcast(const Tensor& x) {
  return Node::of(x).kind() == Kind::broadcast ? Node::of(x).inputs[0] : x;
}

bool are_adjacent_slices(const Values& parts) {
  const Node* last = nullptr;
  for (const Tensor& part : parts) {
    const Node& node = Node::of(part);
    if (node.kind() != Kind::slice || part.rank() != 1 || node.get<AxisRange>().step != 1) return false;
    if (last != nullptr && (!is_same(last->inputs[0], node.inputs[0]) ||
                            last->get<AxisRange>().second != node.get<AxisRange>().first))
      return false;
    last = &node;
  }
  return true;
}

class Joiner {
 public:
  Tensor joined(Values parts) {
    std::ranges::transform(parts, parts.begin(), source_of);
    if (const auto found = known_.find(parts); found != known_.end()) return found->second;
    return known_.emplace(parts, traced(parts)).first->second;
  }

 private:
  Tensor traced(const Values& parts) {
    if (parts.size() == 1) return reshape(parts[0], {-1});
    int64_t length = 0;
    for (const Tensor& part : parts) length += element_count(part.dims());
    const Node& first = Node::of(parts[0]);

    const Tensor scalar = before_broadcast(parts[0]);
    if (std::ranges::all_of(parts,
                            [&](const Tensor& x) { return is_same_scalar(scalar, before_broadcast(x)); }))
      return broadcast_to(scalar, {length});
    if (are_adjacent_slices(parts)) {
      const int64_t begin = first.get<AxisRange>().first;
      return slice(first.inputs[0], 0, begin, begin + length);
    }
    if (std::ranges::all_of(parts,
                            [&](const Tensor& x) { return is_same_elementwise(first, Node::of(x)); })) {
      Values operands;
      for (size_t i = 0; i < first.inputs.size(); ++i) {
        Values inputs;
        for (const Tensor& part : parts) inputs.push_back(Node::of(part).inputs[i]);
        operands.push_back(joined(inputs));
      }
      return emit(first.op, operands, {parts[0].dtype(), {length}});
    }
    Values vectors;
    for (const Tensor& part : parts) vectors.push_back(reshape(part, {-1}));
    return concatenate(vectors, 0);
  }

  struct InOrder {
    bool operator()(const Values& a, const Values& b) const {
      return std::ranges::lexicographical_compare(a, b, Earlier());
    }
  };

  std::map<Values, Tensor, InOrder> known_;
};

}  // namespace

Tensor join(const Values& parts) { return Joiner().joined(parts); }

Values cut_apart(const Tensor& joined, const std::vector<Shape>& shapes) {
  Values parts;
  int64_t end = 0;
  for (const Shape& shape : shapes) {
    const int64_t begin = std::exchange(end, end + element_count(shape.dims));
    parts.push_back(reshape(slice(joined, 0, begin, end), shape.dims));
  }
  return parts;
}

bool is_small(const Shape& shape) {
  constexpr int64_t kMostElements = 1 << 15;
  return shape.dims.size() <= 1 && element_count(shape.dims) <= kMostElements;
}

}  // namespace sculler::graph
