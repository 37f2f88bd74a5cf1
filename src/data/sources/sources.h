#pragma once

#include <memory>
#include <optional>

#include "data/data.h"
#include "io/storage.h"

/// Each way of laying out a data set. A reader returns nothing when the files are not of its kind.
namespace sculler {

using SharedTree = std::shared_ptr<const FileTree>;

/// Refuses options that name a table's columns, where there is no table.
void expect_no_columns(const DataOptions& options);

/// Tries each reader in turn, and refuses files that none of them knows.
Data recognise(const SharedTree& tree, const DataOptions& options);

/// A file for each picture, labelled by its folder, its name or a label file.
std::optional<Data> read_picture_files(const SharedTree& tree, const DataOptions& options);

/// MNIST's format, plain or gzipped.
std::optional<Data> read_idx_files(const SharedTree& tree, const DataOptions& options);

/// The binary batches of CIFAR-10 and CIFAR-100.
std::optional<Data> read_cifar_files(const SharedTree& tree, const DataOptions& options);

std::optional<Data> read_npy_files(const SharedTree& tree, const DataOptions& options);
std::optional<Data> read_tfrecord_files(const SharedTree& tree, const DataOptions& options);
std::optional<Data> read_parquet_files(const SharedTree& tree, const DataOptions& options);

/// WebDataset's shards, or archives of anything that the other readers know.
std::optional<Data> read_archives(const SharedTree& tree, const DataOptions& options);

/// The places in a tree of the paths that `wanted` accepts, in natural order. None where pictures outnumber
/// them: an archive or an array beside a folder of pictures is not the data.
std::vector<size_t> find_containers(const FileTree& tree,
                                    const std::function<bool(const std::string&)>& wanted);

/// The names in a file such as CIFAR's batches.meta.txt. None when the tree has no file of that name.
std::vector<std::string> class_names_in(const FileTree& tree, std::string_view file_name);

/// Pictures by their places in a tree, without labels.
Dataset dataset_of_files(const SharedTree& tree, std::vector<size_t> files);

/// "train/00042": the name of a sample that has none of its own.
std::function<std::string(int64_t)> names_by_number(const std::string& split);

/// "cat/1 (2).jpg" for the second picture that is called "cat/1.jpg". The first keeps its name.
std::string numbered_name(const std::string& path, int number);

/// u8 [height, width, channels] from the bytes of [channels, height, width].
Array interleaved(Bytes planes, const Dims& picture);

}  // namespace sculler
