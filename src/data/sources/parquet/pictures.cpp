// Parquet cannot give one row without decoding those before it in its group. So a group is decoded once, into
// the disk cache, from which its rows are read in any order.

#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <random>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "data/bad_files.h"
#include "data/names.h"
#include "data/order.h"
#include "data/sources/parquet/parquet.h"
#include "io/file.h"
#include "io/hashed_name.h"
#include "io/remote/disk_cache.h"

namespace sculler {
namespace {

/// An entry of the cache has where each of some rows ends, after a 0, and then their bytes.
constexpr int64_t kPieceBytes = 4 << 20;
constexpr int64_t kMostRowsInAPiece = 256;

class RowGroup {
 public:
  RowGroup(std::shared_ptr<const ParquetFile> file, int group, int column, DiskCache& cache)
      : file_(std::move(file)),
        group_(group),
        column_(column),
        chunk_(file_->chunk(group, column)),
        cache_(cache) {
    const std::string& identity = file_->blob().identity;
    std::random_device random;
    key_ = hashed_name(fmt::format("parquet 1 {} {} {}", group, column,
                                   identity.empty() ? fmt::format("{} {}", random(), random()) : identity));
    piece_rows_ = std::clamp<int64_t>(kPieceBytes * chunk_.rows / (chunk_.size + 1), 1, kMostRowsInAPiece);
  }

  const ParquetFile::Chunk& chunk() const { return chunk_; }

  /// Empty for a row without a picture, whose checksum is 0.
  Array read(int64_t row) {
    std::optional<Array> picture = cached(row);
    if (!picture) {
      const std::lock_guard lock(mutex_);
      picture = cached(row);
      if (!picture) picture = unpack(row);
    }
    return *picture;
  }

  void prefetch(int64_t row) {
    if (file_->blob().prefetch && !cache_.contains(key_of_piece(row)) && !is_wanted_.exchange(true))
      file_->blob().prefetch(chunk_.offset, chunk_.size);
  }

  void fill_checksums(std::span<uint64_t> checksums) {
    const std::string key = key_ + "-checksums";
    const std::span<std::byte> bytes = std::as_writable_bytes(checksums);
    if (const std::optional<Array> kept = cache_.read(key, 0, std::ssize(bytes))) {
      std::ranges::copy(kept->bytes(), bytes.begin());
      return;
    }
    for_each_picture([&](int64_t row, std::string_view picture) {
      checksums[row] = picture.empty() ? 0 : XXH3_64bits(picture.data(), picture.size());
    });
    cache_.put(key, array_of(std::string(text_of(bytes))));
  }

 private:
  std::string key_of_piece(int64_t row) const { return fmt::format("{}-{}", key_, row / piece_rows_); }

  std::optional<Array> cached(int64_t row) {
    const std::string key = key_of_piece(row);
    const std::optional<Array> ends = cache_.read(key, row % piece_rows_ * 8, 16);
    if (!ends) return std::nullopt;
    const auto begin = load_number<int64_t>(ends->bytes());
    const int64_t rows = std::min(piece_rows_, chunk_.rows - row / piece_rows_ * piece_rows_);
    return cache_.read(key, 8 * (rows + 1) + begin, load_number<int64_t>(ends->bytes(), 8) - begin);
  }

  /// A group that cannot be read ends the run: it is too much to pass over as bad pictures.
  void for_each_picture(const std::function<void(int64_t, std::string_view)>& take) const try {
    if (file_->blob().prefetch) file_->blob().prefetch(chunk_.offset, chunk_.size);
    int64_t next = 0;
    file_->read(group_, column_, [&](const ParquetFile::Value& value) {
      while (next < value.row) take(next++, {});
      take(next++, {value.bytes, static_cast<size_t>(value.size)});
    });
    while (next < chunk_.rows) take(next++, {});
  } catch (const Error& error) {
    fail("{}", error.what());
  }

  /// Puts every piece in the cache, and returns one row.
  Array unpack(int64_t wanted_row) {
    warn_of_repeats();
    Array wanted;
    std::string ends(8, '\0');
    std::string pictures;
    for_each_picture([&](int64_t row, std::string_view picture) {
      if (row == wanted_row) wanted = array_of(std::string(picture));
      append_number<int64_t>(ends, std::ssize(pictures.append(picture)));
      if ((row + 1) % piece_rows_ != 0 && row + 1 < chunk_.rows) return;
      if (!cache_.contains(key_of_piece(row))) cache_.put(key_of_piece(row), array_of(ends + pictures));
      ends.resize(8);
      pictures.clear();
    });
    is_wanted_ = false;
    return wanted;
  }

  void warn_of_repeats() {
    static constexpr double kSoonSeconds = 60;
    static std::once_flag warned;
    const double now = wall_seconds();
    repeats_ = now - std::exchange(last_unpacked_, now) < kSoonSeconds ? repeats_ + 1 : 0;
    if (repeats_ < 3) return;
    std::call_once(warned, [&] {
      logging::warn(
          "the rows of {} are unpacked again and again, as the disk cache cannot hold them; raise "
          "`disk_cache_bytes`, or pass `shuffle` blocks",
          file_->blob().name);
    });
  }

  std::shared_ptr<const ParquetFile> file_;
  int group_;
  int column_;
  ParquetFile::Chunk chunk_;
  DiskCache& cache_;
  std::string key_;
  int64_t piece_rows_ = 1;

  std::atomic<bool> is_wanted_ = false;
  std::mutex mutex_;
  double last_unpacked_ = 0;
  int repeats_ = 0;
};

class RowGroups {
 public:
  RowGroups(const ParquetFiles& files, const ParquetFile::Column& column, std::optional<ParquetCells> paths,
            std::function<DiskCache&()> cache)
      : paths_(std::move(paths)), cache_(std::move(cache)) {
    for (const auto& file : files) {
      const int place = place_of_column(*file, column);
      if (place < 0)
        refuse("{} lacks the column '{}'; move it away, or name the files by a pattern", file->blob().name,
               column.field);
      for (int group = 0; group < file->groups(); ++group) {
        const ParquetFile::Chunk& chunk = groups_.emplace_back(file, group, place, cache_()).chunk();
        first_rows_.push_back(rows() + chunk.rows);
        places_.push_back(bytes() + chunk.size);
      }
    }
  }

  int64_t rows() const { return first_rows_.back(); }
  int64_t bytes() const { return places_.back(); }

  Array read(int64_t row) {
    const size_t group = group_of(row);
    const Array picture = groups_[group].read(row - first_rows_[group]);
    return picture.size() > 0 ? picture : read_path(row);
  }

  void prefetch(int64_t row) {
    const size_t group = group_of(row);
    groups_[group].prefetch(row - first_rows_[group]);
  }

  /// As if a group's rows were all of one size.
  int64_t place(int64_t row) const {
    const size_t group = group_of(row);
    return places_[group] +
           groups_[group].chunk().size / groups_[group].chunk().rows * (row - first_rows_[group]);
  }

  /// The first call reads every picture, unless an earlier run has.
  uint64_t checksum(int64_t row) {
    std::call_once(summed_, [&] {
      checksums_.resize(rows());
      std::atomic<int> done = 0;
      parallel_for(std::ssize(groups_), std::min(usable_cores(), 16), [&](int64_t group) {
        groups_[group].fill_checksums(
            std::span(checksums_).subspan(first_rows_[group], groups_[group].chunk().rows));
        logging::show_status(fmt::format("Looking for copies: {} of {} row groups", ++done, groups_.size()));
      });
      parallel_for(rows(), usable_cores(), [&](int64_t other) {
        if (checksums_[other] != 0) return;
        checksums_[other] = other + 1;  // Rows without a picture are no copies of each other.
        fault_of([&] {
          const Array file = read_path(other);
          checksums_[other] = XXH3_64bits(file.bytes().data(), file.size());
        });
      });
      logging::show_status("");
    });
    return checksums_[row];
  }

 private:
  Array read_path(int64_t row) const {
    const std::string path = paths_ ? paths_->first_of(row) : "";
    if (!has_picture_extension(path)) refuse("its row holds no picture, or only a path");
    return read_file(path);
  }

  size_t group_of(int64_t row) const {
    return std::ranges::upper_bound(first_rows_, row) - first_rows_.begin() - 1;
  }

  std::optional<ParquetCells> paths_;
  std::function<DiskCache&()> cache_;  ///< It keeps the cache alive.
  std::deque<RowGroup> groups_;
  std::vector<int64_t> first_rows_{0};
  std::vector<int64_t> places_{0};
  std::once_flag summed_;
  std::vector<uint64_t> checksums_;
};

}  // namespace

Dataset parquet_pictures(const ParquetFiles& files, const ParquetFile::Column& column,
                         std::optional<ParquetCells> paths, const FileTree& tree,
                         const DataOptions& options) {
  const bool is_far = is_remote(tree.location);
  if (is_far) paths.reset();  // A server has no say in which files of this machine are read.
  const auto groups = std::make_shared<RowGroups>(files, column, std::move(paths), tree.cache);
  Dataset dataset{.size = groups->rows(),
                  .label = [](int64_t) { return kNoLabel; },
                  .read = [groups](int64_t row) { return Sample{.encoded = groups->read(row)}; },
                  .place = [groups](int64_t row) { return groups->place(row); }};
  const bool is_large = groups->bytes() > kMostBytesShuffledFully;
  // Large files on this machine are as slow to reach in any order, since the cache may not hold them.
  if (is_far || is_large) dataset.prefetch = [groups](int64_t row) { groups->prefetch(row); };
  if (!is_far || !(is_large || options.fetches_in_blocks))
    dataset.checksum = [groups](int64_t row) { return groups->checksum(row); };
  return dataset;
}

}  // namespace sculler
