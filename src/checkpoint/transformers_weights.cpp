#include "checkpoint/transformers_weights.h"

#include <cmath>

#include "base/convert.h"
#include "base/errors.h"
#include "checkpoint/names.h"
#include "checkpoint/positions.h"

namespace sculler {
namespace {

// DINOv2 learnt its positions on larger pictures than it is published for. They are kept beside the weights,
// so that no size is resampled twice.
constexpr Name kLearntPositions = "transformers.pos_embed";

struct Renaming {
  Name from;
  Name to;
};

// Each is applied in turn, wherever it is found. A name has a dot put before it.
constexpr auto kRenamings = std::to_array<Renaming>({
    {".vit.", "."},
    {".embeddings.cls_token", ".cls_token"},
    {".embeddings.position_embeddings", ".pos_embed"},
    {".embeddings.patch_embeddings.projection.", ".patch_embed.proj."},
    {".encoder.layer.", ".blocks."},
    {".layernorm_before.", ".norm1."},
    {".layernorm_after.", ".norm2."},
    {".layernorm.", ".norm."},
    {".attention.attention.", ".attn."},
    {".attention.output.dense.", ".attn.proj."},
    {".intermediate.dense.", ".mlp.fc1."},
    {".output.dense.", ".mlp.fc2."},
    {".weights_in.", ".fc1."},
    {".weights_out.", ".fc2."},
    {".layer_scale1.lambda1", ".ls1.gamma"},
    {".layer_scale2.lambda1", ".ls2.gamma"},

    {".resnet.", "."},
    {".embedder.embedder.convolution.", ".conv1."},
    {".embedder.embedder.normalization.", ".bn1."},
    {".encoder.stages.0.layers.", ".layer1."},
    {".encoder.stages.1.layers.", ".layer2."},
    {".encoder.stages.2.layers.", ".layer3."},
    {".encoder.stages.3.layers.", ".layer4."},
    {".layer.0.convolution.", ".conv1."},
    {".layer.1.convolution.", ".conv2."},
    {".layer.2.convolution.", ".conv3."},
    {".layer.0.normalization.", ".bn1."},
    {".layer.1.normalization.", ".bn2."},
    {".layer.2.normalization.", ".bn3."},
    {".shortcut.convolution.", ".downsample.0."},
    {".shortcut.normalization.", ".downsample.1."},
    {".classifier.1.", ".fc."},

    {".classifier.", ".head."},
});

std::string replaced_once(std::string name, Name from, Name to) {
  if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  return name;
}

std::string timm_name(const std::string& own) {
  std::string name = "." + own;
  for (const auto& [from, to] : kRenamings) name = replaced_once(name, from, to);
  return name.substr(1);
}

// timm has the queries, keys and values as one layer.
Array joined_projections(const Arrays& weights, const std::string& query) {
  Dims dims = weights[query].dims();
  if (dims.empty()) refuse("{} is one number, and not a layer's weights", query);
  const int64_t rows = std::exchange(dims[0], 3 * dims[0]);
  const Array joined(DType::f32, dims);
  int64_t first = 0;
  for (const Name role : {".query.", ".key.", ".value."}) {
    const std::string name = replaced_once(query, ".query.", role);
    if (!weights.contains(name) || weights[name].dims() != weights[query].dims())
      refuse("it has no {} of the shape of {}; save the model again", name, query);
    const Array part = converted(weights[name], DType::f32);
    std::ranges::copy(part.bytes(), joined.rows(first, rows).bytes().begin());
    first += rows;
  }
  return joined;
}

}  // namespace

Checkpoint with_timm_names(Checkpoint checkpoint) {
  Arrays renamed;
  for (const auto& [name, array] : checkpoint.weights()) {
    // No classifier reads these.
    if (name != "embeddings.mask_token" && !name.starts_with("pooler.")) renamed.set(timm_name(name), array);
  }
  Arrays weights;
  for (const auto& [name, array] : renamed) {
    const auto has = [whole = Name(name)](Name part) { return whole.find(part) != Name::npos; };
    if (has(".attn.query.")) {
      weights.set(replaced_once(name, ".query.", ".qkv."), joined_projections(renamed, name));
    } else if (!has(".attn.key.") && !has(".attn.value.")) {
      weights.set(name, array);
    }
  }
  checkpoint.state = {};
  if (weights.contains("pos_embed")) checkpoint.state.set(kLearntPositions, weights["pos_embed"]);
  checkpoint.state.merge(with_transformers_positions(weights, checkpoint, checkpoint.card.value().input),
                         kModel);
  return checkpoint;
}

bool has_transformers_positions(const Checkpoint& checkpoint) {
  return checkpoint.state.contains(kLearntPositions);
}

Arrays with_transformers_positions(Arrays stored, const Checkpoint& checkpoint, const Preprocessing& input) {
  constexpr Name kProjection = "patch_embed.proj.weight";
  if (!has_transformers_positions(checkpoint) || !stored.contains(kProjection)) return stored;
  const Array& learnt = checkpoint.state[kLearntPositions];
  const Dims& kernel = stored[kProjection].dims();
  // A wrong shape is left for the model to name.
  if (learnt.dims().size() != 3 || learnt.size() == 0 || kernel.size() != 4 || kernel[3] == 0) return stored;
  const int64_t side = std::llround(std::sqrt(learnt.dims()[1] - 1));
  if (side == 0 || side * side + 1 != learnt.dims()[1]) return stored;
  stored.set("pos_embed",
             resample_positions(learnt, 1, {side, side}, {input.height / kernel[3], input.width / kernel[3]},
                                Cubic::plain));
  return stored;
}

}  // namespace sculler
