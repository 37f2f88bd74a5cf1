// Each recorded operator in the tracer's. Under mixed precision, types follow PyTorch's autocast: products
// are narrow, what is sensitive to rounding is f32, and so is what mixes types.

#include "imported/operators.h"

#include <cmath>

#include "base/errors.h"
#include "graph/primitives.h"
#include "graph/window.h"
#include "nn/functional.h"
#include "sculler/graph/ops.h"
#include "sculler/nn/activations.h"

namespace sculler::imported {
namespace {

using Source = Value::Source;

constexpr size_t kMostAxes = 12;
constexpr double kMostElements = 1e15;

const Dims kChannelsLast{0, 2, 3, 1};

struct Call {
  const Context& context;
  const Node& node;
  size_t place;
  const std::vector<Value>& in;

  std::vector<double> numbers(Name key) const {
    std::vector<double> all;
    for (const Number& number : node.numbers[key])
      all.push_back(number.value * (number.is_per_picture ? context.pictures.dim(0) : 1));
    return all;
  }

  Dims integers(Name key, std::optional<size_t> count = {}) const {
    Dims all;
    for (const double number : numbers(key)) {
      if (!(std::abs(number) < kLongestAxis) || number != std::floor(number))
        refuse("its {} is {}", key, number);
      all.push_back(static_cast<int64_t>(number));
    }
    if (count && all.size() != count) refuse("its {} must be {} numbers", key, *count);
    return all;
  }

  double number(Name key) const {
    if (node.numbers[key].size() != 1) refuse("its {} must be one number", key);
    return numbers(key)[0];
  }

  int64_t integer(Name key) const { return integers(key, 1)[0]; }

  Dims dims() const {
    Dims lengths = integers("dims");
    expect_within_limits(lengths);
    return lengths;
  }

  /// Those, as the first input's axes lie.
  Dims stored_dims() const {
    const Dims lengths = dims();
    if (std::ssize(lengths) != in[0].rank()) refuse("its dims must have the input's axes");
    Dims stored;
    for (const int64_t axis : in[0].order) stored.push_back(lengths[axis]);
    return stored;
  }

  /// Where the axis that it names lies in the first input.
  int axis() const { return in[0].place_of(integer("axis")); }

  Tensor narrow(const Tensor& x) const { return cast(x, context.scope.compute()); }

  /// Of its own, so that no two nodes draw the same numbers.
  Scope scope() const { return context.scope / node.module / static_cast<int>(place); }
};

struct Operator {
  size_t fewest_inputs;
  size_t most_inputs;
  std::function<Value(const Call&)> trace;
};

Tensor widened(const Tensor& x) { return is_float(x.dtype()) ? graph::at_least_f32(x) : x; }

// Numbers take the type of what they are beside.
std::vector<Value> of_one_type(std::vector<Value> values) {
  std::optional<DType> common;
  for (const Value& value : values) {
    const DType own = value.stored.dtype();
    if (is_float(own) && value.source != Source::numbers)
      common = common.value_or(own) == own ? own : DType::f32;
  }
  for (Value& value : values) {
    if (common && is_float(value.stored.dtype())) value.stored = cast(value.stored, *common);
  }
  return aligned(std::move(values));
}

Operator unary(Tensor (*function)(Tensor)) {
  return {1, 1, [=](const Call& c) { return c.in[0].with(function(c.in[0].stored)); }};
}

Operator wide_unary(Tensor (*function)(Tensor)) {
  return {1, 1, [=](const Call& c) { return c.in[0].with(function(widened(c.in[0].stored))); }};
}

Operator binary(Tensor (*function)(Operand, Operand)) {
  return {2, 2, [=](const Call& c) {
            const std::vector<Value> both = of_one_type(c.in);
            return both[0].with(function(both[0].stored, both[1].stored));
          }};
}

// As in the built-in models, the sum of a residual connection is bf16 if its branch, which is made later, is.
Value add(const Call& c) {
  std::vector<Value> both = c.in;
  const size_t later = c.node.inputs[1] > c.node.inputs[0] ? 1 : 0;
  const bool is_residual = both[0].source == Source::pictures && both[1].source == Source::pictures &&
                           both[0].dims() == both[1].dims();
  if (is_residual && both[later].stored.dtype() == DType::bf16)
    both[1 - later].stored = cast(both[1 - later].stored, DType::bf16);
  both = of_one_type(both);
  return both[0].with(both[0].stored + both[1].stored);
}

// The values of the second input, and the gradient of the first.
Value straight_through(const Call& c) {
  const std::vector<Value> both = of_one_type(c.in);
  const Tensor old = where(is_finite(both[0].stored), both[0].stored, 0);
  return both[0].with(both[1].stored + (old - stop_gradient(old)));
}

Value choose(const Call& c) {
  const std::vector<Value> all = of_one_type(c.in);
  return all[0].with(where(all[0].stored, all[1].stored, all[2].stored));
}

Value join(const Call& c) {
  const std::vector<Value> all = of_one_type(c.in);
  std::vector<Tensor> parts(all.size());
  std::ranges::transform(all, parts.begin(), &Value::stored);
  return all[0].with(concatenate(parts, all[0].place_of(c.integer("axis"))));
}

Operator reduction(Tensor (*function)(Tensor, const Dims&)) {
  return {1, 1, [=](const Call& c) {
            const Dims axes = c.integers("axes");
            Dims places;
            for (const int64_t axis : axes) places.push_back(c.in[0].place_of(axis));
            if (places.empty()) refuse("it names no axis");
            return Value{function(c.in[0].stored, places), order_without(c.in[0].order, axes)};
          }};
}

graph::Window window_of(const Call& c, const Dims& size) {
  const Dims stride = c.integers("stride", 2);
  const Dims padding = c.integers("padding", 4);
  return {.size = {size[0], size[1]},
          .stride = {stride[0], stride[1]},
          .pad_before = {padding[0], padding[2]},
          .pad_after = {padding[1], padding[3]}};
}

Tensor with_any_bias(const Call& c, const Tensor& y) {
  return c.in.size() > 2 ? y + cast(c.in[2].plain(), y.dtype()) : y;
}

Value convolve(const Call& c) {
  const Tensor weight = c.narrow(c.in[1].plain());
  const Dims dilation = c.integers("dilation", 2);
  graph::Window window = window_of(c, {weight.dim(2), weight.dim(3)});
  window.dilation = {dilation[0], dilation[1]};
  window.groups = c.integer("groups");
  const Tensor x = c.narrow(c.in[0].in_order(kChannelsLast));
  return {with_any_bias(c, graph::convolution(x, weight, window)), kChannelsLast};
}

Value linear(const Call& c) {
  const Value x = c.in[0].with_last(c.in[0].rank() - 1);
  return x.with(with_any_bias(c, apply_linear(c.context.scope, c.narrow(x.stored), c.in[1].plain())));
}

Affine affine_of(const Call& c) {
  const Affine affine{widened(c.in[1].plain()), widened(c.in[2].plain()), c.number("eps")};
  if (affine.weight.shape() != affine.bias.shape() || affine.weight.rank() != 1 ||
      !is_float(c.in[0].stored.dtype()))
    refuse("it takes floats, with a weight and a bias for each channel");
  return affine;
}

// (x, weight, bias, mean, variance). A module may have folded its tokens into the first axis.
Value batch_norm(const Call& c) {
  Dims order = c.in[0].order;
  if (std::erase(order, 0) + std::erase(order, 1) < 2) refuse("it takes [batch, channels, ...]");
  order.insert(order.begin(), 0);
  order.push_back(1);
  const Tensor x = c.in[0].in_order(order);
  const graph::Moments running{c.in[3].plain(), c.in[4].plain()};
  if (!c.node.numbers.contains("momentum")) return {normalize_by_running(x, affine_of(c), running), order};

  Pass pass = c.context.scope.pass();
  if (pass.freeze_batch_norm && c.in[3].source == Source::weights)
    return {.stored = normalize_by_running(x, affine_of(c), running),
            .order = order,
            .statistics = {running.mean, running.variance}};
  if (!pass.mask.empty()) {
    const int64_t rows = pass.mask.dim(0);
    pass.mask =
        c.in[0].source == Source::pictures
            ? reshape(broadcast_to(reshape(pass.mask, {rows, 1}), {rows, x.dim(0) / rows}), {x.dim(0)})
            : Tensor();
  }
  const auto [y, next] = normalize_by_batch(pass, x, affine_of(c), running, c.number("momentum"));
  return {.stored = y, .order = order, .statistics = {next.mean, next.variance}};
}

Operator statistic(size_t which) {
  return {1, 1, [=](const Call& c) {
            if (c.in[0].statistics.empty()) refuse("it takes a batch norm that is training");
            return plain_value(c.in[0].statistics[which]);
          }};
}

Attention attention_of(const Call& c, size_t bias) {
  return {c.number("scale"), c.in.size() > bias ? c.in[bias].plain() : Tensor()};
}

double rate_of(const Call& c) {
  const ModelOptions& options = c.context.options;
  const Name option = c.node.name;
  return c.number("rate") * (option == "drop"        ? options.drop_rate
                             : option == "drop_path" ? options.drop_path
                                                     : 1);
}

Value dropout(const Call& c) {
  return c.in[0].with(drop(c.scope(), c.in[0].stored, rate_of(c), c.stored_dims()));
}

Value of_weights(const Tensor& tensor) {
  return {tensor, graph::axes_except(tensor.rank()), Source::weights};
}

const Dict<Operator>& operators() {
  using C = const Call&;
  // clang-format off
  static const Dict<Operator> all{
      {"pictures", {0, 0, [](C c) { return Value{c.context.pictures, kChannelsLast, Source::pictures}; }}},
      {"weight", {0, 0, [](C c) { return of_weights(c.context.weights[c.node.name]); }}},
      {"constant", {0, 0, [](C c) {
         const Tensor values = from_array(c.context.graph.constants[c.node.name]);
         return values.rank() == 0 ? plain_value(values) : of_weights(values); }}},
      {"number", {0, 0, [](C c) {
         const double value = c.number("value");
         if (!(std::abs(value) <= std::numeric_limits<float>::max())) refuse("its value is {}", value);
         return plain_value(full({}, value, type_called(c.node.name))); }}},
      {"arange", {0, 0, [](C c) { return of_weights(arange(c.integer("count"))); }}},
      {"uniform", {0, 0, [](C c) { return of_weights(uniform(c.scope().key(), c.dims())); }}},
      {"normal", {0, 0, [](C c) { return of_weights(normal(c.scope().key(), c.dims())); }}},

      {"neg", unary(operator-)}, {"abs", unary(abs)}, {"sign", unary(sign)}, {"floor", unary(floor)},
      {"round", unary(round)}, {"sin", unary(sin)}, {"cos", unary(cos)}, {"tanh", unary(tanh)},
      {"sigmoid", unary(sigmoid)}, {"erf", unary(graph::erf)}, {"relu", unary(relu)}, {"relu6", unary(relu6)},
      {"gelu", unary(gelu)}, {"silu", unary(silu)}, {"hardswish", unary(hard_swish)},
      {"hardsigmoid", unary(hard_sigmoid)}, {"not", unary(operator~)}, {"detach", unary(stop_gradient)},
      {"exp", wide_unary(exp)}, {"expm1", wide_unary(expm1)}, {"log", wide_unary(log)},
      {"log1p", wide_unary(log1p)}, {"sqrt", wide_unary(sqrt)}, {"rsqrt", wide_unary(rsqrt)},
      {"cast", {1, 1, [](C c) { return c.in[0].with(cast(c.in[0].stored, type_called(c.node.name))); }}},

      {"add", {2, 2, add}}, {"sub", binary(operator-)}, {"mul", binary(operator*)}, {"div", binary(operator/)},
      {"pow", binary(power)}, {"maximum", binary(maximum)}, {"minimum", binary(minimum)},
      {"lt", binary(operator<)}, {"le", binary(operator<=)}, {"gt", binary(operator>)}, {"ge", binary(operator>=)},
      {"eq", binary(equal)}, {"ne", binary(not_equal)},
      {"and", binary(operator&)}, {"or", binary(operator|)}, {"xor", binary(operator^)},
      {"where", {3, 3, choose}}, {"straight_through", {2, 2, straight_through}},

      {"reshape", {1, 1, [](C c) { return reshaped(c.in[0], c.dims()); }}},
      {"permute", {1, 1, [](C c) { return permuted(c.in[0], c.integers("axes")); }}},
      {"expand", {1, 1, [](C c) { return c.in[0].with(broadcast_to(c.in[0].stored, c.stored_dims())); }}},
      {"cat", {1, SIZE_MAX, join}},
      {"flip", {1, 1, [](C c) { return c.in[0].with(flip(c.in[0].stored, {c.axis()})); }}},
      {"slice", {1, 1, [](C c) {
         return c.in[0].with(strided_slice(c.in[0].stored, c.axis(), c.integer("start"), c.integer("end"),
                                           c.integer("step"))); }}},
      {"pad", {1, 1, [](C c) {
         return c.in[0].with(pad(c.in[0].stored, c.axis(), c.integer("before"), c.integer("after"))); }}},
      {"take", {2, 2, [](C c) {
         if (c.in[1].rank() != 1) refuse("it takes a vector of indices");
         return c.in[0].with(take(c.in[0].stored, c.axis(), c.in[1].stored)); }}},
      {"gather", {2, 2, [](C c) {
         return c.in[0].with(gather(c.in[0].stored, c.axis(), c.in[1].in_order(c.in[0].order))); }}},
      {"scatter_add", {3, 3, [](C c) {
         const Dims& order = c.in[0].order;
         return c.in[0].with(scatter_add(widened(c.in[0].stored), c.axis(), c.in[1].in_order(order),
                                         widened(c.in[2].in_order(order)))); }}},

      {"sum", reduction([](Tensor x, const Dims& axes) { return sum(widened(x), axes); })},
      {"mean", reduction(mean)},
      {"amax", reduction(amax)},
      {"argmax", {1, 1, [](C c) {
         return Value{argmax(c.in[0].stored, c.axis()), order_without(c.in[0].order, {c.integer("axis")})}; }}},
      {"softmax", {1, 1, [](C c) {
         const Value x = c.in[0].with_last(c.integer("axis"));
         return x.with(softmax(x.stored)); }}},

      {"matmul", {2, 2, [](C c) { return plain_value(matmul(c.narrow(c.in[0].plain()), c.narrow(c.in[1].plain()))); }}},
      {"linear", {2, 3, linear}},
      {"conv", {2, 3, convolve}},
      {"max_pool", {1, 1, [](C c) {
         return Value{graph::max_pool(c.in[0].in_order(kChannelsLast), window_of(c, c.integers("size", 2))),
                      kChannelsLast}; }}},
      {"layer_norm", {3, 3, [](C c) {
         const Value x = c.in[0].with_last(c.in[0].rank() - 1);
         return x.with(normalize_features(x.stored, affine_of(c))); }}},
      {"batch_norm", {5, 5, batch_norm}},
      {"running_mean", statistic(0)},
      {"running_var", statistic(1)},
      {"attention", {3, 4, [](C c) {
         return plain_value(attend({c.narrow(c.in[0].plain()), c.narrow(c.in[1].plain()), c.narrow(c.in[2].plain())},
                                   attention_of(c, 3))); }}},
      {"self_attention", {1, 2, [](C c) {
         return plain_value(attend_to_itself(c.narrow(c.in[0].plain()), attention_of(c, 1))); }}},
      {"dropout", {1, 1, dropout}},
      {"mask", {0, 0, [](C c) { return plain_value(drop(c.scope(), full(c.dims(), 1), rate_of(c), c.dims())); }}},
  };
  // clang-format on
  return all;
}

std::string place_in_module(const Node& node) {
  return node.module.empty() ? node.op : fmt::format("{} in {}", node.op, node.module);
}

}  // namespace

Value trace_node(const Context& context, const Node& node, size_t place, const std::vector<Value>& inputs) {
  return at_place(place_in_module(node), [&] {
    Value result = operators()[node.op].trace({context, node, place, inputs});
    expect_within_limits(result.stored.dims());
    if (std::ssize(result.order) != result.rank()) refuse("its inputs have the wrong numbers of axes");
    for (const Value& input : inputs) result.source = std::max(result.source, input.source);
    return result;
  });
}

void expect_known_operator(const Node& node) {
  if (!operators().contains(node.op))
    refuse("sculler has no operator {}; upgrade it, or import the model again", place_in_module(node));
  const Operator& known = operators()[node.op];
  if (node.inputs.size() < known.fewest_inputs || node.inputs.size() > known.most_inputs)
    refuse("{} cannot take {} inputs", place_in_module(node), node.inputs.size());
}

void expect_within_limits(const Dims& dims) {
  double elements = 1;
  for (const int64_t length : dims) elements *= length < kLongestAxis ? std::abs(length) : kMostElements;
  if (dims.size() > kMostAxes || elements == 0 || elements >= kMostElements)
    refuse("a tensor of {} is empty, or too large", to_string(dims));
}

DType type_called(Name name) {
  static const Dict<DType> types{{"float", DType::f32}, {"int", DType::i32}, {"bool", DType::pred}};
  return types[name];
}

}  // namespace sculler::imported
