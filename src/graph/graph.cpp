#include "graph/graph.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "base/errors.h"

namespace sculler {

const Shape& Tensor::shape() const { return graph::Node::of(*this).shapes[index_]; }

int64_t Tensor::dim(int axis) const { return dims()[graph::resolve_axis("dim", *this, axis)]; }

}  // namespace sculler

namespace sculler::graph {
namespace {

struct OpenBlock {
  int64_t id;
  Block* block;
};

struct Tracer {
  Trace trace;
  std::vector<OpenBlock> open;
};

thread_local Tracer tracer;

int64_t next_id() {
  static std::atomic<int64_t> last;
  return ++last;
}

template <class Work>
class OnExit {
 public:
  explicit OnExit(Work work) : work_(std::move(work)) {}
  ~OnExit() { work_(); }

 private:
  Work work_;
};

void expect_visible(Name op, const Values& values) {
  for (const Tensor& value : values) {
    if (std::ranges::find(tracer.open, Node::of(value).block, &OpenBlock::id) == tracer.open.end()) {
      reject(op, {value},
             "this tensor belongs to another trace, or to a loop or branch that has ended; "
             "return it from the function that made it, and pass it in as an input");
    }
  }
}

// Keeps the nodes that the results need, and lists what those use from outside.
void close_block(Block& block, int64_t id) {
  std::set<const Node*> needed;
  std::set<Tensor, Earlier> captures;
  const auto use = [&](const Values& values) {
    for (const Tensor& value : values) {
      needed.insert(&Node::of(value));
      if (Node::of(value).block != id) captures.insert(value);
    }
  };
  use(block.results);
  for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
    if (needed.contains(node->get())) {
      use((*node)->inputs);
    } else {
      node->reset();
    }
  }
  std::erase(block.nodes, nullptr);
  block.captures.assign(captures.begin(), captures.end());
}

}  // namespace

// Last to first, so that a long chain of nodes is not released by recursion.
Block::~Block() {
  results.clear();
  while (!nodes.empty()) nodes.pop_back();
}

Values Node::outputs() const {
  Values values(shapes.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i].node_ = shared_from_this();
    values[i].index_ = static_cast<int>(i);
  }
  return values;
}

const Node& Node::of(const Tensor& tensor) {
  if (tensor.empty()) refuse("a Tensor was used before anything was assigned to it");
  return *tensor.node_;
}

bool Earlier::operator()(const Tensor& a, const Tensor& b) const {
  return std::pair(Node::of(a).id, Node::index_of(a)) < std::pair(Node::of(b).id, Node::index_of(b));
}

Values emit_node(const Op& op, Values operands, std::vector<Shape> shapes, std::any attribute,
                 Blocks blocks) {
  if (tracer.open.empty())
    refuse("{}: tensors exist only inside a function that is given to jit", name_of(op.kind));
  expect_visible(name_of(op.kind), operands);

  const auto node = std::make_shared<Node>();
  node->op = op;
  node->operand_count = operands.size();
  node->inputs = std::move(operands);
  std::set<Tensor, Earlier> captures;
  for (const auto& block : blocks) captures.insert(block->captures.begin(), block->captures.end());
  node->inputs.insert(node->inputs.end(), captures.begin(), captures.end());
  node->shapes = std::move(shapes);
  node->attribute = std::move(attribute);
  node->blocks = std::move(blocks);
  node->layer = tracer.trace.layer;
  for (const Tensor& input : node->inputs) {
    if (node->layer.empty()) node->layer = Node::of(input).layer;
  }
  node->id = next_id();
  node->block = tracer.open.back().id;
  tracer.open.back().block->nodes.push_back(node);
  return node->outputs();
}

Tensor emit(const Op& op, Values operands, Shape shape, std::any attribute) {
  return emit_node(op, std::move(operands), {std::move(shape)}, std::move(attribute))[0];
}

std::shared_ptr<const Block> trace_block(const std::vector<Shape>& parameters, const Body& body) {
  const auto block = std::make_shared<Block>();
  const int64_t id = next_id();
  tracer.open.push_back({id, block.get()});
  const OnExit close([] { tracer.open.pop_back(); });

  block->parameters = emit_node({Kind::parameters}, {}, parameters);
  block->nodes.clear();
  block->results = body(block->parameters);
  expect_visible("return", block->results);
  close_block(*block, id);
  return block;
}

std::shared_ptr<const Block> trace_function(const std::vector<Shape>& parameters, int devices,
                                            const Body& body, int processes) {
  Tracer outer = std::exchange(tracer, {.trace = {.devices = devices, .processes = processes}, .open = {}});
  const OnExit restore([&] { tracer = std::move(outer); });
  return trace_block(parameters, body);
}

Trace& current_trace() { return tracer.trace; }

int64_t current_block() { return tracer.open.back().id; }

InLayer::InLayer(std::string layer) : outer_(std::exchange(tracer.trace.layer, std::move(layer))) {}

InLayer::~InLayer() { tracer.trace.layer = std::move(outer_); }

void reject(Name op, const Values& operands, Name problem) {
  const std::string& layer = tracer.trace.layer;
  std::string text = layer.empty() ? fmt::format("{}: ", op) : fmt::format("{} in {}: ", op, layer);
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::string& source = Node::of(operands[i]).layer;
    text += to_string(operands[i].shape());
    if (!source.empty() && source != layer) text += fmt::format(" (from {})", source);
    text += i + 1 < operands.size() ? " and " : ": ";
  }
  refuse("{}{}", text, problem);
}

int resolve_axis(Name op, const Tensor& x, int64_t axis) {
  if (axis < -x.rank() || axis >= x.rank()) reject(op, {x}, fmt::format("there is no axis {}", axis));
  return static_cast<int>(axis < 0 ? axis + x.rank() : axis);
}

Dims resolve_axes(Name op, const Tensor& x, Dims axes) {
  for (int64_t& axis : axes) axis = resolve_axis(op, x, axis);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) reject(op, {x}, "an axis is named twice");
  return axes;
}

std::map<int64_t, const Node*> ancestors(const Values& outputs) {
  std::map<int64_t, const Node*> found;
  Values pending = outputs;
  while (!pending.empty()) {
    const Node& node = Node::of(pending.back());
    pending.pop_back();
    if (found.emplace(node.id, &node).second)
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
  return found;
}

std::vector<Shape> shapes_of(const Values& values) {
  std::vector<Shape> shapes;
  for (const Tensor& value : values) shapes.push_back(value.shape());
  return shapes;
}

Values values_of(const Tensors& tensors) {
  Values values;
  for (const auto& [name, tensor] : tensors) values.push_back(tensor);
  return values;
}

Tensors with_names(const std::vector<std::string>& names, const Values& values) {
  Tensors tensors;
  for (size_t i = 0; i < names.size(); ++i) tensors.set(names[i], values[i]);
  return tensors;
}

}  // namespace sculler::graph
