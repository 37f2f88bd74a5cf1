#include "base/errors.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/options/options.h"
#include "io/storage.h"

namespace sculler::cli {

Result import_module(Call& call) {
  Flags& flags = call.flags;
  std::string source;
  std::string output;
  ImportOptions options;
  InputOptions input;
  ShapeOptions shape;
  int seed = static_cast<int>(options.seed);
  flags.group("Importing", kCommon);
  flags.add("--model", &source,
            "A name in timm, or FILE.py:FUNCTION or PACKAGE:FUNCTION, which returns a module");
  flags.positional("MODEL", "--model");
  flags.add("--output", &output, "A new folder");
  flags.positional("OUT", "--output");
  flags.add("--pretrained", &options.pretrained,
            "Take timm's published weights; for a function, say that its module has been trained");
  flags.add("--num-classes", &options.num_classes,
            "Given to timm or to the function; training can change it");
  flags.add("--gp", &shape.gp, "timm's pooling before the classifier", {.sets = "global_pool"});
  flags.add("--model-kwargs", &shape.model_kwargs, "Numbers that are given to timm or to the function");
  flags.add("--seed", &seed, "For the first weights");
  declare_input(flags, input);
  flags.parse();
  if (source.empty() || output.empty())
    refuse(
        "name a model and a folder: sculler import densenet121 OUT, or sculler import FILE.py:FUNCTION OUT");
  if (!Storage().is_vacant(output)) refuse("{} is not empty; name another folder, or delete it", output);
  Storage().expect_writable(output + "/config.json");

  const ModelCard asked = shape.apply({.input = {.height = 0, .width = 0}});
  if (asked.input.height > 0 && !input.img_size) input.img_size = asked.input.height;
  const Preprocessing given = input.apply({});
  if (input.in_chans || !input.input_size.empty()) options.channels = given.channels;
  if (input.img_size || !input.input_size.empty())
    std::tie(options.height, options.width) = std::tie(given.height, given.width);
  options.global_pool = asked.options.global_pool;
  options.settings = asked.options.settings;
  options.seed = seed;

  Checkpoint imported = import_model(source, options);
  ModelCard& card = *imported.card;
  card.input = input.apply(card.input);
  write_model_folder(output, imported);
  const Preprocessing& size = card.input;
  return {{{"output", output},
           {"model", card.architecture},
           {"input_size", {size.channels, size.height, size.width}}},
          fmt::format("{} holds {} for {}x{} pictures.\nNext: {} train DATA --model {}{}\n", output,
                      card.architecture, size.width, size.height, shell_word(call.program),
                      shell_word("local-dir:" + output), options.pretrained ? " --pretrained" : "")};
}

}  // namespace sculler::cli
