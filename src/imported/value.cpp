#include "imported/value.h"

#include "base/errors.h"
#include "graph/primitives.h"
#include "sculler/graph/ops.h"

namespace sculler::imported {
namespace {

// Of the tensor before any other reshape, so that there and back leaves nothing between two layers.
Tensor reshape_at_once(const Tensor& x, const Dims& dims) {
  const graph::Node& source = graph::Node::of(x);
  return reshape(x.dims() != dims && source.kind() == graph::Kind::reshape ? source.inputs[0] : x, dims);
}

Dims chosen(const Dims& dims, const Dims& axes) {
  Dims lengths;
  for (const int64_t axis : axes) lengths.push_back(dims[axis]);
  return lengths;
}

// Those of `axes` that are longer than 1.
Dims long_axes(const Dims& dims, Dims axes) {
  std::erase_if(axes, [&](int64_t axis) { return dims[axis] == 1; });
  return axes;
}

// Axes of a reshape's input and of its result that hold the same elements.
struct Span {
  Dims from{};
  Dims to{};
};

std::vector<Span> spans_of(const Dims& before, const Dims& after) {
  const Dims from = long_axes(before, graph::axes_except(std::ssize(before)));
  const Dims to = long_axes(after, graph::axes_except(std::ssize(after)));
  std::vector<Span> spans;
  int64_t taken = 1;
  int64_t given = 1;
  for (auto in = from.begin(), out = to.begin(); out != to.end() || in != from.end();) {
    if (taken == given) spans.emplace_back();
    if (taken <= given) {
      taken *= before[spans.back().from.emplace_back(*in++)];
    } else {
      given *= after[spans.back().to.emplace_back(*out++)];
    }
  }
  return spans;
}

}  // namespace

Dims Value::dims() const {
  Dims lengths(order.size());
  for (int place = 0; place < rank(); ++place) lengths[order[place]] = stored.dim(place);
  return lengths;
}

int Value::place_of(int64_t axis) const {
  const auto found = std::ranges::find(order, axis);
  if (found == order.end()) refuse("{} has no axis {}", to_string(dims()), axis);
  return static_cast<int>(found - order.begin());
}

Tensor Value::in_order(const Dims& wanted) const {
  if (wanted.size() != order.size()) refuse("{} does not have {} axes", to_string(dims()), wanted.size());
  Dims places;
  for (const int64_t axis : wanted) places.push_back(place_of(axis));
  const bool moves_nothing = std::ranges::is_sorted(long_axes(stored.dims(), places));
  return moves_nothing ? reshape_at_once(stored, chosen(stored.dims(), places)) : transpose(stored, places);
}

Tensor Value::plain() const { return in_order(graph::axes_except(rank())); }

Value Value::with_last(int64_t axis) const {
  Dims wanted = order;
  const auto place = wanted.begin() + place_of(axis);
  std::rotate(place, place + 1, wanted.end());
  return {in_order(wanted), wanted, source};
}

Value plain_value(const Tensor& tensor) { return {tensor, graph::axes_except(tensor.rank())}; }

Value permuted(const Value& x, const Dims& axes) {
  if (!std::ranges::is_permutation(axes, x.order))
    refuse("{} does not name each axis of {}", to_string(axes), to_string(x.dims()));
  Value result = x.with(x.stored);
  for (int axis = 0; axis < x.rank(); ++axis) result.order[x.place_of(axes[axis])] = axis;
  return result;
}

Value reshaped(const Value& x, Dims dims) {
  const Dims before = x.dims();
  if (const auto free = std::ranges::find(dims, -1); free != dims.end() && element_count(dims) < 0)
    *free = element_count(before) / -element_count(dims);
  if (element_count(dims) != element_count(before) ||
      std::ranges::count_if(dims, [](int64_t n) { return n < 1; }))
    refuse("{} cannot become {}", to_string(before), to_string(dims));

  std::vector<Span> spans = spans_of(before, dims);
  std::ranges::sort(spans, {}, [&](const Span& span) { return x.place_of(span.from.front()); });
  Dims from;
  Dims to;
  for (const Span& span : spans) {
    from.insert(from.end(), span.from.begin(), span.from.end());
    to.insert(to.end(), span.to.begin(), span.to.end());
  }
  // An axis of one element may lie anywhere, and is put after the one that it follows.
  for (const auto& [axes, lengths] : {std::pair{&from, &before}, {&to, &dims}}) {
    for (int64_t axis = 0; axis < std::ssize(*lengths); ++axis) {
      if ((*lengths)[axis] == 1)
        axes->insert(axis == 0 ? axes->begin() : std::ranges::find(*axes, axis - 1) + 1, axis);
    }
  }
  return {reshape_at_once(x.in_order(from), chosen(dims, to)), to, x.source};
}

std::vector<Value> aligned(std::vector<Value> values) {
  const int rank = std::ranges::max(values, {}, &Value::rank).rank();
  for (Value& value : values) {
    Dims dims = value.dims();
    dims.insert(dims.begin(), rank - value.rank(), 1);
    if (value.rank() < rank) value = reshaped(value, dims);
  }
  const Dims order = std::ranges::max(values, {}, [](const Value& value) {
                       return std::pair(value.source, element_count(value.stored.dims()));
                     }).order;
  for (Value& value : values) value = {value.in_order(order), order, value.source};
  return values;
}

Dims order_without(const Dims& order, const Dims& dropped) {
  Dims rest;
  for (const int64_t axis : order) {
    if (std::ranges::count(dropped, axis) == 0)
      rest.push_back(axis - std::ranges::count_if(dropped, [&](int64_t other) { return other < axis; }));
  }
  return rest;
}

}  // namespace sculler::imported
