// A compiler keeps only the order that values impose, so each collective is tied by barriers to landmarks:
// the nodes that apply a weight, which the forward and backward passes must go through in turn.

#include "graph/overlap.h"

#include <deque>
#include <set>

#include "graph/control.h"
#include "graph/region.h"
#include "graph/replay.h"
#include "sculler/graph/ops.h"

namespace sculler::graph {
namespace {

// Buckets shrink towards the end, where little work is left to hide them.
constexpr int64_t kLeastBucketBytes = 1 << 20;
constexpr int64_t kFullBucketBytes = 25 << 20;

bool is_gathered(const Tensor& x) { return Node::of(x).kind() == Kind::all_gather; }

// The start of a recomputed block, in the forward or the backward pass. Its last input is what flows through.
bool starts_block(const Node& node) {
  return node.kind() == Kind::recompute || node.kind() == Kind::optimization_barrier;
}

bool regathers(const Node& node) {
  return starts_block(node) && std::ranges::any_of(node.inputs, is_gathered);
}

class Overlapper {
 public:
  Overlapper(const Block& block, const Tensors& results, const Summed& summed)
      : results_(results), summed_(summed), now_(substituting(block.captures, block.captures)) {
    find_landmarks(block);
    // Each node comes as early as it can, so that a gradient is whole by the next landmark.
    for (const auto& node : block.nodes) nodes_.push_back(node.get());
    std::ranges::stable_sort(nodes_, {}, [&](const Node* node) { return stages_[node]; });
    for (const auto& [name, axis] : summed) unfound_.push_back(name);
    std::ranges::stable_sort(unfound_, {}, [&](const std::string& name) { return stage_of(results[name]); });
    for (const std::string& name : unfound_) unfound_bytes_ += bytes_of_result(name);
  }

  Tensors traced() {
    for (const Node* node : nodes_) {
      const InLayer layer(node->layer);
      if (const auto landmark = landmarks_.find(node); landmark != landmarks_.end()) {
        fill_bucket(stages_[node]);
        if (bucket_bytes_ >= std::clamp(unfound_bytes_, kLeastBucketBytes, kFullBucketBytes))
          send_bucket({landmark->second});
        if (node->kind() == Kind::optimization_barrier) finish_last_block(landmark->second, stages_[node]);
      }
      now_.merge(substituting(node->outputs(), traced_again(*node)));
    }
    fill_bucket(std::numeric_limits<int>::max());
    send_bucket({});

    Tensors outputs;
    for (const auto& [name, result] : results_) outputs.set(name, now_.at(result));
    outputs.merge(sums_);
    return outputs;
  }

 private:
  void find_landmarks(const Block& block) {
    std::set<Tensor, Earlier> weights;
    for (const Tensor& capture : block.captures) {
      if (capture.rank() > 1) weights.insert(capture);
    }
    for (const auto& node : block.nodes) {
      int& stage = stages_[node.get()];
      for (const Tensor& input : node->inputs) stage = std::max(stage, stage_of(input));
      if (regathers(*node)) regathering_.push_back(node.get());
      const auto weight =
          std::ranges::find_if(node->inputs, [&](const Tensor& x) { return weights.contains(x); });
      if (weight == node->inputs.end() && !regathers(*node)) continue;
      if (node->inputs.size() == 1 && !starts_block(*node)) {
        weights.insert(node->outputs()[0]);
        continue;
      }
      // A barrier on what flows through a product would keep it from being fused with what makes it.
      landmarks_.emplace(node.get(), starts_block(*node) ? node->inputs.back() : *weight);
      stage = static_cast<int>(landmarks_.size());
    }
  }

  Values traced_again(const Node& node) {
    if (regathers(node)) return with_own_weights(node);
    const bool is_copy = node.kind() == Kind::identity || node.kind() == Kind::cast;
    if (!is_copy || !is_gathered(now_.at(node.inputs[0]))) return copy_node(node, now_);
    // A weight travels in the type in which it is used.
    const Node& gather = Node::of(now_.at(node.inputs[0]));
    if (gather.shapes == node.shapes) return gather.outputs();
    return {all_gather(cast(gather.inputs[0], node.shapes[0].dtype), gather.get<int>())};
  }

  int stage_of(const Tensor& x) const {
    const auto found = stages_.find(&Node::of(x));
    return found == stages_.end() ? 0 : found->second;
  }

  int64_t bytes_of_result(Name name) const {
    return element_count(results_[name].dims()) * size_of(results_[name].dtype());
  }

  void fill_bucket(int stage) {
    for (; !unfound_.empty() && stage_of(results_[unfound_.front()]) < stage; unfound_.pop_front()) {
      bucket_.push_back(unfound_.front());
      bucket_bytes_ += bytes_of_result(bucket_.back());
      unfound_bytes_ -= bytes_of_result(bucket_.back());
    }
  }

  // Whatever uses `held` waits until the last bucket has arrived and this one is full.
  void send_bucket(const Values& held) {
    if (bucket_.empty()) return;
    Values tied;
    for (const Tensor& x : held) tied.push_back(now_.at(x));
    for (const std::string& name : under_way_) tied.push_back(sums_[name]);
    for (const std::string& name : bucket_) tied.push_back(now_.at(results_[name]));
    if (tied.size() > bucket_.size()) tied = together(tied);

    auto next = tied.begin();
    for (const Tensor& x : held) now_[x] = *next++;
    for (const std::string& name : under_way_) sums_.set(name, *next++);
    for (const std::string& name : bucket_) {
      const std::optional<int> axis = summed_[name];
      sums_.set(name, axis ? reduce_scatter(*next, *axis) : sum_over_devices({{name, *next}})[name]);
      ++next;
    }
    under_way_ = std::exchange(bucket_, {});
    bucket_bytes_ = 0;
  }

  // Whatever uses `held` waits for the other results of the backward pass's last block. XLA would put off the
  // gradients of biases and norms, and keep all that they are reduced from, which recomputing was to save.
  void finish_last_block(const Tensor& held, int stage) {
    const int begun = std::exchange(last_block_, stage).value_or(stage);
    Values originals{held};
    for (const auto& [name, result] : results_) {
      if (!summed_.contains(name) && stage_of(result) >= begun && stage_of(result) < stage)
        originals.push_back(result);
    }
    Values tied;
    for (const Tensor& x : originals) tied.push_back(now_.at(x));
    for (const auto& [original, finished] : substituting(originals, together(tied)))
      now_[original] = finished;
  }

  // The weights of a block, gathered no sooner than `flowing` has been computed.
  TensorMap<Tensor> gathered_after(Tensor& flowing, const Node& block) const {
    Values weights;
    std::ranges::copy_if(block.inputs, std::back_inserter(weights), is_gathered);
    Values tied;
    for (const Tensor& weight : weights) tied.push_back(now_.at(Node::of(weight).inputs[0]));
    tied.push_back(flowing);
    tied = together(tied);
    flowing = tied.back();
    for (size_t i = 0; i < weights.size(); ++i)
      tied[i] = all_gather(tied[i], Node::of(weights[i]).get<int>());
    return substituting(weights, tied);
  }

  // Traces the start of a block with the weights that were gathered for it, and gathers the next one's.
  Values with_own_weights(const Node& node) {
    regathering_.pop_front();
    TensorMap<Tensor> inputs = std::exchange(next_weights_, {});
    if (!regathering_.empty())
      next_weights_ = gathered_after(now_.at(node.inputs.back()), *regathering_.front());
    for (const Tensor& input : node.inputs) inputs.emplace(input, now_.at(input));
    if (node.kind() == Kind::recompute) return copy_node(node, inputs);

    // The weights go around the barrier, so that they can be cast before they are gathered.
    Values others;
    for (const Tensor& input : node.inputs) {
      if (!is_gathered(input)) others.push_back(inputs.at(input));
    }
    others = together(others);
    auto next = others.begin();
    Values outputs;
    for (const Tensor& input : node.inputs)
      outputs.push_back(is_gathered(input) ? inputs.at(input) : *next++);
    return outputs;
  }

  const Tensors& results_;
  const Summed& summed_;
  TensorMap<Tensor> now_;  ///< What stands for each value of the block.

  std::vector<const Node*> nodes_;
  std::map<const Node*, Tensor> landmarks_;  ///< With the input by which each is held back.
  std::map<const Node*, int> stages_;        ///< The number of the last landmark that each node needs.

  std::deque<const Node*> regathering_;  ///< The blocks that are still to come.
  TensorMap<Tensor> next_weights_;
  std::optional<int> last_block_;  ///< The stage at which the backward pass began it.

  // The names of the results to sum go through these in turn.
  std::deque<std::string> unfound_;
  std::vector<std::string> bucket_;
  std::vector<std::string> under_way_;
  int64_t unfound_bytes_ = 0;
  int64_t bucket_bytes_ = 0;
  Tensors sums_;
};

}  // namespace

Tensors with_overlapped_collectives(const std::function<Tensors()>& body, const Summed& summed) {
  Tensors results;
  const auto block = trace_block({}, [&](const Values& /*none*/) {
    results = body();
    return values_of(results);
  });
  return Overlapper(*block, results, summed).traced();
}

}  // namespace sculler::graph
