#include "data/preview.h"

#include <fmt/core.h>

#include <algorithm>

#include "data/names.h"
#include "image/label.h"

namespace sculler {
namespace {

constexpr int kPreviewColumns = 8;
constexpr int kPreviewSamples = 32;
constexpr int kPreviewGap = 4;

/// Smaller pictures are magnified, so that their labels fit.
constexpr int kLeastCellWidth = 112;

/// A picture without a label shows its name.
std::string caption_of(const Dataset& dataset, int64_t index, const std::vector<std::string>& classes) {
  if (dataset.text) return dataset.text(index);
  std::string caption;
  if (dataset.values) {
    for (const double value : dataset.values(index))
      caption += fmt::format("{}{:g}", caption.empty() ? "" : ", ", value);
    return caption;
  }
  for (const int32_t label : labels_of(dataset, index))
    caption += (caption.empty() ? "" : ", ") + classes[label];
  return caption.empty() && !dataset.label_set ? std::string(file_name_of(dataset.name(index))) : caption;
}

void paste_magnified(const Array& grid, const uint8_t* picture, const Preprocessing& input, int scale,
                     int left, int top) {
  uint8_t* const out = grid.values<uint8_t>().data();
  for (int64_t y = 0; y < input.height * scale; ++y) {
    for (int64_t x = 0; x < input.width * scale; ++x) {
      std::copy_n(picture + (y / scale * input.width + x / scale) * input.channels, input.channels,
                  out + ((top + y) * grid.dims()[1] + left + x) * input.channels);
    }
  }
}

}  // namespace

Array draw_preview(const Dataset& dataset, const std::vector<std::string>& classes, LoaderOptions options) {
  const int count = static_cast<int>(std::min<int64_t>(kPreviewSamples, dataset.size));
  options.layout = {.device_batch = count};
  options.training = true;
  options.sizes = {};
  options.max_bad_files = dataset.size;
  Loader loader(dataset, options);
  loader.start(0);
  const HostBatch batch = *loader.next();

  const Preprocessing& input = options.input;
  const int scale = (kLeastCellWidth + input.width - 1) / input.width;
  const int cell_width = input.width * scale + kPreviewGap;
  const int cell_height = input.height * scale + kLabelHeight + kPreviewGap;
  const int rows = (count + kPreviewColumns - 1) / kPreviewColumns;
  Array grid(DType::u8, {rows * cell_height + kPreviewGap,
                         std::min(count, kPreviewColumns) * cell_width + kPreviewGap, input.channels});
  std::ranges::fill(grid.values<uint8_t>(), 255);
  for (int cell = 0; cell < count; ++cell) {
    const int left = cell % kPreviewColumns * cell_width + kPreviewGap;
    const int top = cell / kPreviewColumns * cell_height + kPreviewGap;
    paste_magnified(grid, batch.arrays["image"].rows(cell, 1).values<uint8_t>().data(), input, scale, left,
                    top);
    draw_label(grid, caption_of(dataset, batch.indices[cell], classes),
               {left, top + input.height * scale, input.width * scale});
  }
  return grid;
}

}  // namespace sculler
