#include "data/sources/shards.h"

#include <re2/re2.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/names.h"
#include "io/archive.h"
#include "io/patterns.h"
#include "io/unicode.h"

namespace sculler {
namespace {

/// Splits that are written as timm's WebDataset reader takes them: "train-{000..127}.tar|COUNT".
FilesBySplit splits_by_pattern(const FileTree& tree, const std::vector<size_t>& files,
                               const DataOptions& options) {
  FilesBySplit splits;
  for (const std::string& split : std::set(options.split_names.begin(), options.split_names.end())) {
    const std::string pattern = split.substr(0, split.find('|'));
    if (!is_pattern(pattern) && !archive_stem(pattern)) continue;
    for (const std::string& name : expand_braces(pattern)) {
      const size_t before = splits[split].size();
      std::ranges::copy_if(files, std::back_inserter(splits[split]),
                           [&](size_t file) { return matches_wildcards(name, tree.paths[file]); });
      if (splits[split].size() == before) refuse("{} has no shard {}", tree.location, name);
    }
  }
  return splits;
}

/// The split that a shard's path names: one that was asked for, or one of the usual.
std::string split_of_shard(const std::string& path, const DataOptions& options) {
  for (const std::string& split : options.split_names) {
    if (split.empty() || kind_of_split(split) != SplitKind::other) continue;
    if (RE2::PartialMatch(path, "(^|[-/_.])" + RE2::QuoteMeta(split) + "[-/.]")) return split;
  }
  return split_word_in(path);
}

/// TensorFlow Datasets writes each split's name in its shards', as in svhn-extra.tfrecord-00000-of-00008. So
/// does `datasets`, as in extra-00000-of-00002.parquet.
bool is_of_another_split(const std::string& path) {
  static const RE2 name(R"((-\w+\.tfrecord-\d+-of-\d+|\w-\d+-of-\d+(-\w+)?\.parquet)$)", RE2::Latin1);
  return RE2::PartialMatch(path, name);
}

/// One split's records, in the order of their names, so that it does not depend on how they were sharded.
struct ShardedSplit {
  struct Entry {
    const Shard* shard;
    const ShardRecord* record;
    int64_t place;
  };
  std::vector<Shard> shards;
  std::vector<Entry> entries{};

  ShardedSplit(std::vector<Shard> all, const std::string& split) : shards(std::move(all)) {
    std::vector<Entry> stored;
    int64_t bytes_before = 0;
    for (const Shard& shard : shards) {
      for (const ShardRecord& record : shard.records)
        stored.push_back({&shard, &record, bytes_before + record.offset});
      bytes_before += shard.file.size;
    }
    for (const size_t place : natural_order(name_uniquely(shards, split))) entries.push_back(stored[place]);
  }
};

Dataset dataset_of_split(const std::shared_ptr<const ShardedSplit>& split,
                         const std::function<Array(const Array&)>& picture_in) {
  Dataset dataset{.size = std::ssize(split->entries)};
  dataset.name = [split](int64_t index) { return split->entries[index].record->name; };
  dataset.read = [split, picture_in](int64_t index) {
    const auto& [shard, record, place] = split->entries[index];
    if (record->size == kNoPicture) refuse("the sample has a label and no picture");
    return Sample{.encoded = picture_in(shard->file.read(record->offset, record->size))};
  };
  dataset.place = [split](int64_t index) { return split->entries[index].place; };
  dataset.checksum = [split](int64_t index) { return split->entries[index].record->checksum; };
  if (split->shards[0].file.prefetch) {
    dataset.prefetch = [split](int64_t index) {
      const auto& [shard, record, place] = split->entries[index];
      if (shard->file.prefetch && record->size != kNoPicture)
        shard->file.prefetch(record->offset, record->size);
    };
  }
  return dataset;
}

/// The names that records give to class numbers, where they give each number one of its own.
std::vector<std::string> names_of_numbers(const ShardsBySplit& splits) {
  std::map<int64_t, std::string> by_number;
  std::set<std::string_view> distinct;
  for (const auto& [split, shards] : splits) {
    for (const Shard& shard : shards) {
      for (const ShardRecord& record : shard.records) {
        if (!record.number || *record.number < 0) continue;
        if (by_number.emplace(*record.number, record.class_name).first->second != record.class_name)
          return {};
        distinct.insert(record.class_name);
      }
    }
  }
  const bool whole = !by_number.empty() && by_number.rbegin()->first + 1 == std::ssize(by_number);
  if (!whole || distinct.size() != by_number.size() || distinct.contains("")) return {};
  ClassCollector classes;
  for (const auto& [number, name] : by_number) classes.add(name);
  return classes.names();
}

}  // namespace

FilesBySplit sort_shards(const FileTree& tree, const std::vector<size_t>& files, const DataOptions& options) {
  FilesBySplit splits = splits_by_pattern(tree, files, options);
  std::set<size_t> taken;
  for (const auto& [split, own] : splits) taken.insert(own.begin(), own.end());
  std::vector<size_t> sorted;
  std::vector<std::string> unsorted;
  for (const size_t file : files) {
    if (taken.contains(file)) continue;
    const std::string split = split_of_shard(tree.paths[file], options);
    if (split.empty()) {
      unsorted.push_back(tree.paths[file]);
    } else {
      splits[split].push_back(file);
      sorted.push_back(file);
    }
  }
  // Shards that were named one by one are the data, whichever split they belong to.
  const bool is_one_split = splits.empty() || (!tree.is_folder && splits.size() == 1 && taken.empty());
  static const RE2 takes_every_number(R"((^|\D)\*)", RE2::Latin1);
  if (taken.empty() && (tree.is_folder || RE2::PartialMatch(tree.location, takes_every_number)))
    refuse_missing_shards(tree, is_one_split ? files : sorted);
  if (is_one_split) return {{"all", files}};
  if (unsorted.empty()) return splits;
  if (taken.empty() && !std::ranges::all_of(unsorted, is_of_another_split)) {
    refuse(
        "{} has shards that belong to no split: {}; put train, val or test in their names, or name the "
        "splits "
        "with `train_split` and `val_split`, or the shards to use by a pattern",
        tree.location, abridged(unsorted));
  }
  logging::info("Not reading {}; name them with `train_split`, `val_split` or `split` to use them",
                abridged(unsorted));
  return splits;
}

std::vector<std::string> name_uniquely(std::vector<Shard>& shards, const std::string& split) {
  std::set<std::string_view> seen;
  bool repeats = false;
  for (const Shard& shard : shards) {
    for (const ShardRecord& record : shard.records) repeats = !seen.insert(record.name).second || repeats;
  }
  std::vector<std::string> names;
  const auto name_of_number = names_by_number(split);
  for (Shard& shard : shards) {
    std::map<std::string, int> counts;
    for (ShardRecord& record : shard.records) {
      if (record.name.empty()) {
        record.name = name_of_number(std::ssize(names));
      } else if (repeats) {
        record.name = shard.path + "/" + numbered_name(record.name, ++counts[record.name]);
      }
      names.push_back(record.name);
    }
  }
  return names;
}

ShardsBySplit scan_shards(const FileTree& tree, const std::vector<size_t>& files, const ShardScanner& scan,
                          const DataOptions& options) {
  ShardsBySplit splits;
  for (const auto& [split, own] : sort_shards(tree, files, options)) {
    std::vector<Shard>& shards = splits[split];
    shards.resize(own.size());
    std::atomic<int> done = 0;
    const std::vector<size_t>& places = own;
    parallel_for(std::ssize(places), kScanThreads, [&](int64_t place) {
      Shard& shard = shards[place];
      shard = {tree.paths[places[place]], tree.open(places[place])};
      shard.records = scan(shard.file);
      for (ShardRecord& record : shard.records) {
        if (options.ignores_labels) record = {record.offset, record.size, record.name};
      }
      logging::show_status(fmt::format("Indexing shards: {} of {}", ++done, places.size()));
    });
    logging::show_status("");
  }
  return splits;
}

Data data_of_shards(ShardsBySplit shards, const std::function<Array(const Array&)>& picture_in,
                    std::vector<std::string> class_names) {
  if (class_names.empty()) class_names = names_of_numbers(shards);
  Dict<Dataset> numbered;
  Dict<NamedSplit> named;
  bool any_word = false;
  for (auto& [name, own] : shards) {
    const auto split = std::make_shared<const ShardedSplit>(std::move(own), name);
    if (split->entries.empty()) refuse("{} has no pictures", split->shards[0].file.name);
    ClassCollector classes;
    std::vector<int32_t> numbers;
    std::vector<int32_t> places;
    const ShardRecord* without_label = nullptr;
    for (const auto& [shard, record, place] : split->entries) {
      numbers.push_back(std::clamp<int64_t>(record->number.value_or(kNoLabel), INT32_MIN, INT32_MAX));
      if (numbers.back() < 0 && record->class_name.empty()) {
        without_label = record;
        continue;
      }
      any_word = any_word || !record->number;
      places.push_back(classes.add(record->number ? std::to_string(*record->number) : record->class_name));
    }
    if (without_label && !places.empty())
      refuse("{} has no label, though others in the split '{}' do", without_label->name, name);
    const Dataset dataset = dataset_of_split(split, picture_in);
    numbered.set(name, with_labels(dataset, numbers));
    named.set(name, {with_labels(dataset, places), classes.names()});
  }
  return any_word ? merge_classes(named) : number_classes(numbered, class_names);
}

}  // namespace sculler
