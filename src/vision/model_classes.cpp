#include "vision/model_classes.h"

#include <array>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "data/names.h"
#include "io/unicode.h"
#include "vision/imagenet.h"

namespace sculler {
namespace {

using ClassNames = std::vector<std::string>;

/// Finds one of ImageNet's classes by a synset within a name, or by words that no other class has.
class ImageNetIndex {
 public:
  explicit ImageNetIndex(const ClassNames& synsets) : synsets_(synsets) {
    for (int32_t place = 0; place < std::ssize(synsets); ++place) {
      const Name all = imagenet_words(synsets[place]);
      add(0, all, place);
      add(1, all.substr(0, all.find(',')), place);
      for (const Name word : pieces_of(all, ",")) add(2, word, place);
    }
  }

  std::optional<int32_t> by_synset(Name name) const {
    for (const Name piece : pieces_of(name, " \t_-,.:")) {
      if (const auto place = synsets_.find(piece)) return place;
    }
    return std::nullopt;
  }

  std::optional<int32_t> by_words(Name name) const {
    for (const auto& places : words_) {
      if (const std::string key = key_of(name); places.contains(key)) return places[key];
    }
    return std::nullopt;
  }

 private:
  static std::string key_of(Name words) {
    std::string key = lower_case(words);
    std::erase_if(key, [](char letter) { return Name(" _-,").find(letter) != Name::npos; });
    return key;
  }

  void add(size_t rank, Name words, int32_t place) {
    const std::string key = key_of(words);
    const bool is_shared = words_[rank].contains(key) && words_[rank][key] != place;
    words_[rank].set(key, is_shared ? std::nullopt : std::optional(place));
  }

  NameIndex synsets_;
  std::array<Dict<std::optional<int32_t>>, 3> words_;  ///< By all of a class's words, its first, and any.
};

// People spell ImageNet's classes in many ways. A whole list whose names say nothing is in the usual order.
ClassNames imagenet_spelt_as(const ClassNames& synsets, const ClassNames& names, const std::string& origin) {
  const ImageNetIndex index(synsets);
  ClassNames spelt = synsets;
  ClassNames unknown;
  std::set<int32_t> taken;
  size_t out_of_order = 0;
  for (int32_t line = 0; line < std::ssize(names); ++line) {
    const std::optional<int32_t> by_synset = index.by_synset(names[line]);
    const std::optional<int32_t> place = by_synset ? by_synset : index.by_words(names[line]);
    // A word may be another class's by chance, and a synset cannot.
    if (place && place != line) out_of_order += by_synset ? names.size() : 1;
    if (place && taken.insert(*place).second) {
      spelt[*place] = names[line];
    } else {
      unknown.push_back(names[line]);
    }
  }
  if (unknown.empty()) return spelt;
  if (names.size() == synsets.size() && out_of_order < names.size() / 10) return names;
  refuse(
      "the model has ImageNet's {} classes, and {} has {}, of which these name no one of them: {}; use their "
      "synsets, such as {}, or pass a `class_map` with a name for each of the model's classes, in its order",
      synsets.size(), origin, names.size(), abridged(unknown), synsets[0]);
}

}  // namespace

void assume_imagenet(ModelCard& card) {
  const ClassNames synsets = imagenet_synsets(card.options.num_classes);
  if (!card.classes.empty() && !std::ranges::equal(card.classes, synsets, {}, {}, imagenet_words)) return;
  card.classes = synsets;
  for (const std::string& synset : card.classes)
    card.descriptions.set(synset, std::string(imagenet_words(synset)));
}

bool has_imagenets_classes(const ModelCard& card) {
  return !card.classes.empty() && card.classes == imagenet_synsets(std::ssize(card.classes));
}

ClassNames classes_named(const ModelCard& card, const ClassNames& names, const std::string& origin) {
  const ClassNames& own = card.classes;
  const NameIndex index(own);
  ClassNames unknown;
  std::ranges::copy_if(names, std::back_inserter(unknown), [&](Name name) { return !index.find(name); });
  if (unknown.empty()) return own;
  if (has_imagenets_classes(card)) return imagenet_spelt_as(own, names, origin);
  if (!std::ranges::all_of(own, [](Name name) { return integer_in(name).has_value(); })) {
    refuse("{} has classes that the model lacks ({}); the model knows its own ({}), so leave out `class_map`",
           origin, abridged(unknown), abridged(own));
  }
  if (names.size() != own.size() && std::ssize(names) != card.options.num_classes) {
    refuse(
        "{} has {} classes, and the model {}, with no names to match them by; write a line for each of the "
        "model's, in its order, with a placeholder for any that is unused",
        origin, names.size(), card.options.num_classes);
  }
  return names;
}

ClassNames labels_of_outputs(const ModelCard& card, Name type) {
  ClassNames labels = card.classes;
  for (std::string& label : labels) {
    if (type == "name" || !card.descriptions.contains(label)) continue;
    const Name definition = type.starts_with("detail") ? imagenet_definition(label) : "";
    label = fmt::format("{}{}{}", card.descriptions[label], definition.empty() ? "" : ": ", definition);
  }
  while (std::ssize(labels) < card.options.num_classes) labels.push_back(std::to_string(labels.size()));
  return labels;
}

}  // namespace sculler
