#include "vision/published.h"

#include "base/convert.h"
#include "checkpoint/names.h"
#include "models/families.h"

namespace sculler {
namespace {

// OpenCLIP's, and timm's.
constexpr std::pair<Name, Name> kClipNames[] = {{"conv1.", "patch_embed.proj."},
                                                {"class_embedding", "cls_token"},
                                                {"positional_embedding", "pos_embed"},
                                                {"transformer.resblocks.", "blocks."},
                                                {"ln_pre.", "norm_pre."},
                                                {"ln_post.", "norm."},
                                                {".ln_", ".norm"},
                                                {".in_proj_", ".qkv."},
                                                {".out_proj.", ".proj."},
                                                {".c_fc.", ".fc1."},
                                                {".c_proj.", ".fc2."}};

// As [1, tokens, features].
Array as_batch_of_tokens(const Array& stored) {
  Dims dims = stored.dims();
  while (dims.size() < 3) dims.insert(dims.begin(), 1);
  return copied(stored, dims);
}

// The linear layer that multiplies by a matrix of [features, outputs].
Arrays projection_as_layer(const Array& matrix) {
  const int64_t features = matrix.dims()[0];
  const int64_t outputs = matrix.dims()[1];
  const Array weight(DType::f32, {outputs, features});
  const std::span from = matrix.values<float>();
  const std::span to = weight.values<float>();
  for (int64_t i = 0; i < weight.size(); ++i) to[i] = from[i % features * outputs + i / features];
  return {{"weight", weight}, {"bias", Array(DType::f32, {outputs})}};
}

Arrays from_open_clip(const Arrays& tower) {
  Arrays renamed;
  for (const auto& [key, array] : tower) {
    std::string name = key;
    for (const auto& [theirs, ours] : kClipNames) {
      if (const size_t at = name.find(theirs); at != Name::npos) name.replace(at, theirs.size(), ours);
    }
    if (name == "proj" && array.dims().size() == 2) {
      renamed.merge(projection_as_layer(converted(array, DType::f32)), "head.");
    } else {
      renamed.set(name, name == "cls_token" || name == "pos_embed" ? as_batch_of_tokens(array) : array);
    }
  }
  return renamed;
}

}  // namespace

Checkpoint as_weights_of(Name model, Checkpoint published) {
  if (published.card && published.card->architecture == find_architecture(model).published_as)
    published.card->architecture = architecture_of(model);
  if (const Arrays tower = published.weights().under("visual."); tower.contains("class_embedding")) {
    published.state = {};
    published.state.merge(from_open_clip(tower), kModel);
  }
  return published;
}

}  // namespace sculler
