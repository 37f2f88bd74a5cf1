// libsculler_parquet.so, the only code that calls Apache Arrow.

#include "io/parquet/module.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <array>

// GCC 13 would leave a member to its own libstdc++, and this module must make do with an older system's.
template class std::basic_string<char>;

namespace sculler::parquet_module {

struct Footer {
  std::shared_ptr<parquet::FileMetaData> metadata;
};

namespace {

class SourceFile : public arrow::io::RandomAccessFile {
 public:
  explicit SourceFile(Source source) : source_(source) {}

  arrow::Status Close() override { return {}; }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return source_.size; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return {};
  }

  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    if (!source_.read(position_, count, out)) return arrow::Status::IOError("cannot read");
    position_ += count;
    return count;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    std::shared_ptr<arrow::Buffer> buffer = parquet::AllocateBuffer(arrow::system_memory_pool(), count);
    ARROW_RETURN_NOT_OK(Read(count, buffer->mutable_data()));
    return buffer;
  }

 private:
  Source source_;
  int64_t position_ = 0;
};

std::unique_ptr<parquet::ParquetFileReader> reader_of(Source source, const Footer* footer) {
  parquet::ReaderProperties settings(arrow::system_memory_pool());
  settings.enable_buffered_stream();  // A page at a time, and not a whole chunk.
  settings.set_buffer_size(1 << 20);
  settings.set_page_checksum_verification(true);
  return parquet::ParquetFileReader::Open(std::make_shared<SourceFile>(source), settings,
                                          footer ? footer->metadata : nullptr);
}

template <class Work>
const char* failure_of(Work work) {
  thread_local std::string reason;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    reason = error.what();
    return reason.c_str();
  }
}

Kind kind_of(const parquet::ColumnDescriptor& column) {
  const parquet::LogicalType& meaning = *column.logical_type();
  if (column.max_repetition_level() > 1 || !(meaning.is_none() || meaning.is_int() || meaning.is_string()))
    return Kind::other;
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return Kind::boolean;
    case parquet::Type::INT32:
    case parquet::Type::INT64:
      return Kind::integer;
    case parquet::Type::FLOAT:
    case parquet::Type::DOUBLE:
      return Kind::real;
    case parquet::Type::BYTE_ARRAY:
      return meaning.is_string() ? Kind::text : Kind::bytes;
    default:
      return Kind::other;
  }
}

template <class Type>
void read_values(parquet::ColumnReader& untyped, Callback<Value> take) {
  constexpr int kBatch = 256;
  auto& reader = static_cast<parquet::TypedColumnReader<Type>&>(untyped);
  const int16_t present = reader.descr()->max_definition_level();
  std::array<int16_t, kBatch> definitions{};
  std::array<int16_t, kBatch> repetitions{};
  std::array<typename Type::c_type, kBatch> values{};
  for (int64_t row = -1; reader.HasNext();) {
    int64_t ignored = 0;
    const int64_t levels =
        reader.ReadBatch(kBatch, definitions.data(), repetitions.data(), values.data(), &ignored);
    if (levels == 0) throw std::runtime_error("a page is empty");
    const auto* next = values.data();
    for (int64_t level = 0; level < levels; ++level) {
      row += repetitions[level] == 0;
      if (definitions[level] != present) continue;
      Value value{row, 0, 0, nullptr, 0};
      if constexpr (std::is_same_v<Type, parquet::ByteArrayType>) {
        value.bytes = reinterpret_cast<const char*>(next->ptr);
        value.size = next->len;
      } else if constexpr (std::is_integral_v<typename Type::c_type>) {
        value.integer = *next;
      } else {
        value.real = *next;
      }
      ++next;
      if (!take(value)) return;
    }
  }
}

const char* open_file(Source source, Callback<Column> take_column, Callback<Chunk> take_chunk,
                      Callback<const char*> take_description, Footer** footer) {
  return failure_of([&] {
    const std::shared_ptr<parquet::FileMetaData> metadata = reader_of(source, nullptr)->metadata();
    const parquet::SchemaDescriptor& schema = *metadata->schema();
    for (int place = 0; place < schema.num_columns(); ++place) {
      const parquet::ColumnDescriptor& column = *schema.Column(place);
      take_column({schema.GetColumnRoot(place)->name().c_str(), column.name().c_str(), kind_of(column),
                   column.max_repetition_level() > 0});
    }
    for (int place = 0; place < metadata->num_row_groups(); ++place) {
      const std::unique_ptr<parquet::RowGroupMetaData> group = metadata->RowGroup(place);
      for (int column = 0; column < schema.num_columns(); ++column) {
        const std::unique_ptr<parquet::ColumnChunkMetaData> chunk = group->ColumnChunk(column);
        const int64_t dictionary = chunk->has_dictionary_page() ? chunk->dictionary_page_offset() : 0;
        take_chunk({group->num_rows(), dictionary > 0 ? dictionary : chunk->data_page_offset(),
                    chunk->total_compressed_size()});
      }
    }
    const auto& notes = metadata->key_value_metadata();
    if (notes && notes->Contains("huggingface")) take_description(notes->Get("huggingface")->c_str());
    *footer = new Footer{metadata};
  });
}

const char* read_chunk(const Footer* footer, Source source, int group, int column, Callback<Value> take) {
  return failure_of([&] {
    const std::unique_ptr<parquet::ParquetFileReader> file = reader_of(source, footer);
    const std::shared_ptr<parquet::ColumnReader> reader = file->RowGroup(group)->Column(column);
    switch (reader->type()) {
      case parquet::Type::BOOLEAN:
        return read_values<parquet::BooleanType>(*reader, take);
      case parquet::Type::INT32:
        return read_values<parquet::Int32Type>(*reader, take);
      case parquet::Type::INT64:
        return read_values<parquet::Int64Type>(*reader, take);
      case parquet::Type::FLOAT:
        return read_values<parquet::FloatType>(*reader, take);
      case parquet::Type::DOUBLE:
        return read_values<parquet::DoubleType>(*reader, take);
      case parquet::Type::BYTE_ARRAY:
        return read_values<parquet::ByteArrayType>(*reader, take);
      default:
        throw std::runtime_error("the column's type is not one that can be read");
    }
  });
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Api sculler_parquet{open_file, read_chunk,
                                                                    [](Footer* footer) { delete footer; }};

}  // namespace sculler::parquet_module
