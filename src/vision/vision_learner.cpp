#include "sculler/vision/vision_learner.h"

#include "sculler/report/console.h"
#include "vision/imagenet.h"
#include "vision/model_source.h"

namespace sculler {

Recipe vision_recipe(const std::string& model, const std::vector<std::string>& classes,
                     const VisionOptions& options) {
  ModelSource source = for_training(find_model(model, std::nullopt, options.pretrained));
  ModelCard card = source.card;
  card.options.num_classes = std::ssize(classes);
  card.options.head = options.head;
  // fastai scores the largest square of a picture.
  Preprocessing& input = card.input;
  input.crop_pct = 1;
  if (options.size) input.height = input.width = *options.size;
  input.channels = options.channels.value_or(input.channels);
  record_for(card, source);

  Recipe recipe{.model = create_model(card.architecture, card.options).with_input(input),
                .classes = classes,
                .callbacks = {console()},
                .seed = options.seed};
  if (!source.stored && card.options.graph) recipe.weights = new_weights(recipe.model, source, options.seed);
  if (!source.stored) return recipe;
  recipe.weights = weights_for(recipe.model, source, source.stored->scored_weights(), Fitted::with_a_new_head,
                               options.seed);
  recipe.seen = source.stored->seen;
  return recipe;
}

Learner vision_learner(const Devices& devices, const std::string& model,
                       const std::vector<std::string>& classes, const VisionOptions& options) {
  Learner learner(devices, vision_recipe(model, classes, options));
  if (options.pretrained) learner.freeze();
  return learner;
}

Recipe trained_recipe(const std::string& model) {
  const ModelSource source = find_model(model, std::nullopt, /*pretrained=*/true);
  return stored_recipe(source, source.card, source.stored->scored_weights(), Fitted::exactly);
}

std::string describe_class(const std::string& name) {
  return imagenet_words(name).empty() ? name : std::string(imagenet_words(name));
}

}  // namespace sculler
