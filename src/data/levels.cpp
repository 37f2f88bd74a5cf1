#include "data/levels.h"

#include <algorithm>
#include <atomic>

#include "base/system.h"
#include "data/bad_files.h"
#include "data/names.h"
#include "data/picture_cache.h"

namespace sculler {
namespace {

constexpr int64_t kMostHeadsRead = 4096;

/// Decoding this many pixels takes a core a few seconds.
constexpr int64_t kMostPixelsSurveyed = int64_t{1} << 27;
constexpr int64_t kLeastPicturesSurveyed = 32;

/// The samples that may be wide, by their first bytes.
Dataset wide_samples(const Dataset& dataset, int threads) {
  std::vector<int64_t> wide(dataset.size, -1);
  parallel_for(dataset.size, threads, [&](int64_t index) {
    fault_of([&] {
      const std::optional<Array> head =
          dataset.read_part ? dataset.read_part(index, 0, kPictureHeadBytes) : dataset.read(index).encoded;
      if (head && may_be_wide(head->bytes())) wide[index] = index;
    });
  });
  std::erase(wide, -1);
  return subset(dataset, std::move(wide));
}

Dataset samples_named_png_or_tiff(const Dataset& dataset) {
  std::vector<int64_t> named;
  for (int64_t index = 0; dataset.name && index < dataset.size; ++index) {
    const std::string extension = extension_of(dataset.name(index));
    if (extension.ends_with("png") || extension.starts_with("tif")) named.push_back(index);
  }
  return subset(dataset, std::move(named));
}

}  // namespace

std::optional<int> white_level_of(const Dataset& dataset, int threads) {
  Dataset wide = wide_samples(few_samples(dataset), threads);
  if (!dataset.prefetch)
    wide = wide_samples(
        spread_samples(wide.size > 0 ? dataset : samples_named_png_or_tiff(dataset), kMostHeadsRead),
        threads);

  std::atomic<int> white_level = 0;
  std::atomic<int64_t> largest_area = 1;
  const auto survey = [&](const Dataset& pictures) {
    const auto raise = [](auto& most, auto value) {
      for (auto seen = most.load(); seen < value && !most.compare_exchange_weak(seen, value);) continue;
    };
    parallel_for(pictures.size, threads, [&](int64_t index) {
      if (white_level == kFullWhiteLevel) return;
      fault_of([&] {
        const Picture picture = picture_of(pictures.read(index), Picture::Reads::once);
        if (picture.is_wide()) raise(white_level, picture.least_white_level());
        raise(largest_area, int64_t{picture.width()} * picture.height());
      });
    });
  };
  survey(spread_samples(wide, kLeastPicturesSurveyed));
  const int64_t affordable = std::min(wide.size, kMostPixelsSurveyed / largest_area);
  if (affordable > kLeastPicturesSurveyed) survey(spread_samples(wide, affordable));
  return white_level > 0 ? std::optional(white_level.load()) : std::nullopt;
}

}  // namespace sculler
