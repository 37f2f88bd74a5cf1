#pragma once

#include <memory>
#include <vector>

#include "io/blob.h"
#include "io/parquet/module.h"

namespace sculler {

/// A Parquet file, read by Apache Arrow's library, which is loaded for the first one. Safe from any thread.
class ParquetFile {
 public:
  using Kind = parquet_module::Kind;
  using Chunk = parquet_module::Chunk;
  using Value = parquet_module::Value;

  struct Column {
    std::string field;
    std::string leaf;
    Kind kind;
    bool is_list;
  };

  /// Reads only the footer.
  explicit ParquetFile(Blob blob);

  const Blob& blob() const { return blob_; }
  const std::vector<Column>& columns() const { return columns_; }
  int groups() const { return columns_.empty() ? 0 : static_cast<int>(chunks_.size() / columns_.size()); }
  const Chunk& chunk(int group, int column) const { return chunks_[group * columns_.size() + column]; }
  int64_t rows() const { return rows_; }

  /// The JSON in which the `datasets` library describes the columns, or "".
  const std::string& description() const { return description_; }

  /// Gives a chunk's values that are not null, in order. Their bytes last only for the call.
  void read(int group, int column, const std::function<void(const Value&)>& take) const;

 private:
  Blob blob_;
  std::vector<Column> columns_;
  std::vector<Chunk> chunks_;
  int64_t rows_ = 0;
  std::string description_;
  std::shared_ptr<parquet_module::Footer> footer_;
};

}  // namespace sculler
