#include "io/parquet/file.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/errors.h"
#include "base/system.h"

namespace sculler {
namespace {

constexpr int64_t kMostRowsInAFile = 100'000'000;

void* open_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail("cannot load the Parquet reader: {}; install sculler again", dlerror());
  return library;
}

const parquet_module::Api& load_arrow() {
  for (const std::string& folder : wheel_folders()) {
    const std::string arrow = folder + "/pyarrow/" SCULLER_ARROW_LIBRARY;
    std::error_code ignored;
    if (!std::filesystem::exists(arrow, ignored)) continue;
    open_library(arrow);  // The module then finds it by its name.
    const std::string installed = own_folder() + "/lib/libsculler_parquet.so";
    void* module =
        open_library(std::filesystem::exists(installed, ignored) ? installed : SCULLER_PARQUET_MODULE);
    return *static_cast<const parquet_module::Api*>(dlsym(module, "sculler_parquet"));
  }
  refuse(
      "Parquet needs {0}; run `pip install 'sculler[parquet]'` or, beside another pyarrow or on Python 3.10, "
      "`pip install -t {1} --only-binary :all: --python-version 3.11 {0}`",
      SCULLER_ARROW_WHEEL, wheel_folders().front());
}

const parquet_module::Api& arrow() {
  static const parquet_module::Api& api = load_arrow();
  return api;
}

/// One call of the module, whose callbacks may throw.
class ModuleCall {
 public:
  /// A small chunk of a remote file is fetched alone. A large one goes by the cache, which fetches ahead.
  ModuleCall(const Blob& blob, bool is_small)
      : blob_(blob), read_([&blob, is_small](int64_t offset, int64_t count, void* out) {
          const Array bytes =
              is_small || !blob.prefetch ? blob.read_alone(offset, count) : blob.read(offset, count);
          std::ranges::copy(bytes.bytes(), static_cast<std::byte*>(out));
        }) {}

  parquet_module::Source source() { return {blob_.size, callback(read_)}; }

  template <class... Arguments>
  parquet_module::Callback<Arguments...> callback(std::function<void(Arguments...)>& function) {
    const auto call = [](void* context, Arguments... arguments) {
      try {
        (*static_cast<std::function<void(Arguments...)>*>(context))(arguments...);
        return true;
      } catch (...) {
        thrown() = std::current_exception();
        return false;
      }
    };
    return {call, &function};
  }

  void finish(const char* failure) const {
    if (thrown()) std::rethrow_exception(std::exchange(thrown(), nullptr));
    if (failure)
      refuse("{} is cut short, damaged or no Parquet file ({}); copy it again", blob_.name, failure);
  }

 private:
  static std::exception_ptr& thrown() {
    thread_local std::exception_ptr error;
    return error;
  }

  const Blob& blob_;
  std::function<void(int64_t, int64_t, void*)> read_;
};

}  // namespace

ParquetFile::ParquetFile(Blob blob) : blob_(std::move(blob)) {
  if (blob_.size < 1024 && blob_.starts_with("version https://git-lfs"))
    refuse("{} is only Git LFS's pointer to the file; run `git lfs pull`", blob_.name);
  std::function take_column = [&](parquet_module::Column column) {
    columns_.push_back({column.field, column.leaf, column.kind, column.is_list});
  };
  std::function take_chunk = [&](Chunk chunk) { chunks_.push_back(chunk); };
  std::function take_description = [&](const char* text) { description_ = text; };
  ModuleCall call(blob_, /*is_small=*/true);
  parquet_module::Footer* footer = nullptr;
  const char* failure = arrow().open(call.source(), call.callback(take_column), call.callback(take_chunk),
                                     call.callback(take_description), &footer);
  footer_.reset(footer, arrow().close);
  call.finish(failure);

  for (const Chunk& own : chunks_) {
    if (std::min({own.rows, own.offset, own.size}) < 0 || own.size > blob_.size - own.offset)
      call.finish("a column lies outside it");
  }
  for (int group = 0; group < groups(); ++group)
    rows_ += std::min(chunk(group, 0).rows, kMostRowsInAFile + 1);
  if (rows_ > kMostRowsInAFile) refuse("{} has over {} rows; split it", blob_.name, kMostRowsInAFile);
}

void ParquetFile::read(int group, int column, const std::function<void(const Value&)>& take) const {
  const Chunk& own = chunk(group, column);
  if (own.rows == 0) return;
  std::function take_value = [&](Value value) {
    if (value.row < 0 || value.row >= own.rows)
      refuse("{} has more values than rows; copy it again", blob_.name);
    take(value);
  };
  ModuleCall call(blob_, /*is_small=*/columns_[column].kind != Kind::bytes);
  call.finish(arrow().read(footer_.get(), call.source(), group, column, call.callback(take_value)));
}

}  // namespace sculler
