#include <filesystem>

#include "base/text.h"
#include "cli/options/options.h"

namespace sculler::cli {
namespace {

std::vector<std::string> comma_separated(const std::string& text) {
  const std::vector<std::string_view> pieces = pieces_of(text, ",");
  return {pieces.begin(), pieces.end()};
}

}  // namespace

void declare_source(Flags& flags, DataSource& data, unsigned of_labels) {
  DataOptions& options = data.options;
  flags.group("Data");
  flags.add("--data-dir", &data.data_dir,
            "A folder, archive, pack or pattern of shards; also gs://, s3://, hf:// or https://",
            {.is = kMayChange | kPerHost, .also = "--data_dir --datadir"});
  flags.add("--dataset", &options.dataset,
            "timm's name of the data there: torch/cifar10, hfds/OWNER/NAME, tfds/NAME:VERSION, wds/...",
            {.also = "-d"});
  flags.add("--dataset-download", &options.dataset_download,
            "Fetch torch/mnist, fashion_mnist, cifar10, cifar100 or pets", {kMayChange});
  flags.add("--class-map", &options.class_map,
            "A text file with one class on each line, in the model's order", {kMayChange});
  flags.add("--channels", &options.picked_channels,
            "Which of a picture's channels, from 1, are its grey, or its red, green and blue [the model's]",
            {.sets = "picked_channels"});
  flags.add("-j,--workers", &data.loading.workers,
            "Threads that load pictures [every core]; batches do not depend on it",
            {.is = kIncidental | kPerHost, .also = "--num-worker --num-workers", .sets = "threads"});
  const auto take_size = [&](const std::string& size) {
    options.disk_cache_bytes =
        size == "auto" ? std::nullopt : std::optional(parse_size(size, "--disk-cache"));
  };
  flags.add_for(take_size, "--disk-cache", std::string("auto"),
                "Disk space for remote data and Parquet: auto, or a size such as 50G",
                {.is = kIncidental | kPerHost, .sets = "disk_cache_bytes"});
  flags.add("--max-bad-files", &options.max_bad_files,
            "Stop if a split has more unreadable or unlabelled pictures than this [1% to 5%]", {kMayChange});

  flags.group("Labels (by default, each picture's folder)");
  const auto take_files = [&](const std::string& files) {
    std::error_code ignored;
    options.labels = std::filesystem::exists(files, ignored) ? Words{files} : comma_separated(files);
  };
  flags.add_for(take_files, "--labels", std::string(),
                "A CSV or TSV file of pictures and labels, or several with commas between",
                {of_labels | kMayChange});
  flags.add_for([&](const std::string& keys) { options.target_keys = comma_separated(keys); },
                "--target-key,--label-column", std::string(),
                "Its column, or a shard's key, with the label; or A,B,C",
                {.is = of_labels, .sets = "target_keys"});
  flags.add("--label-regex", &options.label_regex,
            "The label is this pattern's first group in the file's name", {of_labels});
  flags.add("--input-key,--id-column", &options.input_key,
            "The column, or a shard's key, that has the picture");
  flags.add("--label-delim", &options.label_delim, "What parts several labels in a cell, or none");
  flags.add("--label-offset", &options.label_offset, "Added to class numbers: -1 for labels counted from 1");
  flags.add("--split-column", &options.split_column,
            "The column with split names, folds, or true for validation; or none");
  flags.add("--val-fold", &options.val_fold, "The fold to validate on [the first]");
  flags.add("--group-column", &options.group_column,
            "Hold out whole groups, such as patients, by this column");
  flags.group("Data");
}

void declare_loading(Flags& flags, Loading& loading) {
  flags.add("--cache", &loading.cache, "Memory for decoded pictures: auto, off, or a size such as 8G",
            {kIncidental | kPerHost});
  flags.add("--shuffle", &loading.shuffle, "full, blocks, or auto, which is blocks for large remote data");
}

void declare_splits(Flags& flags, SplitOptions& splits) {
  flags.add("--train-split", &splits.train_split, "The split to train on");
  flags.add("--val-split", &splits.val_split,
            "The split to validate on; the training split to hold out a share of it, or '' for none");
  flags.add("--val-fraction", &splits.val_fraction,
            "The share of each class to hold out when there is no such split", {kCommon | kOfRun});
  flags.add("--folds", &splits.folds,
            "Cross-validate: cut the training split into this many folds, with a run that validates on each",
            {kCommon | kOfRun});
  flags.add("--fold", &splits.fold, "Make only the run for this one of them, from 0", {kOfRun});
  flags.add("--train-num-samples", &splits.train_num_samples, "End each epoch after this many images");
  flags.add("--val-num-samples", &splits.val_num_samples,
            "Validate on only this many, from all over the split", {kOfRun});
}

}  // namespace sculler::cli
