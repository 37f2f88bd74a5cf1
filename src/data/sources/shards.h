#pragma once

#include <map>
#include <optional>

#include "data/sources/sources.h"

/// What TFRecord, WebDataset and Parquet have in common: large files of records.
namespace sculler {

/// Scanning mostly waits for the disk or the network.
inline constexpr int kScanThreads = 16;

struct ShardRecord {
  int64_t offset = 0;
  int64_t size = 0;
  std::string name{};               ///< Empty when it has none.
  std::optional<int64_t> number{};  ///< Its class's.
  std::string class_name{};
  uint64_t checksum = 0;  ///< Of the picture, where it has a label.
};

/// The size of a record that has a label and no picture.
inline constexpr int64_t kNoPicture = -1;

struct Shard {
  std::string path{};
  Blob file{};
  std::vector<ShardRecord> records{};
};

/// Finds a file's records, and leaves in its place the file that they lie in, which has no gzip around it.
using ShardScanner = std::function<std::vector<ShardRecord>(Blob&)>;

/// A scanner that runs `scan`, and remembers on disk what it found in large or remote files. `format` names
/// it there.
ShardScanner remembering(const std::function<std::vector<ShardRecord>(const Blob&)>& scan,
                         const std::string& format, const DataOptions& options);

/// Refuses fewer shards than their names promise, as "-of-00128" does, and a gap in their numbers.
void refuse_missing_shards(const FileTree& tree, const std::vector<size_t>& files);

using FilesBySplit = std::map<std::string, std::vector<size_t>>;
using ShardsBySplit = std::map<std::string, std::vector<Shard>>;

/// Sorts `files` into splits by their names.
FilesBySplit sort_shards(const FileTree& tree, const std::vector<size_t>& files, const DataOptions& options);

/// Gives each record of a split a name that no other has, and returns them in order.
std::vector<std::string> name_uniquely(std::vector<Shard>& shards, const std::string& split);

/// Sorts `files` into splits, and scans them, many at a time.
ShardsBySplit scan_shards(const FileTree& tree, const std::vector<size_t>& files, const ShardScanner& scan,
                          const DataOptions& options);

/// `picture_in` gives the picture's file from a record's bytes.
Data data_of_shards(ShardsBySplit shards, const std::function<Array(const Array&)>& picture_in,
                    std::vector<std::string> class_names);

/// The samples of a tar file whose members share a stem.
std::vector<ShardRecord> scan_webdataset(const Blob& file, const DataOptions& options);

}  // namespace sculler
