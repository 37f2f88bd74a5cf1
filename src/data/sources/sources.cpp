#include "data/sources/sources.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/names.h"
#include "io/unicode.h"

namespace sculler {
namespace {

/// What to do with files that hold data in a form that no reader knows.
std::string advice_for(const FileTree& tree) {
  for (const std::string& path : tree.paths) {
    const std::string extension = extension_of(path);
    if (extension == "parquet")
      return "Parquet is read outside archives, and has its labels in a column, which `target_keys` names";
    if (extension == "arrow" || extension == "h5" || extension == "mdb" || extension == "array_record") {
      return fmt::format(
          ".{} files cannot be read as they are; in Python, sculler.pack(datasets.load_dataset(...), OUT) or "
          "sculler.pack(PAIRS, OUT) makes a pack of them",
          extension);
    }
    if (extension == "7z" || extension == "rar" || extension == "xz" || extension == "bz2" ||
        extension == "zst") {
      return "only tar, tar.gz and zip archives can be read; extract it first";
    }
    if (path.find("cifar-10") != std::string::npos && path.find("-py") != std::string::npos) {
      return "CIFAR's Python version cannot be read; `dataset_download` fetches its binary version";
    }
  }
  return "pass a folder with a folder of pictures for each class, or another layout of docs/data.md";
}

}  // namespace

void expect_no_columns(const DataOptions& options) {
  const bool names_column =
      !options.split_column.empty() || !options.val_fold.empty() || !options.group_column.empty();
  if (options.labels.empty() && !options.ignores_labels &&
      (names_column || !options.label_delim.empty() || options.target_keys.size() > 1)) {
    refuse(
        "`split_column`, `val_fold`, `group_column`, `label_delim` and several `target_keys` describe a "
        "label "
        "file; name it with `labels`");
  }
}

Data recognise(const SharedTree& tree, const DataOptions& options) {
  struct Reader {
    std::optional<Data> (*read)(const SharedTree&, const DataOptions&);
    bool has_file_names = false;
    bool has_columns = false;
  };
  const bool labelled_by_flags = !options.labels.empty() || !options.label_regex.empty();
  // Parquet comes late, since img2dataset leaves a table of notes beside each tar.
  for (const Reader& reader : {Reader{read_idx_files},
                               {read_cifar_files},
                               {read_tfrecord_files},
                               {read_npy_files},
                               {.read = read_archives, .has_file_names = true},
                               {.read = read_parquet_files, .has_columns = true},
                               {.read = read_picture_files, .has_file_names = true}}) {
    if (labelled_by_flags && !reader.has_file_names) continue;
    std::optional<Data> data = reader.read(tree, options);
    if (data && !reader.has_columns) expect_no_columns(options);
    if (data) return *std::move(data);
  }
  if (tree->paths.empty()) refuse("{} has no pictures (it is empty); {}", tree->location, advice_for(*tree));
  refuse("{} has no {} (only {}); {}", tree->location,
         labelled_by_flags ? "picture files for `labels` or `label_regex`" : "pictures",
         abridged(tree->paths), advice_for(*tree));
}

std::vector<size_t> find_containers(const FileTree& tree,
                                    const std::function<bool(const std::string&)>& wanted) {
  std::vector<size_t> files;
  std::vector<std::string> paths;
  for (size_t file = 0; file < tree.paths.size(); ++file) {
    if (!wanted(tree.paths[file])) continue;
    files.push_back(file);
    paths.push_back(tree.paths[file]);
  }
  if (files.empty() || std::ranges::count_if(tree.paths, has_picture_extension) > std::ssize(files))
    return {};
  std::vector<size_t> sorted = natural_order(paths);
  for (size_t& place : sorted) place = files[place];
  return sorted;
}

std::vector<std::string> class_names_in(const FileTree& tree, std::string_view file_name) {
  const auto found = std::ranges::find(tree.paths, file_name, file_name_of);
  if (found == tree.paths.end()) return {};
  const Array file = tree.read(found - tree.paths.begin());
  return at_place(*found, [&] { return parse_class_map(utf8_text(file.bytes())); });
}

std::function<std::string(int64_t)> names_by_number(const std::string& split) {
  return [split](int64_t index) { return fmt::format("{}/{:05}", split, index); };
}

std::string numbered_name(const std::string& path, int number) {
  const std::string_view stem = without_extension(path);
  return number == 1 ? path : fmt::format("{} ({}){}", stem, number, path.substr(stem.size()));
}

Array interleaved(Bytes planes, const Dims& picture) {
  Array pixels(DType::u8, picture);
  std::byte* out = pixels.bytes().data();
  const int64_t area = picture[0] * picture[1];
  const int64_t channels = picture[2];
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t pixel = 0; pixel < area; ++pixel)
      out[pixel * channels + channel] = planes[channel * area + pixel];
  }
  return pixels;
}

}  // namespace sculler
