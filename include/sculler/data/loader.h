#pragma once

#include <memory>
#include <optional>

#include "sculler/base/preprocessing.h"
#include "sculler/base/random.h"
#include "sculler/data/data.h"
#include "sculler/image/augmentation.h"

namespace sculler {

/// How the samples of one update are spread over devices.
///
/// Position p of the update goes to micro-batch p / (devices * device_batch), and there to device
/// p / device_batch % devices. A device's rows are adjacent, micro-batch after micro-batch. Rows that no
/// position reaches are padding.
struct BatchLayout {
  int device_batch = 128;
  int micro_batches = 1;
  int devices = 1;  ///< On all hosts.

  /// The samples in an update, if fewer than rows(). 0 fills every row.
  int global_batch = 0;

  int rows() const { return devices * micro_batches * device_batch; }
  int samples() const { return global_batch ? global_batch : rows(); }

  /// Whether a global batch leaves each device too few samples for batch norm, or some of them padding.
  bool needs_sync_batch_norm() const {
    return devices > 1 && global_batch > 0 && (device_batch < 16 || rows() > global_batch);
  }
};

/// timm's flags for training on square pictures of several sizes, of which each update draws one.
struct SizeSchedule {
  std::vector<int> train_img_sizes{};

  /// One for each size. The layout's batch stands for their mean over the run, and is scaled to each.
  std::vector<int> train_batch_sizes{};
  std::vector<double> train_size_probs{};  ///< Likewise one for each. By default they are equal.

  /// "progressive" moves a bell curve of chances from the first size to the last, over `epochs`.
  std::string train_size_schedule = "constant";
  double train_size_schedule_spread = 0.65;  ///< Its deviation, in places of the list.
  double train_size_random_mix = 0.1;        ///< The share of updates that take any size alike.
  int epochs = 1;
};

struct LoaderOptions {
  BatchLayout layout{};
  Preprocessing input{};
  std::optional<Augmentation> augmentation{};  ///< None: the evaluation transform.

  /// Training shuffles, replaces a bad file by a good one, and drops the samples that do not fill a
  /// micro-batch (or the global batch, where one is set), so its last update may have fewer micro-batches.
  /// Evaluation keeps the order, masks a bad file, and pads its last batch.
  bool training = false;

  uint64_t seed = 42;
  int threads = 4;
  int64_t cache_bytes = 0;  ///< For decoded pictures. 0 is off.

  /// The places, among the layout's devices, of those whose rows this host reads. Empty: all.
  std::vector<int> local_devices{};

  /// timm's --aug-repeats: a training epoch shows each picture this many times, and so fewer pictures.
  int repeats = 0;

  /// More bad files than this end the run. None: a share of the samples, and of each class (docs/data.md).
  std::optional<int64_t> max_bad_files{};

  /// "full"; "blocks", which reads large files a stretch at a time, and in evaluation as they are stored; or
  /// "auto", which is "blocks" for remote data of more than 16 GiB or 100,000 files.
  std::string shuffle = "auto";

  /// timm's --aug-splits: with 2 or more, "image" is [rows, views, ...], and the first view is only cropped
  /// and flipped.
  int views = 1;

  std::optional<int64_t> epoch_samples{};  ///< Ends a training epoch after this many.

  /// An augmentation of your own, which comes last and changes u8 [height, width, channels] in place. It is
  /// called on the loader's threads, and must draw only from `random`.
  std::function<void(const Array& pixels, Random random)> edit{};

  bool identifies = true;  ///< Whether to fill HostBatch::digests, which slows a picture's first reading.
  SizeSchedule sizes{};    ///< For training, in place of the input's size.
};

struct HostBatch {
  /// "image" u8 [rows, height, width, channels], "label" i32 [rows], "mask" f32 [rows], which is 0 for
  /// padding, and the samples' fields. The memory is used again once every copy of an array is gone.
  Arrays arrays{};

  std::vector<int64_t> indices{};  ///< Each row's sample in the data set, or -1 where it is masked.
  int positions = 0;               ///< The samples of this update on all hosts.
  int micro_batches = 1;           ///< How many of the layout's hold samples.

  /// What identifies each row's picture by its content, whatever its name or container; 0 where it is masked.
  std::vector<uint64_t> digests{};

  std::optional<BatchLayout> layout{};  ///< Where its size has a batch of its own.
};

/// Fills batches on its own threads, ahead of the caller. A batch is a pure function of the seed, the epoch
/// and its number.
class Loader {
 public:
  Loader(Dataset dataset, LoaderOptions options);
  Loader(Loader&&) noexcept;
  ~Loader();

  const Dataset& dataset() const;
  const LoaderOptions& options() const;
  int64_t batches_per_epoch() const;

  /// Begins an epoch, and abandons the one under way.
  void start(int epoch, int64_t first_batch = 0);

  /// Waits for the next batch. Nothing at the end of the epoch.
  std::optional<HostBatch> next();

  /// The bad files met so far. Each is named in a warning when it is first met.
  std::vector<BadFile> bad_files() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sculler
