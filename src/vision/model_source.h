#pragma once

#include "sculler/models/registry.h"
#include "sculler/vision/vision_learner.h"

namespace sculler {

bool is_on_the_hub(Name model);

/// `model` is a name in timm, `hf-hub:REPOSITORY` or `local-dir:FOLDER`, and may be empty if `checkpoint`
/// says which architecture it is. Without a checkpoint, `pretrained` fetches the model's published weights.
/// `given` is the preprocessing that the caller will replace, by timm's names: "mean", "img_size".
ModelSource find_model(const std::string& model, std::optional<Checkpoint> checkpoint, bool pretrained,
                       const std::vector<std::string>& given = {});

/// With timm's centre crop and layer-norm eps in place of transformers', so that timm scores the trained
/// model as sculler does.
ModelSource for_training(ModelSource source);

/// Imports the model again if `card` has another size or other options than its graph. Published weights then
/// follow, as timm fits them.
void record_for(ModelCard& card, ModelSource& source);

/// For a model that has no stored weights.
Arrays new_weights(const Model& model, const ModelSource& source, uint64_t seed);

enum class Fitted {
  exactly,
  to_the_size,      ///< Position embeddings follow the size of the pictures.
  to_the_classes,   ///< So does the stem its channels, and a classifier of another size starts anew.
  with_a_new_head,  ///< Likewise, and it always does.
};

/// Weights of the source's, fitted to a model. `seed` is for those that start anew.
Arrays weights_for(const Model& model, const ModelSource& source, const Arrays& stored, Fitted how,
                   uint64_t seed = 0);

/// The model that `card` describes, with such weights. With no classes, it gives its features.
Recipe stored_recipe(const ModelSource& source, const ModelCard& card, const Arrays& stored, Fitted how);

}  // namespace sculler
