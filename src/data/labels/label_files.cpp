#include <algorithm>
#include <map>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "data/labels/label_table.h"
#include "data/names.h"
#include "io/unicode.h"

namespace sculler {
namespace {

/// A label on each line and no names, as ImageNet's validation set has them: for the one folder that has as
/// many pictures, in the order of their names.
Labelling label_by_order(std::string_view text, const LabelFile& source, const FileTree& tree,
                         const std::vector<size_t>& pictures, const PictureFinder& finder) {
  const std::vector<TableRow> rows = parse_table(text, ' ');
  if (rows.empty()) refuse("it is empty");
  if (rows.size() == 1) refuse("it has only one line, which names no picture");
  std::set<std::string_view> labels;
  for (const TableRow& row : rows) labels.insert(row[0]);
  const auto is_one_word = [](const TableRow& row) {
    return row.cells.size() == 1 && row[0].find_first_of(",;\t|") == std::string_view::npos;
  };
  if (const std::string_view last = rows.back()[0];
      finder.knows(last.substr(0, last.find_first_of(",;\t|"))) && labels.size() == rows.size())
    refuse("it names pictures, and has no column of labels beside their names");
  if (!std::ranges::all_of(rows, is_one_word) || labels.size() == rows.size()) {
    refuse("it needs a column of labels and one that names pictures such as {}, but line {} begins with '{}'",
           tree.paths[pictures[0]], rows.back().line, rows.back()[0].substr(0, 80));
  }

  std::map<std::string_view, std::vector<size_t>> folders;
  for (const size_t file : pictures) folders[folder_of(tree.paths[file])].push_back(file);
  std::erase_if(folders, [&](const auto& folder) { return folder.second.size() != rows.size(); });
  if (folders.size() > 1 && !source.split.empty()) {
    std::erase_if(folders, [&](const auto& folder) {
      return kind_of_split(split_in_path(folder.first)) != kind_of_split(source.split);
    });
  }
  if (folders.size() != 1) {
    refuse(
        "it has {} labels and no names, but {} folders have just that many pictures; add a column with each "
        "picture's name",
        rows.size(), folders.size());
  }
  const std::vector<size_t>& files = folders.begin()->second;
  logging::info("Giving the labels to the pictures in the order of their names, from {}",
                tree.paths[files[0]]);
  Labelling labelling;
  for (size_t row = 0; row < rows.size(); ++row)
    labelling.rows.push_back({.file = files[row], .labels = rows[row].cells, .line = rows[row].line});
  return labelling;
}

/// Leaves one row for each picture that has a label.
void settle_rows(Labelling& labelling, const FileTree& tree) {
  std::map<size_t, LabelRow> by_file;
  for (const LabelRow& row : labelling.rows) {
    if (row.is_blank || (row.labels.empty() && !labelling.multi_label)) {
      labelling.blank.push_back(row);
      continue;
    }
    const auto [entry, added] = by_file.emplace(row.file, row);
    LabelRow& first = entry->second;
    if (added) continue;
    if (first.split != row.split) {
      refuse("{} is in the splits '{}' (line {}) and '{}' (line {}); keep it in one", tree.paths[row.file],
             first.split, first.line, row.split, row.line);
    }
    if (first.text != row.text) {
      refuse("{} reads '{}' on line {} and '{}' on line {}; keep one", tree.paths[row.file], first.text,
             first.line, row.text, row.line);
    }
    if (labelling.multi_label) {
      first.labels.insert(first.labels.end(), row.labels.begin(), row.labels.end());
    } else if (first.labels != row.labels) {
      refuse(
          "{} is '{}' on line {} and '{}' on line {}; keep one, or pass `label_delim` if it may have several "
          "labels",
          tree.paths[row.file], first.labels[0], first.line, row.labels[0], row.line);
    }
  }
  labelling.rows.clear();
  for (auto& [file, row] : by_file) labelling.rows.push_back(std::move(row));
  if (labelling.rows.empty()) refuse("no picture has a label");
}

/// Rows without their pictures, each with the split and the class that it would have had.
void note_lost_rows(const LabelTable& table, const LabelFile& source, std::optional<size_t> split_column,
                    const std::vector<size_t>& label_columns, const PictureFinder& finder,
                    Labelling& labelling) {
  if (table.unmatched.empty()) return;
  std::map<std::string_view, std::string> splits;
  for (size_t row = 0; split_column && row < table.rows.size(); ++row)
    splits.emplace(table.rows[row][*split_column], labelling.rows[row].split);
  for (const auto& [row, neighbour] : table.unmatched) {
    LostRow lost{.id = std::string(row[table.id_column]),
                 .place = fmt::format("line {} of {}", row.line, source.shown),
                 .neighbour = neighbour};
    if (label_columns.size() == 1) lost.label = plain_number(row[label_columns[0]]);
    const std::string folder = split_in_path(folder_of(lost.id));
    if (split_column) {
      const std::string_view cell = row[*split_column];
      lost.split = splits.contains(cell) ? splits[cell] : split_in_name(cell);
    } else if (!folder.empty() && kind_of_split(folder) != finder.split_of(neighbour) &&
               finder.split_of(neighbour) != SplitKind::other) {
      lost.split = folder;
    }
    labelling.lost.push_back(std::move(lost));
  }
}

/// A label file whose rows have their pictures and splits. A table's labels are not read yet, since any one
/// file's decimals make numbers of all.
struct OpenLabelFile {
  Labelling labelling{};
  std::optional<LabelTable> table{};
  SplitColumns splits{};
  DataOptions options{};

  bool has_values() const {
    if (!table) return are_values(labelling, options);
    return may_be_values(options) &&
           (options.numbers.has_value() || has_decimal_labels(*table, splits.taken, options));
  }
};

OpenLabelFile open_label_file(const LabelFile& source, const FileTree& tree,
                              const std::vector<size_t>& pictures, const PictureFinder& finder,
                              const std::string& usual_split, DataOptions options) {
  const Bytes file = source.contents.bytes();
  const std::string_view name = file_name_of(source.shown);
  if (text_of(file).starts_with("PK\3\4")) refuse("this is a workbook or a zip file; save the labels as CSV");
  if (extension_of(name).starts_with("json")) refuse("JSON is not read; save the labels as CSV");
  if (name == "ILSVRC2012_validation_ground_truth.txt") {
    refuse(
        "its numbers follow the devkit's own order of classes, which no model uses; pass "
        "LOC_val_solution.csv "
        "or imagenet_2012_validation_synset_labels.txt");
  }
  // Tiny ImageNet follows each class with a box.
  if (name == "val_annotations.txt" && options.target_keys.empty()) options.target_keys = {"2"};
  const std::string_view text = utf8_text(file);
  std::optional<LabelTable> table =
      find_label_table(text, finder, source.split.empty() ? usual_split : source.split, source.home, options);
  if (!table) {
    if (!options.group_column.empty() || !options.split_column.empty() || !options.val_fold.empty())
      refuse("none of its columns names pictures such as {}", tree.paths[pictures[0]]);
    return {.labelling = label_by_order(text, source, tree, pictures, finder), .options = options};
  }
  Labelling labelling;
  for (size_t row = 0; row < table->rows.size(); ++row)
    labelling.rows.push_back({.file = table->files[row], .line = table->rows[row].line});
  const SplitColumns splits = read_split_columns(*table, options, labelling);
  return {std::move(labelling), std::move(table), splits, options};
}

/// `earlier` names the numbers to predict that other files have given.
Labelling read_labels(OpenLabelFile file, bool as_values, const std::vector<std::string>& earlier,
                      const LabelFile& source, const FileTree& tree, const PictureFinder& finder) {
  Labelling& labelling = file.labelling;
  std::vector<size_t> columns;
  if (!earlier.empty()) file.options.classes = earlier;
  if (!file.table) {
    if (as_values) read_as_values(labelling, tree);
  } else if (as_values) {
    read_value_columns(*file.table, file.splits.taken, file.options, labelling);
  } else {
    columns = read_label_columns(*file.table, file.splits.taken, file.options, labelling);
  }
  if (file.table) note_lost_rows(*file.table, source, file.splits.used, columns, finder, labelling);

  // columns_for sees no file that is a bare list, and lets `target_keys` pick a column of any name.
  const std::vector<std::string>& own = labelling.value_names;
  const auto is_unnamed = [](const std::vector<std::string>& names) { return names[0] == kUnnamedValue; };
  if (!earlier.empty() && (own.size() != earlier.size() ||
                           !(is_unnamed(own) || is_unnamed(earlier) || NameIndex(own).find(earlier[0])))) {
    refuse("it has {} to predict, and an earlier label file has {}; give them the same columns",
           abridged(own), abridged(earlier));
  }
  return std::move(labelling);
}

/// Pictures that no column, file name or folder puts in a split are trained on. That is safe for one file
/// beside those of validation, and for the parts of one: labels_1.csv and labels_2.csv.
void expect_known_splits(const std::vector<std::string>& unplaced, bool has_training) {
  std::set<std::string> stems;
  for (std::string path : unplaced) {
    std::erase_if(path, [](char letter) { return letter >= '0' && letter <= '9'; });
    stems.insert(path);
  }
  if (stems.size() + has_training < 2) return;
  refuse(
      "nothing says which split the label file {} is for; put train, val or test in its name, or pass its "
      "name "
      "without the extension, or its folder's, as `train_split` or `val_split`",
      unplaced.back());
}

bool has_many_unticked_rows(const Labelling& labelling) {
  const auto is_unticked = [](const LabelRow& row) { return row.labels.empty() && !row.is_blank; };
  return !labelling.classes.empty() &&
         are_more_than_slips(std::ranges::count_if(labelling.rows, is_unticked), std::ssize(labelling.rows));
}

}  // namespace

Labelling label_by_files(const FileTree& tree, const std::vector<size_t>& pictures,
                         const std::vector<LabelFile>& files, const std::string& usual_split,
                         const DataOptions& options) {
  const PictureFinder finder(tree.paths, pictures);
  Labelling all{.has_groups = !options.group_column.empty(),
                .is_selection = are_a_selection(files, tree, options)};
  std::vector<std::string> shown;
  std::vector<std::string> unplaced;
  bool has_training = false;
  std::vector<OpenLabelFile> opened;
  bool as_values = false;
  for (const LabelFile& file : files) {
    at_place(file.shown, [&] {
      opened.push_back(open_label_file(file, tree, pictures, finder, usual_split, options));
      as_values = as_values || opened.back().has_values();
    });
  }
  for (const LabelFile& file : files) {
    Labelling own = at_place(file.shown, [&] {
      return read_labels(std::move(opened[shown.size()]), as_values, all.value_names, file, tree, finder);
    });
    shown.push_back(file.shown);
    if (!all.has_values()) all.value_names = own.value_names;
    // train.csv and val.csv may share one folder of pictures.
    const auto place = [&](std::string& split) {
      if (split.empty() && files.size() > 1) split = file.split;
    };
    for (LabelRow& row : own.rows) place(row.split);
    for (LostRow& row : own.lost) place(row.split);
    const auto is_unplaced = [&](const LabelRow& row) {
      const SplitKind folder = finder.split_of(row.file);
      return file.split.empty() && row.split.empty() &&
             (folder == SplitKind::other || folder == SplitKind::train);
    };
    if (std::ranges::any_of(own.rows, is_unplaced)) unplaced.push_back(file.shown);
    has_training = has_training || kind_of_split(file.split) == SplitKind::train ||
                   std::ranges::any_of(own.rows, [](const LabelRow& row) {
                     return kind_of_split(row.split) == SplitKind::train;
                   });
    all.rows.insert(all.rows.end(), own.rows.begin(), own.rows.end());
    all.lost.insert(all.lost.end(), own.lost.begin(), own.lost.end());
    all.classes.insert(all.classes.end(), own.classes.begin(), own.classes.end());
    all.multi_label = all.multi_label || own.multi_label;
    all.has_texts = all.has_texts || own.has_texts;
  }
  expect_known_splits(unplaced, has_training);
  if (!options.multi_label && has_many_unticked_rows(all)) all.multi_label = true;
  at_place(abridged(shown), [&] {
    expect_classes(all, tree, options);
    settle_rows(all, tree);
  });
  return all;
}

}  // namespace sculler
