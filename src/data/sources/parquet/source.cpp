// Parquet files with a picture's file in each row, as the `datasets` library writes them.

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/system.h"
#include "data/classes.h"
#include "data/losses.h"
#include "data/names.h"
#include "data/sources/parquet/parquet.h"
#include "data/sources/shards.h"
#include "io/unicode.h"

namespace sculler {
namespace {

/// A repository on the hub has a folder for each of its variants, which often hold the same pictures.
void expect_one_variant(const FileTree& tree, const FilesBySplit& splits) {
  std::set<std::string> variants;
  for (const auto& [split, files] : splits) {
    for (const size_t file : files) {
      const std::string_view folder = folder_of(tree.paths[file]);
      const bool is_of_split = file_name_of(folder) == split || !split_in_name(file_name_of(folder)).empty();
      variants.emplace(is_of_split ? folder_of(folder) : folder);
    }
  }
  if (!tree.is_folder || variants.size() == 1) return;
  refuse(
      "{} has Parquet files in several folders ({}); add one of them to its name, or name the files by a "
      "pattern",
      tree.location, abridged({variants.begin(), variants.end()}));
}

std::optional<ParquetCells> text_column(const ParquetFiles& files,
                                        const std::function<bool(const ParquetFile::Column&)>& is_meant) {
  for (const ParquetFile::Column& column : columns_of(files)) {
    if (column.kind == ParquetFile::Kind::text && !column.is_list && is_meant(column))
      return read_cells(files, column);
  }
  return std::nullopt;
}

std::optional<ParquetCells> paths_of_rows(const ParquetFiles& files, const std::string& picture_field) {
  return text_column(files, [&](const ParquetFile::Column& column) {
    return column.field == picture_field ? column.leaf == "path"
                                         : column.field == "file_name" || column.field == "filename";
  });
}

/// The name that each picture had in its class's folder, or "".
std::vector<std::string> names_of_rows(const std::optional<ParquetCells>& paths, const LabelledRows& rows) {
  const Dataset& all = rows.dataset;
  std::vector<std::string> names(all.size);
  for (int64_t row = 0; paths && row < all.size; ++row) {
    const std::string path = paths->first_of(row);
    const bool has_class = !all.label_set && !all.values && !all.text && all.label(row) != kNoLabel;
    const bool lacks_folder = !path.empty() && (folder_of(path).empty() || path.starts_with('/'));
    names[row] = has_class && lacks_folder
                     ? fmt::format("{}/{}", rows.classes[all.label(row)], file_name_of(path))
                     : path;
  }
  return names;
}

std::optional<ParquetCells> splits_of_rows(const ParquetFiles& files, const FilesBySplit& splits,
                                           const DataOptions& options) {
  if (!options.val_fold.empty())
    refuse("`val_fold` is for label files; with Parquet, pass `folds` or `split_column`");
  if (options.split_column == "none" || (options.split_column.empty() && splits.size() > 1))
    return std::nullopt;
  std::optional<ParquetCells> cells =
      options.split_column.empty()
          ? text_column(files, [](const auto& column) { return column.field == "split"; })
          : read_cells(files, column_named(files, options.split_column, "`split_column`"));
  for (int64_t row = 0; cells && row < cells->rows(); ++row) {
    const std::string split = cells->first_of(row);
    const bool is_asked_for = !split.empty() && std::ranges::count(options.split_names, split) > 0;
    if (kind_of_split(split) != SplitKind::other || is_asked_for) continue;
    refuse(
        "the column '{}' has '{}', which names no split; pass `train_split` and `val_split`, or "
        "`split_column` none",
        cells->column.field, split);
  }
  return cells;
}

/// A split's rows in the order of their names, as a folder's pictures are. Each record's offset is its row.
Dataset named_rows(const Dataset& all, std::vector<Shard> shards, const std::string& split) {
  const auto names = std::make_shared<std::vector<std::string>>();
  std::vector<std::string> stored_names = name_uniquely(shards, split);
  std::vector<int64_t> stored_rows;
  for (const Shard& shard : shards)
    std::ranges::transform(shard.records, std::back_inserter(stored_rows), &ShardRecord::offset);
  std::vector<int64_t> rows;
  for (const size_t place : natural_order(stored_names)) {
    rows.push_back(stored_rows[place]);
    names->push_back(std::move(stored_names[place]));
  }
  Dataset dataset = subset(all, std::move(rows));
  dataset.name = [names](int64_t index) { return (*names)[index]; };
  return dataset;
}

void add_split(Data& data, const std::string& split, Dataset dataset, Losses& losses) {
  std::vector<int64_t> labelled;
  for (int64_t index = 0; index < dataset.size; ++index) {
    if (dataset.label(index) != kNoLabel) labelled.push_back(index);
  }
  if (labelled.empty()) {
    dataset.text = {};
    return data.unlabelled.set(split, without_labels(dataset));
  }
  if (dataset.label_set) return data.splits.set(split, dataset);
  for (int64_t index = 0; index < dataset.size; ++index)
    dataset.label(index) == kNoLabel ? losses.lose({dataset.name(index), "it has no label", split})
                                     : losses.keep(split);
  data.splits.set(split, subset(dataset, std::move(labelled)));
}

}  // namespace

std::optional<Data> read_parquet_files(const SharedTree& tree, const DataOptions& options) {
  const std::vector<size_t> found =
      find_containers(*tree, [](const std::string& path) { return extension_of(path) == "parquet"; });
  if (found.empty() || !tree->cache) return std::nullopt;
  const FilesBySplit splits = sort_shards(*tree, found, options);
  expect_one_variant(*tree, splits);
  std::vector<std::pair<std::string, size_t>> places;
  for (const auto& [split, own] : splits) {
    for (const size_t file : own) places.emplace_back(split, file);
  }
  ParquetFiles files(places.size());
  parallel_for(std::ssize(files), kScanThreads, [&](int64_t file) {
    files[file] = std::make_shared<ParquetFile>(tree->open(places[file].second));
  });

  const ParquetFile::Column picture = choose_picture_column(files, options);
  std::vector<ParquetCells> labels;
  for (const ParquetFile::Column& column : choose_label_columns(files, options))
    labels.push_back(read_cells(files, column));
  const std::optional<ParquetCells> paths = paths_of_rows(files, picture.field);
  LabelledRows rows = label_rows(parquet_pictures(files, picture, paths, *tree, options), labels, options);
  if (rows.dataset.size == 0) refuse("{} has no rows", tree->location);
  if (!options.group_column.empty()) {
    const auto groups = std::make_shared<const ParquetCells>(
        read_cells(files, column_named(files, options.group_column, "`group_column`")));
    rows.dataset.group = [groups](int64_t row) { return groups->first_of(row); };
  }

  std::vector<std::string> names = names_of_rows(paths, rows);
  const std::optional<ParquetCells> own_splits = splits_of_rows(files, splits, options);
  ShardsBySplit shards;
  for (int64_t file = 0, row = 0; file < std::ssize(files); ++file) {
    const std::string& path = tree->paths[places[file].second];
    for (const int64_t end = row + files[file]->rows(); row < end; ++row) {
      std::vector<Shard>& own = shards[own_splits ? own_splits->first_of(row) : places[file].first];
      if (own.empty() || own.back().path != path) own.push_back({path});
      own.back().records.push_back({.offset = row, .name = std::move(names[row])});
    }
  }
  Data data{.classes = rows.classes};
  Losses losses;
  for (auto& [split, own] : shards)
    add_split(data, split, named_rows(rows.dataset, std::move(own), split), losses);
  losses.settle("rows have no label", "label them", options, data.left_out);
  if (data.splits.empty()) data.classes.clear();
  return data;
}

}  // namespace sculler
