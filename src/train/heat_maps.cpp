// Selvaraju et al., "Grad-CAM: Visual Explanations from Deep Networks via Gradient-based Localization"
// (2017). The layer to look at is found in the traced graph, so imported models and a program's own have maps
// too.

#include "train/heat_maps.h"

#include "base/errors.h"
#include "graph/graph.h"
#include "sculler/graph/gradient.h"
#include "sculler/nn/layers.h"

namespace sculler {
namespace {

using graph::Kind;
using graph::Node;

// The last node that `x` was computed from and that passes a test, or null.
const Node* last_before(const Tensor& x, const std::function<bool(const Node&)>& test) {
  const Node* last = nullptr;
  for (const auto& [id, node] : graph::ancestors({x})) last = test(*node) ? node : last;
  return last;
}

bool pools(const Node& node, const Dims& axes) {
  return (node.kind() == Kind::sum || node.kind() == Kind::amax) && node.get<Dims>() == axes &&
         node.inputs[0].rank() == std::ssize(axes) + 2;
}

// The [batch, rows, columns, channels] that a convolution gives or that a pooling takes, if it has several
// places.
Tensor grid_at(const Node& node) {
  const Tensor x = node.kind() == Kind::convolution ? node.outputs()[0]
                   : pools(node, {1, 2})            ? node.inputs[0]
                                                    : Tensor();
  return !x.empty() && x.dim(1) * x.dim(2) > 1 ? x : Tensor();
}

// Pooling may have widened it.
Tensor uncast(const Tensor& x) { return Node::of(x).kind() == Kind::cast ? Node::of(x).inputs[0] : x; }

// The last activations that have a place for each part of the picture.
struct Activations {
  Tensor values;  ///< As a grid, or as tokens of which the last are the grid's.
  Dims grid;
};

// A transformer's, if any come after a grid. Past its last attention, its patches may no longer count.
std::optional<Tensor> last_tokens(const Tensor& logits, const Node& grid) {
  const Node* attention = last_before(logits, [](const Node& node) {
    return node.kind() == Kind::attention || node.kind() == Kind::self_attention;
  });
  if (attention != nullptr && attention->id > grid.id) {
    const Node* norm = last_before(attention->outputs()[0],
                                   [](const Node& node) { return node.kind() == Kind::layer_norm; });
    return norm != nullptr && norm->id > grid.id ? norm->outputs()[0] : attention->outputs()[0];
  }
  const Node* pooling =
      last_before(logits, [&](const Node& node) { return node.id > grid.id && pools(node, {1}); });
  return pooling != nullptr ? std::optional(uncast(pooling->inputs[0])) : std::nullopt;
}

Activations last_activations(const Tensor& logits) {
  constexpr int64_t kMostLearntTokens = 8;
  const Node* source = last_before(logits, [](const Node& node) { return !grid_at(node).empty(); });
  if (source == nullptr)
    refuse("`heat_maps` need a model that keeps a grid of the picture, and this one has none");
  const Tensor grid = grid_at(*source);
  const Dims places{grid.dim(1), grid.dim(2)};
  if (const std::optional<Tensor> tokens = last_tokens(logits, *source)) {
    const int64_t extra = tokens->dim(1) - element_count(places);
    if (tokens->rank() != 3 || tokens->dim(0) != logits.dim(0) || extra < 0 || extra > kMostLearntTokens)
      refuse("`heat_maps` cannot tell which part of the picture each of this model's tokens stands for");
    return {*tokens, places};
  }
  if (source->kind() != Kind::convolution) return {uncast(grid), places};
  // Nothing pools it, so the activation is the last value of its shape.
  const Node* last = last_before(logits, [&](const Node& node) {
    return node.kind() != Kind::broadcast && node.shapes.size() == 1 && node.shapes[0].dims == grid.dims();
  });
  return {last->outputs()[0], places};
}

Tensor from_0_to_1(Tensor maps) {
  const auto largest = [](const Tensor& x) { return reshape(amax(x, {1, 2}), {-1, 1, 1, 1}); };
  maps = maps + largest(-maps);
  return maps / maximum(largest(maps), 1e-30);
}

// From blue through green to red.
Tensor in_colours(const Tensor& maps) {
  return clamp(1.5 - abs(4 * maps - from_array(Array::of<float>({3, 2, 1}, {3}))), 0, 1);
}

}  // namespace

void emit_heat_maps(Step& step, const Batch& batch) {
  const Tensor& image = batch["image"];
  const Tensor logits = cast(step.forward(image), DType::f32);
  const Activations found = last_activations(logits);
  const auto as_grid = [&](const Tensor& x) {
    const Tensor tokens = reshape(cast(x, DType::f32), {x.dim(0), -1, x.dim(-1)});
    return reshape(slice(tokens, 1, tokens.dim(1) - element_count(found.grid), tokens.dim(1)),
                   {x.dim(0), found.grid[0], found.grid[1], x.dim(-1)});
  };
  const Tensor chosen = gather(logits, 1, reshape(argmax(logits), {-1, 1}));
  const Tensor weights = mean(as_grid(grad(sum(chosen), found.values)), {1, 2});
  const Tensor evidence = sum(as_grid(found.values) * reshape(weights, {image.dim(0), 1, 1, -1}), {3});
  const Tensor maps = from_0_to_1(
      resize(reshape(relu(evidence), {-1, found.grid[0], found.grid[1], 1}), image.dim(1), image.dim(2)));
  step.emit("map", cast(round(255 * maps), DType::u8));
  step.emit("overlay", cast(round(255 * (0.6 * image + 0.4 * in_colours(maps))), DType::u8));
}

Array picture_in_row(const Array& rows, int64_t row) {
  return {DType::u8, {rows.dims().begin() + 1, rows.dims().end()}, rows.rows(row, 1).bytes().data(), nullptr};
}

}  // namespace sculler
