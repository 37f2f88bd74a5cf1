#pragma once

#include <any>
#include <map>
#include <optional>

#include "graph/kind.h"
#include "sculler/graph/tensor.h"

/// What tracing records: blocks of nodes, each an operation on earlier values.
namespace sculler::graph {

using Values = std::vector<Tensor>;

/// What a gradient rule is given. `cotangents` has one tensor for each of the node's outputs.
struct Backward {
  const Node& node;
  const Values& in;
  Values out;
  Values cotangents;

  const Tensor& cotangent() const { return cotangents[0]; }
};

/// Returns the gradient for each input. An empty or missing tensor stands for zero. A rule computes them all,
/// since what nothing uses is dropped.
using GradientRule = Values (*)(const Backward&);

/// The rule of an operation whose result is constant under small changes.
inline Values no_gradient(const Backward& /*unused*/) { return {}; }

/// Lowering goes by an operation's kind. Without a rule, `grad` through it throws.
struct Op {
  Kind kind;
  GradientRule gradient = nullptr;
};

/// The body of a function, loop or branch.
struct Block {
  Values parameters{};
  Values captures{};  ///< What it uses from the blocks around it.
  std::vector<std::shared_ptr<const Node>> nodes{};
  Values results{};

  Block() = default;
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();
};

using Blocks = std::vector<std::shared_ptr<const Block>>;

struct Node : std::enable_shared_from_this<Node> {
  Op op;
  Values inputs;  ///< Its operands, then the captures of its blocks.
  size_t operand_count = 0;
  std::vector<Shape> shapes;
  std::any attribute;
  Blocks blocks;
  std::string layer;  ///< The layer that made it or else its inputs, for messages.
  int64_t id = 0;     ///< Greater than the ids of its inputs.
  int64_t block = 0;

  Kind kind() const { return op.kind; }
  Name name() const { return name_of(op.kind); }
  Values operands() const { return {inputs.begin(), inputs.begin() + operand_count}; }
  Values outputs() const;

  template <class T>
  const T& get() const {
    return std::any_cast<const T&>(attribute);
  }

  /// The node that gives `tensor`, and which of its outputs that is.
  static const Node& of(const Tensor& tensor);
  static int index_of(const Tensor& tensor) { return tensor.index_; }
};

/// Orders tensors by identity, earliest first.
struct Earlier {
  bool operator()(const Tensor& a, const Tensor& b) const;
};

inline bool is_same(const Tensor& a, const Tensor& b) { return !Earlier()(a, b) && !Earlier()(b, a); }

template <class T>
using TensorMap = std::map<Tensor, T, Earlier>;

/// The nodes from which `outputs` were computed, by their ids.
std::map<int64_t, const Node*> ancestors(const Values& outputs);

/// Records a node in the innermost open block.
Values emit_node(const Op& op, Values operands, std::vector<Shape> shapes, std::any attribute = {},
                 Blocks blocks = {});
Tensor emit(const Op& op, Values operands, Shape shape, std::any attribute = {});

using Body = std::function<Values(const Values& parameters)>;

/// Traces a block inside the open one, and drops the nodes that its results do not need.
std::shared_ptr<const Block> trace_block(const std::vector<Shape>& parameters, const Body& body);

/// Traces a whole function for `devices` devices in each of `processes`. It sees nothing of a trace that is
/// under way.
std::shared_ptr<const Block> trace_function(const std::vector<Shape>& parameters, int devices,
                                            const Body& body, int processes = 1);

/// Differs between the block that is open now and any other.
int64_t current_block();

/// The state of this thread's trace.
struct Trace {
  int devices = 1;

  /// XLA sees only one process's CPU devices. With several, shapes cover those, and collectives all of them.
  int processes = 1;

  bool per_device = false;
  std::string layer{};
};
Trace& current_trace();

/// Attributes the nodes of its lifetime to a layer.
class InLayer {
 public:
  explicit InLayer(std::string layer);
  InLayer(const InLayer&) = delete;
  InLayer& operator=(const InLayer&) = delete;
  ~InLayer();

 private:
  std::string outer_;
};

/// Throws "op in layer: f32[2] (from a) and f32[3] (from b): problem".
[[noreturn]] void reject(Name op, const Values& operands, Name problem);

/// An axis of `x`, counted from the start.
int resolve_axis(Name op, const Tensor& x, int64_t axis);

/// Axes of `x` in ascending order, none of them twice.
Dims resolve_axes(Name op, const Tensor& x, Dims axes);

std::vector<Shape> shapes_of(const Values& values);
Values values_of(const Tensors& tensors);
Tensors with_names(const std::vector<std::string>& names, const Values& values);

}  // namespace sculler::graph
