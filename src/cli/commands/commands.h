#pragma once

#include <nlohmann/json.hpp>

#include "cli/parse/flags.h"
#include "sculler/train/recipe.h"

namespace sculler::cli {

using Json = nlohmann::ordered_json;

struct Call {
  Flags flags;
  std::function<void(Recipe&)> configure;  ///< An App's changes to what the flags give.
  std::string program{};                   ///< As it was called.
};

/// What a command prints on standard output, with --json and without, and how it exits.
struct Result {
  Json json;
  std::string text;
  int status = 0;
};

// Each declares its flags, parses them and does its work.
Result train(Call& call);
Result validate(Call& call);
Result predict(Call& call);
Result export_model(Call& call);
Result import_module(Call& call);
Result report(Call& call);
Result find_lr(Call& call);
Result inspect(Call& call);
Result audit(Call& call);
Result pack(Call& call);
Result compile(Call& call);
Result bench_input(Call& call);
Result bench_step(Call& call);
Result bench_inference(Call& call);
Result launch(Call& call);
Result completion(Call& call);
Result models(Call& call);
Result devices(Call& call);

/// Indented JSON. Bytes that are not UTF-8, which a file's name may have, become U+FFFD.
std::string to_text(const Json& json, int indent = 2);

}  // namespace sculler::cli
