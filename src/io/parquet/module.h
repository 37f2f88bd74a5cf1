#pragma once

#include <cstdint>

/// What passes between the library and the module that is linked with Apache Arrow. They may each have their
/// own libstdc++, so only plain structs do, and nothing is thrown across.
namespace sculler::parquet_module {

enum class Kind { integer, real, boolean, text, bytes, other };

struct Column {
  const char* field;  ///< The name at the top of the schema.
  const char* leaf;   ///< That within a struct or a list; else the same.
  Kind kind;
  bool is_list;
};

/// One column of one row group.
struct Chunk {
  int64_t rows;
  int64_t offset;
  int64_t size;
};

struct Value {
  int64_t row;  ///< Within its group.
  int64_t integer;
  double real;
  const char* bytes;
  int64_t size;
};

/// False stops the work.
template <class... Arguments>
struct Callback {
  bool (*function)(void* context, Arguments...);
  void* context;

  bool operator()(Arguments... arguments) const { return function(context, arguments...); }
};

struct Source {
  int64_t size;
  Callback<int64_t, int64_t, void*> read;  ///< Takes an offset, a count, and where to put the bytes.
};

struct Footer;

/// Those that return text return the reason for a failure, or null.
struct Api {
  /// Gives each column, the chunks group after group, and the description that `datasets` left, if any.
  const char* (*open)(Source, Callback<Column>, Callback<Chunk>, Callback<const char*>, Footer**);

  /// Gives the values that are not null, in order.
  const char* (*read)(const Footer*, Source, int group, int column, Callback<Value>);

  void (*close)(Footer*);
};

}  // namespace sculler::parquet_module
