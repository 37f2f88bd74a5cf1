#include "imported/replay.h"

#include <cmath>

#include "base/errors.h"
#include "graph/control.h"
#include "imported/operators.h"
#include "nn/groups.h"
#include "sculler/graph/ops.h"

namespace sculler::imported {
namespace {

// Only a classifier can start anew, as PyTorch's linear layer does.
Init first_values(const ModelGraph& graph, const std::string& name, const std::string& classifier) {
  if (!classifier.empty()) {
    const int64_t features = element_count(graph.weights[classifier + ".weight"].shape.dims) / graph.classes;
    return uniform_init(1 / std::sqrt(features));
  }
  return [name](Random /*random*/, const Dims& /*dims*/) -> Array {
    refuse("{} has no first values, since the model is imported; give the recipe its weights", name);
  };
}

// All of them, used or not, so that the module takes them back.
Tensors declare_weights(const ModelGraph& graph, const Scope& s, int64_t classes) {
  Tensors weights;
  for (const auto& [name, variable] : graph.weights) {
    const std::optional<std::string> classifier = classifier_with(name, graph.info);
    if (classifier && classes == 0) continue;
    Dims dims = variable.shape.dims;
    if (classifier) dims[0] = classes;
    expect_within_limits(dims);
    const Init init = first_values(graph, name, classifier.value_or(""));
    const DType dtype = variable.shape.dtype;
    const bool changes = graph.training.updates.contains(name);
    weights.set(name, variable.trained ? s.param(name, dims, init)
                      : changes        ? s.state(name, dims, init, dtype)
                                       : s.fixed(name, dims, init, dtype));
  }
  return weights;
}

class Replay {
 public:
  Replay(const Context& context, const Recording& recording)
      : context_(context), recording_(recording), values_(recording.nodes.size()) {}

  std::vector<Value> run() && {
    size_t done = 0;
    if (context_.scope.pass().grad_checkpointing) {
      for (const auto& [first, end] : recording_.blocks) {
        trace(std::exchange(done, end), first);
        trace_recomputed(first, end);
      }
    }
    trace(done, values_.size());
    return std::move(values_);
  }

 private:
  // What needs a classifier that is left out stays empty.
  void trace(size_t first, size_t end) {
    for (size_t place = first; place < end; ++place) {
      const Node& node = recording_.nodes[place];
      std::vector<Value> inputs;
      inputs.reserve(node.inputs.size());
      for (const size_t input : node.inputs) inputs.push_back(values_[input]);
      const bool is_left_out = node.op == "weight" && context_.graph.weights.contains(node.name) &&
                               !context_.weights.contains(node.name);
      if (!is_left_out &&
          std::ranges::none_of(inputs, [](const Value& input) { return input.stored.empty(); }))
        values_[place] = trace_node(context_, node, place, inputs);
    }
  }

  void trace_recomputed(size_t first, size_t end) {
    std::vector<size_t> needed{recording_.logits, recording_.features.value_or(recording_.logits)};
    for (const auto& [name, place] : recording_.updates) needed.push_back(place);
    for (const Node& later : std::span(recording_.nodes).subspan(end))
      needed.insert(needed.end(), later.inputs.begin(), later.inputs.end());
    const Tensors results = graph::recompute([&] {
      trace(first, end);
      Tensors kept;
      for (const size_t place : needed) {
        if (place >= first && place < end && !values_[place].stored.empty())
          kept.set(std::to_string(place), values_[place].stored);
      }
      return kept;
    });
    for (const auto& [place, result] : results) values_[std::stoul(place)].stored = result;
  }

  const Context& context_;
  const Recording& recording_;
  std::vector<Value> values_;
};

}  // namespace

Tensor replay(const ModelGraph& graph, const Scope& s, const Tensor& pictures, const ModelOptions& options) {
  if (pictures.rank() != 4 || Dims{pictures.dim(3), pictures.dim(1), pictures.dim(2)} != graph.input) {
    refuse(
        "the model was imported for pictures of {} channels and {}x{}, and is given {}; import it for those",
        graph.input[0], graph.input[2], graph.input[1], to_string(pictures.dims()));
  }
  const Recording& recording = s.training() ? graph.training : graph.evaluation;
  const Context context{graph, options, s, pictures, declare_weights(graph, s, options.num_classes)};
  const std::vector<Value> values = Replay(context, recording).run();
  for (const auto& [name, place] : recording.updates) {
    if (!values[place].stored.empty())
      s.update(name, cast(values[place].plain(), context.weights[name].dtype()));
  }
  if (options.num_classes == 0 && !recording.features)
    refuse("the module does not end in a linear layer, so its features are not known");
  const Tensor result = values[options.num_classes == 0 ? *recording.features : recording.logits].plain();
  if (result.rank() != 2 || result.dim(0) != pictures.dim(0) ||
      (options.num_classes > 0 && result.dim(1) != options.num_classes))
    refuse("the model gives {}, and not a row for each picture", to_string(result.shape()));
  return result;
}

}  // namespace sculler::imported
