#pragma once

#include "sculler/checkpoint/model_card.h"

// What a stored model's outputs are called. Nothing here changes which output means what.
namespace sculler {

/// As in timm, a model that names no classes, and has as many as an edition of ImageNet, gets that one's. So
/// does one that lists their words, as transformers' do: two of ImageNet's classes have the same.
void assume_imagenet(ModelCard& card);

bool has_imagenets_classes(const ModelCard& card);

/// The model's classes in the order of its outputs, given the `names` of a class map. Those name the outputs
/// of a model that has no names, or only numbers. Otherwise each must be one of the model's classes, where
/// one of ImageNet's also answers to its words. `origin` is for messages.
std::vector<std::string> classes_named(const ModelCard& card, const std::vector<std::string>& names,
                                       const std::string& origin);

/// A label for each output, by timm's --label-type: "name", "description" or "detailed".
std::vector<std::string> labels_of_outputs(const ModelCard& card, Name type);

}  // namespace sculler
