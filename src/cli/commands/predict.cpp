#include "base/errors.h"
#include "cli/commands/scoring.h"

namespace sculler::cli {
namespace {

void declare_table(Flags& flags, TableOptions& table) {
  flags.add("--label-type", &table.label_type,
            "name; description, which is words for a synset; detailed; or none [description; in a "
            "submission, name]");
  flags.add("--include-index", &table.include_index, "Give each class's number too");
  flags.add("--fullname", &table.fullname, "Name each picture by its path in the data");
  flags.add("--keep-extension", &table.keep_extension, "Leave the extension on a submission's ids");
  flags.add("--results-dir", &table.results_dir, "The folder for the files");
  flags.add("--results-file", &table.results_file,
            "The name of the results [the model and the height, or submission]", {kCommon});
  flags.add("--results-format", &table.results_format,
            "csv, kaggle (id,label), json, json-records or json-split", {kCommon});
  flags.add("--results-separate-col", &table.results_separate_col, "Give each of the top k a column");
  flags.add("--filename-col", &table.filename_col, "The name of a column [filename, or id]");
  flags.add("--index-col", &table.index_col, "Of another");
  flags.add("--label-col", &table.label_col, "Of another");
  flags.add("--output-col", &table.output_col, "Of the last [the output's type]");
}

}  // namespace

Result predict(Call& call) {
  Flags& flags = call.flags;
  ScoringFlags scoring;
  PredictOptions options;
  TableOptions table;
  Repeated paths;
  Repeated checkpoints;
  bool no_console_results = false;
  scoring.declare(flags, /*of_labels=*/0);
  flags.add("--checkpoint", &checkpoints,
            "A model's folder or a file of weights; repeat it for an ensemble [the published weights]",
            {kCommon});
  flags.add("--flips", &options.flips, "Average each picture with its mirror image");
  flags.group("Data");
  flags.add("--path", &paths, "Pictures, folders or archives; also gs://, s3://, hf:// or https://",
            {kPerHost});
  flags.positional("PATH", "--path");
  flags.group("Output");
  flags.add("--topk", &options.topk,
            "How many classes to give; 0 gives every output in order [1; with several labels, all]",
            {kCommon});
  flags.add("--output-type", &options.output_type, "prob, logit, or embedding for what the classifier reads",
            {kCommon});
  flags.add("--heat-maps", &options.heat_maps,
            "A folder for pictures of where the model found each one's class", {kCommon});
  declare_table(flags, table);
  flags.add("--no-console-results", &no_console_results, "Only write the files");
  scoring.parse(flags);
  options.paths = paths.words;
  if (!paths.words.empty() && flags.overrides("--data-dir"))
    refuse("the pictures are given twice, as '{}' and by --data-dir", paths.words[0]);
  if (scoring.stored.model.empty() && checkpoints.words.empty())
    refuse("there is nothing to predict with; pass --checkpoint or --model");
  if (table.results_file.ends_with(".json") && !flags.given("--results-format"))
    table.results_format = {"json"};
  table.check(options);

  const Devices devices = scoring.device.open();
  std::vector<StoredModel> members;
  for (const std::string& checkpoint : checkpoints.words.empty() ? Words{""} : checkpoints.words) {
    scoring.stored.checkpoint = checkpoint;
    call.configure(members.emplace_back(scoring.load(scoring.stored, devices)).recipe);
  }
  const std::string stem = fmt::format("{}-{}", members[0].name, members[0].card.input.height);
  const Predictions predictions = predict_with(devices, std::move(members), scoring, options);
  if (devices.rank() != 0) return {};
  const Words files = table.write(predictions, stem);
  if (flags.wants_json() || !no_console_results)
    table.print(predictions, flags.wants_json() ? std::optional(files) : std::nullopt);
  return {};
}

}  // namespace sculler::cli
