#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sculler/base/array.h"

namespace sculler {

/// One picture, as a file's bytes or as u8 [height, width, channels].
struct Sample {
  std::optional<Array> encoded{};
  std::optional<Array> pixels{};
  std::optional<Array> stored{};       ///< As a pack holds it; that form is private.
  uint64_t digest = 0;                 ///< HostBatch::digests' value, where a pack's index has it.
  std::vector<int> picked_channels{};  ///< See DataOptions::picked_channels.
};

inline constexpr int32_t kNoLabel = -1;

/// Labelled pictures that can be read in any order, from any thread.
struct Dataset {
  int64_t size = 0;
  std::function<std::string(int64_t)> name{};  ///< For a file, its path from the data's root.
  std::function<int32_t(int64_t)> label{};     ///< kNoLabel in a split that has no labels.
  std::function<Sample(int64_t)> read{};

  /// Only where a picture may have any number of classes. `label` is then the first of them, or kNoLabel.
  std::function<std::vector<int32_t>(int64_t)> label_set{};

  /// Only where samples share large files: the byte at which one lies, were those files put end to end.
  std::function<int64_t(int64_t)> place{};

  /// Only for data that is slow to reach, as remote data is: says that a sample will be read soon.
  std::function<void(int64_t)> prefetch{};

  /// Only where samples belong together, as one patient's do: hold_out keeps a group on one side.
  std::function<std::string(int64_t)> group{};

  /// Only where a sample has more than a class, such as a transcript. Each array has the same shape for every
  /// sample, and joins the batch under its name.
  std::function<Arrays(int64_t)> fields{};

  /// Only where the labels are transcripts; see DataOptions::transcripts.
  std::function<std::string(int64_t)> text{};

  /// Only where the labels are numbers to predict: one for each of Data::classes, which names the columns.
  /// `label` is then 0.
  std::function<std::vector<double>(int64_t)> values{};

  /// Only where they cost less than `read`: a sample's size as it is stored, a checksum of it (or 0), and
  /// some of its file's bytes. They spare hold_out reading the samples that cannot be copies of each other.
  std::function<int64_t(int64_t)> byte_count{};
  std::function<uint64_t(int64_t)> checksum{};
  std::function<Array(int64_t index, int64_t offset, int64_t count)> read_part{};
};

/// The samples at `indices`, in that order.
Dataset subset(const Dataset& dataset, std::vector<int64_t> indices);

/// The same pictures with other labels, one for each.
Dataset with_labels(Dataset dataset, std::vector<int32_t> labels);

}  // namespace sculler
