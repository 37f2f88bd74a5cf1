// Models that were recorded in PyTorch.

#include "base/errors.h"
#include "base/text.h"
#include "imported/replay.h"
#include "models/families.h"

namespace sculler {

Architecture imported_architecture(Name name, const ModelOptions& options) {
  const ModelGraph& graph = *options.graph;
  // It comes from a file, and goes into the names of files.
  const auto is_plain = [](unsigned char letter) {
    return letter == '_' || letter > 127 || std::isalnum(letter);
  };
  if (name.empty() || !std::ranges::all_of(name, is_plain))
    refuse("'{}' cannot name a model; use letters, digits and underscores", name);
  if (graph.info.classifier.empty() && options.head == "timm" && options.num_classes != graph.classes) {
    refuse(
        "{} gives {} numbers, and has no linear layer at its end that could give {}; pass `num_classes` {}, "
        "or change the module",
        name, graph.classes, options.num_classes, graph.classes);
  }
  if (options.drop_path > 0 && !graph.follows("drop_path"))
    refuse("{} has no drop path that `drop_path` could set; leave it out", name);
  if (options.drop_rate > 0 && options.head == "timm" && !graph.follows("drop"))
    refuse("{} has no dropout that `drop` could set; leave it out", name);

  Architecture architecture{
      .forward = [](Scope s, Tensor x,
                    const ModelOptions& chosen) { return imported::replay(*chosen.graph, s, x, chosen); },
      .info = graph.info,
      .default_drop_path = graph.default_drop_path,
      .poolings = {graph.global_pool},
      .settings = graph.settings.names()};
  Preprocessing& input = architecture.info.input;
  std::tie(input.channels, input.height, input.width) =
      std::tie(graph.input[0], graph.input[1], graph.input[2]);
  return architecture;
}

const Dict<Listing>& importable_architectures() {
  static const Dict<Listing> all = [] {
    const Dict<std::string> files{
#include <importable.inc>
    };
    Dict<Listing> listed;
    for (const Name line : pieces_of(files["importable"], "\n")) {
      const std::vector<Name> words = pieces_of(line, " ");
      if (words[0] != "#")
        listed.set(words[0],
                   {static_cast<int>(*integer_in(words[1])), std::string(words.size() > 2 ? words[2] : "")});
    }
    return listed;
  }();
  return all;
}

}  // namespace sculler
