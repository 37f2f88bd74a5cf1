#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "data/labels/labels.h"
#include "data/labels/numbers.h"
#include "data/names.h"
#include "data/sources/parquet/parquet.h"
#include "io/unicode.h"

namespace sculler {
namespace {

using LabelSets = std::vector<std::vector<int32_t>>;

Dataset with_sets_or_labels(Dataset pictures, LabelSets sets, bool are_several) {
  Dataset dataset = with_label_sets(std::move(pictures), std::move(sets));
  if (!are_several) dataset.label_set = {};
  return dataset;
}

/// Gives the label 0 to the rows that pass a test.
Dataset with_one_class(Dataset pictures, const std::function<bool(int64_t)>& says_something) {
  std::vector<int32_t> labels(pictures.size);
  for (int64_t row = 0; row < pictures.size; ++row) labels[row] = says_something(row) ? 0 : kNoLabel;
  return with_labels(std::move(pictures), std::move(labels));
}

LabelledRows as_transcripts(Dataset pictures, const ParquetCells& cells) {
  if (cells.column.is_list)
    refuse("the column '{}' holds lists; name one with text by `target_keys`", cells.column.field);
  pictures.text = [all = std::make_shared<const ParquetCells>(cells)](int64_t row) {
    return nfc(all->first_of(row));
  };
  return {with_one_class(std::move(pictures), [&](int64_t row) { return !cells.first_of(row).empty(); }),
          {"text"}};
}

/// How many values each row has that has any. 0 if that varies.
size_t width_of(const ParquetCells& cells) {
  size_t width = 0;
  for (int64_t row = 0; row < cells.rows(); ++row) {
    const size_t own = cells.of(row).size();
    if (own > 0 && width > 0 && own != width) return 0;
    width = std::max(width, own);
  }
  return width;
}

bool is_zero_or_one(std::string_view cell) { return cell == "0" || cell == "1"; }

/// Whether a column holds quantities or a mark for each class, and not classes by their names or numbers.
bool holds_numbers(const ParquetCells& cells, const DataOptions& options) {
  if (!cells.class_names.empty()) return false;
  if (options.numbers.value_or(false)) return true;
  if (width_of(cells) > 1 && std::ranges::all_of(cells.values, is_zero_or_one)) return true;
  return cells.column.kind != ParquetFile::Kind::integer && may_be_values(options) &&
         census_of({cells.values.begin(), cells.values.end()}).holds_decimals();
}

/// Each row's numbers, or none if it lacks any of them.
struct NumberRows {
  std::vector<std::string> names{};
  std::vector<std::vector<double>> rows{};

  explicit NumberRows(const std::vector<ParquetCells>& columns) : rows(columns[0].rows()) {
    for (const ParquetCells& cells : columns) add(cells);
    for (std::vector<double>& row : rows) row.resize(row.size() == names.size() ? row.size() : 0);
  }

  void add(const ParquetCells& cells) {
    const std::string& name = cells.column.field;
    const size_t width = width_of(cells);
    if (width == 0 && !cells.values.empty())
      refuse("the lists of the column '{}' differ in length; give each row as many numbers", name);
    for (size_t place = 0; place < std::max<size_t>(width, 1); ++place)
      names.push_back(cells.column.is_list ? fmt::format("{}{}", name, place) : name);
    const std::vector<std::optional<double>> numbers =
        read_numbers({cells.values.begin(), cells.values.end()}, /*may_group_by_points=*/false,
                     [&](size_t) { return fmt::format("in the column '{}'", name); });
    for (int64_t row = 0; row < cells.rows(); ++row) {
      for (size_t place = cells.starts[row]; place < cells.starts[row + 1]; ++place) {
        if (numbers[place]) rows[row].push_back(*numbers[place]);
      }
    }
  }
};

LabelledRows as_values(Dataset pictures, NumberRows numbers) {
  const auto rows = std::make_shared<const std::vector<std::vector<double>>>(std::move(numbers.rows));
  pictures.values = [rows](int64_t row) { return (*rows)[row]; };
  return {with_one_class(std::move(pictures), [&](int64_t row) { return !(*rows)[row].empty(); }),
          numbers.names};
}

LabelledRows as_marks(Dataset pictures, const NumberRows& marks) {
  LabelSets sets(pictures.size);
  bool are_several = false;
  int64_t unticked = 0;
  for (size_t row = 0; row < sets.size(); ++row) {
    for (int32_t place = 0; place < std::ssize(marks.rows[row]); ++place) {
      if (marks.rows[row][place] == 1) sets[row].push_back(place);
    }
    are_several = are_several || sets[row].size() > 1;
    unticked += !marks.rows[row].empty() && sets[row].empty();
  }
  are_several = are_several || are_more_than_slips(unticked, pictures.size);
  return {with_sets_or_labels(std::move(pictures), std::move(sets), are_several), marks.names};
}

/// A negative number is no label, as in a test split.
LabelledRows as_class_numbers(Dataset pictures, const ParquetCells& cells) {
  std::vector<std::string> classes = cells.class_names;
  const int64_t limit = classes.empty() ? kMaxClasses : std::ssize(classes);
  LabelSets sets(pictures.size);
  for (int64_t row = 0; row < pictures.size; ++row) {
    for (const std::string& cell : cells.of(row)) {
      const int64_t number = is_gap(cell) ? -1 : integer_in(cell).value_or(limit);
      if (number >= limit) {
        refuse("the column '{}' has the label {}, and classes are numbered from 0 to {}{}",
               cells.column.field, cell, limit - 1, kOfferOfRegression);
      }
      if (number >= 0) sets[row].push_back(number);
      while (std::ssize(classes) <= number) classes.push_back(std::to_string(classes.size()));
    }
  }
  return {with_sets_or_labels(std::move(pictures), std::move(sets), cells.column.is_list), classes};
}

LabelledRows as_class_names(Dataset pictures, const ParquetCells& cells, const DataOptions& options) {
  const std::string delimiter = options.label_delim == "none" ? "" : options.label_delim;
  ClassCollector found;
  LabelSets sets(pictures.size);
  for (int64_t row = 0; row < pictures.size; ++row) {
    for (const std::string& cell : cells.of(row)) {
      for (const std::string_view name : pieces_of(cell, delimiter)) {
        if (!trimmed(name).empty()) sets[row].push_back(found.add(trimmed(name)));
      }
    }
  }
  std::vector<std::string> classes;
  std::vector<int32_t> ranks(found.names().size());
  for (const size_t place : natural_order(found.names())) {
    ranks[place] = std::ssize(classes);
    classes.push_back(found.names()[place]);
  }
  for (std::vector<int32_t>& set : sets)
    std::ranges::transform(set, set.begin(), [&](int32_t place) { return ranks[place]; });
  return {
      with_sets_or_labels(std::move(pictures), std::move(sets), cells.column.is_list || !delimiter.empty()),
      classes};
}

}  // namespace

LabelledRows label_rows(Dataset pictures, const std::vector<ParquetCells>& columns,
                        const DataOptions& options) {
  if (columns.empty()) return {std::move(pictures)};
  const ParquetCells& first = columns[0];
  if (options.transcripts) return as_transcripts(std::move(pictures), first);
  if (columns.size() == 1 && !holds_numbers(first, options)) {
    return first.column.kind == ParquetFile::Kind::text ? as_class_names(std::move(pictures), first, options)
                                                        : as_class_numbers(std::move(pictures), first);
  }
  const auto has_only_marks = [](const ParquetCells& cells) {
    return std::ranges::all_of(cells.values, is_zero_or_one);
  };
  if (!options.numbers.value_or(false) && std::ranges::all_of(columns, has_only_marks))
    return as_marks(std::move(pictures), NumberRows(columns));
  if (!may_be_values(options))
    refuse("the column '{}' or another has more than 0 and 1{}", first.column.field, kOfferOfRegression);
  return as_values(std::move(pictures), NumberRows(columns));
}

}  // namespace sculler
