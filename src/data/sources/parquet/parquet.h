#pragma once

#include <span>

#include "data/sources/sources.h"
#include "io/parquet/file.h"

/// The parts of the reader of Parquet. All of them count the rows of a data set's files end to end.
namespace sculler {

using ParquetFiles = std::vector<std::shared_ptr<const ParquetFile>>;

/// One column as text. A row has a value, or a list of them, or none.
struct ParquetCells {
  ParquetFile::Column column{};
  std::vector<std::string> class_names{};  ///< Of its numbers, where `datasets` recorded them.
  std::vector<std::string> values{};
  std::vector<size_t> starts{0};  ///< Each row's place in `values`, and their end.

  int64_t rows() const { return std::ssize(starts) - 1; }

  std::span<const std::string> of(int64_t row) const {
    return std::span(values).subspan(starts[row], starts[row + 1] - starts[row]);
  }

  std::string first_of(int64_t row) const { return of(row).empty() ? "" : of(row).front(); }
};

/// A column's place in one file, or -1.
int place_of_column(const ParquetFile& file, const ParquetFile::Column& column);

/// What the files have, each once.
std::vector<ParquetFile::Column> columns_of(const ParquetFiles& files);

ParquetFile::Column choose_picture_column(const ParquetFiles& files, const DataOptions& options);
std::vector<ParquetFile::Column> choose_label_columns(const ParquetFiles& files, const DataOptions& options);

/// The column of text or numbers that an `option` names, as "label" or "objects.category".
ParquetFile::Column column_named(const ParquetFiles& files, const std::string& name, Name option);

/// The rows of a file that lacks the column have no value.
ParquetCells read_cells(const ParquetFiles& files, const ParquetFile::Column& column);

/// The pictures, without names or labels. In a local file, a row that has no bytes has the picture at its
/// path.
Dataset parquet_pictures(const ParquetFiles& files, const ParquetFile::Column& column,
                         std::optional<ParquetCells> paths, const FileTree& tree, const DataOptions& options);

struct LabelledRows {
  Dataset dataset{};  ///< A row that says nothing has kNoLabel.
  std::vector<std::string> classes{};
};

LabelledRows label_rows(Dataset pictures, const std::vector<ParquetCells>& columns,
                        const DataOptions& options);

}  // namespace sculler
