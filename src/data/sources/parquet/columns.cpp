#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/system.h"
#include "base/text.h"
#include "data/sources/parquet/parquet.h"
#include "data/sources/shards.h"
#include "io/unicode.h"

namespace sculler {
namespace {

using ParquetColumns = std::vector<ParquetFile::Column>;

bool holds_pictures(const ParquetFile::Column& column) {
  return column.kind == ParquetFile::Kind::bytes && !column.is_list;
}

bool holds_labels(const ParquetFile::Column& column) {
  return column.kind != ParquetFile::Kind::bytes && column.kind != ParquetFile::Kind::other;
}

/// The schema has levels of its own for a list, and `datasets` one for a picture's bytes.
std::string name_of_column(const ParquetFile::Column& column) {
  const bool is_whole = column.leaf == column.field || column.leaf == "element" || column.leaf == "item" ||
                        column.leaf == "bytes";
  return is_whole ? column.field : column.field + "." + column.leaf;
}

template <class Test>
ParquetColumns columns_that(ParquetColumns columns, Test passes) {
  std::erase_if(columns, std::not_fn(passes));
  return columns;
}

ParquetColumns columns_called(const ParquetColumns& columns, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    ParquetColumns found = columns_that(
        columns, [&](const auto& column) { return lower_case(name_of_column(column)) == lower_case(name); });
    if (!found.empty()) return found;
  }
  return {};
}

std::string listed(const ParquetColumns& columns) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), name_of_column);
  return names.empty() ? "none" : abridged(names, 20);
}

/// Those of a ClassLabel, or of a list of them.
std::vector<std::string> class_names_of(const ParquetFile& file, const ParquetFile::Column& column) {
  const nlohmann::json all = nlohmann::json::parse(file.description(), nullptr, false);
  const auto inside = [](const nlohmann::json& outer, const std::string& key) {
    const nlohmann::json& one = outer.is_array() && outer.size() == 1 ? outer[0]
                                : outer.contains("feature")           ? outer["feature"]
                                                                      : outer;
    return one.contains(key) ? one[key] : nlohmann::json();
  };
  nlohmann::json feature = inside(inside(inside(all, "info"), "features"), column.field);
  if (name_of_column(column) != column.field) feature = inside(feature, column.leaf);
  std::vector<std::string> names;
  std::map<std::string, int> counts;
  for (const nlohmann::json& entry : inside(feature, "names")) {
    const std::string name = entry.is_string() ? nfc(entry.get<std::string>()) : entry.dump();
    names.push_back(++counts[name] == 1 ? name : fmt::format("{} ({})", name, counts[name]));
  }
  return names;
}

ParquetCells cells_of_file(const ParquetFile& file, const ParquetFile::Column& column) {
  ParquetCells cells;
  const int place = place_of_column(file, column);
  int64_t rows_before = 0;
  for (int group = 0; place >= 0 && group < file.groups(); ++group) {
    const ParquetFile::Kind kind = file.columns()[place].kind;
    file.read(group, place, [&](const ParquetFile::Value& value) {
      cells.starts.resize(rows_before + value.row + 1, cells.values.size());
      cells.values.push_back(value.bytes                       ? std::string(value.bytes, value.size)
                             : kind == ParquetFile::Kind::text ? ""
                             : kind == ParquetFile::Kind::real ? fmt::format("{}", value.real)
                                                               : std::to_string(value.integer));
    });
    rows_before += file.chunk(group, place).rows;
  }
  cells.starts.resize(file.rows() + 1, cells.values.size());
  return cells;
}

}  // namespace

int place_of_column(const ParquetFile& file, const ParquetFile::Column& column) {
  const auto found = std::ranges::find_if(file.columns(), [&](const ParquetFile::Column& own) {
    return name_of_column(own) == name_of_column(column) && holds_pictures(own) == holds_pictures(column) &&
           holds_labels(own) == holds_labels(column);
  });
  return found == file.columns().end() ? -1 : static_cast<int>(found - file.columns().begin());
}

ParquetColumns columns_of(const ParquetFiles& files) {
  Dict<ParquetFile::Column> by_name;
  for (const auto& file : files) {
    for (const ParquetFile::Column& column : file->columns()) {
      if (column.kind != ParquetFile::Kind::other) by_name.set(name_of_column(column), column);
    }
  }
  ParquetColumns columns;
  for (const auto& [name, column] : by_name) columns.push_back(column);
  return columns;
}

ParquetFile::Column choose_picture_column(const ParquetFiles& files, const DataOptions& options) {
  const ParquetColumns all = columns_that(columns_of(files), holds_pictures);
  const ParquetColumns chosen = !options.input_key.empty() ? columns_called(all, {options.input_key})
                                : all.size() == 1          ? all
                                                           : columns_called(all, {"image", "img"});
  if (chosen.size() == 1) return chosen[0];
  if (all.empty()) {
    refuse(
        "no column of {} holds pictures' files (it has {}); `sculler.pack` in Python takes arrays and paths",
        files[0]->blob().name, listed(columns_of(files)));
  }
  refuse("name the column of {} that has the pictures with `input_key`: {}", files[0]->blob().name,
         listed(all));
}

ParquetFile::Column column_named(const ParquetFiles& files, const std::string& name, Name option) {
  const ParquetColumns all = columns_that(columns_of(files), holds_labels);
  ParquetColumns found =
      columns_that(all, [&](const auto& column) { return name_of_column(column) == name; });
  if (found.empty()) found = columns_called(all, {name});
  if (found.size() != 1)
    refuse("{} is '{}', and {} has the columns {}; name one of them", option, name, files[0]->blob().name,
           listed(all));
  return found[0];
}

ParquetColumns choose_label_columns(const ParquetFiles& files, const DataOptions& options) {
  ParquetColumns chosen;
  if (options.ignores_labels) return chosen;
  for (const std::string& key : options.target_keys)
    chosen.push_back(column_named(files, key, "`target_keys`"));
  if (!chosen.empty()) return chosen;

  const ParquetColumns all = columns_that(columns_of(files), holds_labels);
  if (options.transcripts) chosen = columns_called(all, {"text"});
  if (chosen.empty()) chosen = columns_called(all, {"label", "labels"});
  const auto has_class_names = [&](const ParquetFile::Column& column) {
    return std::ranges::any_of(files,
                               [&](const auto& file) { return !class_names_of(*file, column).empty(); });
  };
  if (chosen.empty()) chosen = columns_that(all, has_class_names);
  if (chosen.empty()) chosen = columns_called(all, {"target", "class", "category", "tags"});
  if (chosen.size() == 1) return chosen;
  if (!options.need_labels && chosen.empty()) return {};
  refuse("name the column of {} that has the labels with `target_keys`: {}", files[0]->blob().name,
         listed(chosen.empty() ? all : chosen));
}

ParquetCells read_cells(const ParquetFiles& files, const ParquetFile::Column& column) {
  std::vector<ParquetCells> parts(files.size());
  parallel_for(std::ssize(files), kScanThreads,
               [&](int64_t file) { parts[file] = cells_of_file(*files[file], column); });
  ParquetCells cells{.column = column};
  for (size_t file = 0; file < files.size(); ++file) {
    ParquetCells part = std::move(parts[file]);
    for (const size_t end : std::span(part.starts).subspan(1))
      cells.starts.push_back(cells.values.size() + end);
    std::ranges::move(part.values, std::back_inserter(cells.values));

    const std::vector<std::string> names = class_names_of(*files[file], column);
    if (cells.class_names.empty()) cells.class_names = names;
    if (names.empty() || names == cells.class_names) continue;
    refuse("{} numbers other classes ({}) than the files before it ({}); write them all with one ClassLabel",
           files[file]->blob().name, abridged(names), abridged(cells.class_names));
  }
  cells.column.field = name_of_column(column);
  return cells;
}

}  // namespace sculler
