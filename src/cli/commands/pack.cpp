#include "data/pack/pack.h"

#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/options/options.h"
#include "data/names.h"

namespace sculler::cli {
namespace {

// A pack has no place for groups, so they are held out before it is written.
void hold_out_before_packing(Data& data, double fraction, uint64_t seed) {
  const std::string name = data.has_splits() ? find_split(data, "train") : "all";
  if (!data.splits.contains(name) || kind_of_split(find_split(data, "validation")) == SplitKind::validation) {
    refuse("--val-fraction and --group-column need data that has labels and no validation split");
  }
  const HeldOut parts = hold_out(data.splits[name], fraction, seed);
  logging::info("Holding out {} of the {} images for validation.", parts.validation.size,
                data.splits[name].size);
  Dict<Dataset> splits{{"train", parts.train}, {"validation", parts.validation}};
  for (const auto& [other, dataset] : data.splits) {
    if (other != name) splits.set(other, dataset);
  }
  data.splits = splits;
}

}  // namespace

Result pack(Call& call) {
  Flags& flags = call.flags;
  DataSource source;
  SplitOptions splits;
  PackOptions options;
  std::string output;
  std::string shard_size = "128M";
  std::optional<double> val_fraction;
  int seed = 42;
  declare_source(flags, source);
  flags.positional("DATA", "--data-dir");
  flags.add("--train-split", &splits.train_split,
            "A folder to pack as a split, besides those with the usual names");
  flags.add("--val-split", &splits.val_split, "Another such folder");
  flags.add("--val-fraction", &val_fraction,
            "Hold out this share of each class, and pack it as the validation split");
  flags.add("--seed", &seed, "Decides which images are held out");
  flags.group("Packing", kCommon);
  flags.add("--output", &output,
            "A new folder, also at gs:// or s3://; repeat the command to finish an interrupted pack");
  flags.positional("OUT", "--output");
  flags.add("--format", &options.format, "tiles, tfrecord or webdataset");
  flags.add("--max-side", &options.max_side,
            "Shrink larger pictures to this many pixels, losing detail; 0 keeps them");
  flags.add("--shard-size", &shard_size, "About how large each shard is", {.sets = "shard_bytes"});
  flags.parse();
  if (output.empty()) refuse("there is nowhere to write; run sculler pack DATA OUT");
  options.shard_bytes = parse_size(shard_size, "--shard-size");
  options.threads = source.loading.threads();
  options.max_bad_files = source.options.max_bad_files;

  source.options.need_labels = false;
  source.options.split_names = {splits.train_split, splits.val_split};
  Data data = source.open();
  for (const auto& [flag, split] :
       {std::pair{"--train-split", splits.train_split}, {"--val-split", splits.val_split}}) {
    if (kind_of_split(split) == SplitKind::other && !data.splits.contains(split) &&
        !data.unlabelled.contains(split)) {
      refuse("{} is '{}', and the data has no such folder; correct it, or leave it out", flag, split);
    }
  }
  if (val_fraction || !source.options.group_column.empty())
    hold_out_before_packing(data, val_fraction.value_or(splits.val_fraction), seed);
  for (const std::string& name : data.unlabelled.names())
    logging::info("The split '{}' has no labels.", name);
  const PackSummary summary = write_pack(data, output, options);

  Json skipped = Json::array();
  for (const BadFile& file : summary.skipped)
    skipped.push_back({{"file", file.file}, {"reason", logging::spelled(file.reason)}});
  return {
      {{"samples", summary.samples},
       {"bytes", summary.bytes},
       {"source_bytes", summary.source_bytes},
       {"skipped", skipped},
       {"output", output}},
      fmt::format("{} images in {}, from {}; {} bad files skipped\n", summary.samples,
                  format_bytes(summary.bytes), format_bytes(summary.source_bytes), summary.skipped.size())};
}

}  // namespace sculler::cli
