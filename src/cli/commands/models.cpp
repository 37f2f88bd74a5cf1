#include <fnmatch.h>

#include "base/errors.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "models/families.h"

namespace sculler::cli {

Result models(Call& call) {
  Flags& flags = call.flags;
  std::string pattern;
  flags.add("--filter", &pattern, "A part of a name, or a whole one with the wildcards * ? and [...]");
  flags.positional("PATTERN", "--filter");
  flags.parse();
  const std::string glob = pattern.find_first_of("*?[") == std::string::npos ? "*" + pattern + "*" : pattern;

  constexpr auto kRow = "{:<46}{:>5}  {:<8}{}\n";
  Result result{{{"models", Json::array()}}, fmt::format(kRow, "model", "size", "kind", "default weights")};
  Dict<Listing> all;
  for (const auto& [name, built_in] : architectures())
    all.set(name, {built_in.info.input.width, built_in.default_tag});
  for (const auto& [name, listing] : importable_architectures()) {
    if (!all.contains(name)) all.set(name, listing);
  }
  for (const auto& [name, listing] : all) {
    if (fnmatch(glob.c_str(), name.c_str(), 0) != 0) continue;
    const std::string& tag = listing.default_tag;
    const bool is_native = architectures().contains(name);
    result.json["models"].push_back({{"name", name},
                                     {"img_size", listing.size},
                                     {"pretrained", tag.empty() ? Json() : Json(tag)},
                                     {"native", is_native}});
    result.text +=
        fmt::format(kRow, name, listing.size, is_native ? "native" : "import", tag.empty() ? "-" : tag);
  }
  if (result.json["models"].empty()) {
    const std::string hint = did_you_mean(pattern, all.names());
    refuse("no model matches {}{}", pattern, hint.empty() ? "; leave it out to list them all" : hint);
  }
  return result;
}

}  // namespace sculler::cli
