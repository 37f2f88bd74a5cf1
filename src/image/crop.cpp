#include "image/crop.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "image/kernels/resample.h"
#include "image/picture_impl.h"

namespace sculler::image {
namespace {

/// The inverse DCT shrinks a large photo only while this much shrinking is left to the true filter.
constexpr int kShrinkLeftToFilter = 2;

struct Filters {
  Filter horizontal;
  Filter vertical;

  void design(const Crop& crop, const Sampling& along_x, const Sampling& along_y) {
    horizontal.design(crop.x, crop.interpolation, along_x);
    vertical.design(crop.y, crop.interpolation, along_y);
  }
};

/// What one plane needs while it is read. Each thread keeps three.
struct PlaneMemory {
  Filters filters;
  Dequantiser dequantiser;
  Buffer<int16_t> window;
};

thread_local std::array<PlaneMemory, 3> plane_memory;
thread_local Buffer<int16_t> strip_memory;

/// The strips of a plane of a JPEG.
template <class JpegPlane>
class DecodedStrips {
 public:
  DecodedStrips(const JpegPlane& plane, int points, const Filters& filters, Dequantiser& dequantiser)
      : plane_(&plane), dequantiser_(&dequantiser), tile_side_(4 * points), order_(decoded_order(points)) {
    dequantiser.set(plane);
    run_ = {.points = points,
            .first_x = filters.horizontal.first_sample / tile_side_,
            .last_x = filters.horizontal.last_sample / tile_side_,
            .y = filters.vertical.first_sample / tile_side_,
            .last_y = filters.vertical.last_sample / tile_side_};
  }

  int left() const { return run_.first_x * tile_side_; }
  int top() const { return run_.y * tile_side_; }
  const StripOrder& order() const { return order_; }

  const int16_t* read(int top) const {
    TileRun run = run_;
    run.y = top / tile_side_;
    int16_t* strip = strip_memory.reserve(size_t{kStripRows} * tile_side_ * (run.last_x - run.first_x + 1));
    decode_strip(*plane_, *dequantiser_, run, strip);
    return strip;
  }

 private:
  const JpegPlane* plane_;
  const Dequantiser* dequantiser_;
  int tile_side_;
  StripOrder order_;
  TileRun run_;
};

/// The strips of one channel of plain pixels.
class PixelStrips {
 public:
  PixelStrips(const Array& pixels, int channel, const Filters& filters)
      : left_(filters.horizontal.first_sample),
        top_(filters.vertical.first_sample),
        bottom_(filters.vertical.last_sample + 1) {
    run_.channels = pixels.dims()[2];
    run_.row_stride = pixels.dims()[1] * run_.channels;
    run_.first = pixels.values<uint8_t>().data() + ptrdiff_t{left_} * run_.channels + channel;
    run_.width = filters.horizontal.last_sample + 1 - left_;
    std::iota(order_.begin(), order_.end(), 0);
  }

  int left() const { return left_; }
  int top() const { return top_; }
  const StripOrder& order() const { return order_; }

  const int16_t* read(int top) const {
    PixelRun run = run_;
    run.first += top * run.row_stride;
    run.rows = std::min(kStripRows, bottom_ - top);
    int16_t* strip = strip_memory.reserve(size_t{kStripRows} * round_up(run.width, 32));
    load_strip(run, strip);
    return strip;
  }

 private:
  int left_;
  int top_;
  int bottom_;
  StripOrder order_{};
  PixelRun run_;
};

/// Resamples a plane horizontally from top to bottom, and keeps only the rows that are still needed.
template <class Strips>
class PlaneReader {
 public:
  PlaneReader(const Strips& strips, const Filters& filters, PlaneMemory& memory)
      : strips_(strips),
        horizontal_(&filters.horizontal),
        window_{memory.window.reserve(static_cast<size_t>(filters.vertical.taps + kStripRows) *
                                      horizontal_->padded_count),
                strips.top(), strips.top(), &filters.vertical} {}

  /// Calls must go down the crop.
  const Window& window_over(int output) {
    const ptrdiff_t length = horizontal_->padded_count;
    while (!window_.covers(output)) {
      const int top = std::min(window_.filter->starts.data()[output], window_.bottom);
      const ptrdiff_t kept = (window_.bottom - top) * length;
      std::memmove(window_.rows, window_.rows + (top - window_.top) * length, sizeof(int16_t) * kept);
      resample_horizontally(strips_.read(window_.bottom), strips_.left(), strips_.order(), *horizontal_,
                            window_.rows + kept);
      window_.top = top;
      window_.bottom += kStripRows;
    }
    return window_;
  }

 private:
  Strips strips_;
  const Filter* horizontal_;
  Window window_;
};

/// `open(plane)` gives a PlaneReader.
template <class Open>
void write_crop(ColourSpace space, const Crop& crop, const Destination& destination, Open open) {
  const int planes = space == ColourSpace::grey ? 1 : 3;
  std::array<std::optional<decltype(open(0))>, 3> readers;
  for (int plane = 0; plane < planes; ++plane) readers[plane].emplace(open(plane));

  Windows windows{.space = space, .width = crop.x.count, .height = crop.y.count};
  for (int y = 0; y < windows.height; y = write_rows(windows, y, destination)) {
    for (int plane = 0; plane < planes; ++plane) windows.planes[plane] = readers[plane]->window_over(y);
  }
}

int dct_points(const Plane& plane, const Crop& crop) {
  const auto has_room = [](const Axis& axis, int step) {
    return axis.size >= int64_t{kShrinkLeftToFilter} * step * axis.resized;
  };
  int shrink = 1;
  while (shrink < 8 && has_room(crop.x, 2 * shrink * plane.step_x) &&
         has_room(crop.y, 2 * shrink * plane.step_y)) {
    shrink *= 2;
  }
  return 8 / shrink;
}

Sampling sampling_of(const Plane& plane, int step, int samples, int points) {
  if (points < 8) return {Sampling::Kind::averaged, step * 8 / points, ceil_div(samples * points, 8)};
  const bool libjpeg_smooths =
      plane.step_x <= 2 && plane.step_y <= 2 && (plane.step_x == 1 || plane.width > 2);
  return {libjpeg_smooths && step == 2 ? Sampling::Kind::smoothed : Sampling::Kind::repeated, step, samples};
}

template <class JpegPlane>
void read_jpeg(const std::vector<JpegPlane>& planes, const Crop& crop, const Destination& destination) {
  const bool luma_alone = planes.size() == 1 || destination.channels == 1;
  Filters* filters = nullptr;
  write_crop(luma_alone ? ColourSpace::grey : ColourSpace::ycbcr, crop, destination, [&](int index) {
    const JpegPlane& plane = planes[index];
    PlaneMemory& memory = plane_memory[index];
    const int points = dct_points(plane, crop);
    if (index == 0 || plane.step_x != planes[index - 1].step_x || plane.step_y != planes[index - 1].step_y) {
      filters = &memory.filters;
      filters->design(crop, sampling_of(plane, plane.step_x, plane.width, points),
                      sampling_of(plane, plane.step_y, plane.height, points));
    }
    return PlaneReader(DecodedStrips(plane, points, *filters, memory.dequantiser), *filters, memory);
  });
}

void read_pixels(const Array& pixels, const Crop& crop, const Destination& destination) {
  const int height = pixels.dims()[0];
  const int width = pixels.dims()[1];
  const int channels = pixels.dims()[2];
  const bool resized = crop.x.size != crop.x.resized || crop.y.size != crop.y.resized;
  const bool same_layout =
      channels == destination.channels && (channels == 1 || destination.plane_stride == 0);
  if (!resized && !crop.x.flip && same_layout) {
    const uint8_t* source = pixels.values<uint8_t>().data();
    for (ptrdiff_t y = 0; y < crop.y.count; ++y) {
      const ptrdiff_t first = (crop.y.start + crop.y.first + y) * width + crop.x.start + crop.x.first;
      std::copy_n(source + first * channels, crop.x.count * channels,
                  destination.data + y * destination.row_stride);
    }
    return;
  }
  Filters& filters = plane_memory[0].filters;
  filters.design(crop, {.samples = width}, {.samples = height});
  write_crop(channels == 1 ? ColourSpace::grey : ColourSpace::rgb, crop, destination, [&](int channel) {
    return PlaneReader(PixelStrips(pixels, channel, filters), filters, plane_memory[channel]);
  });
}

bool fits(const Axis& axis, int side) {
  return axis.start >= 0 && axis.size > 0 && axis.size <= side - axis.start && axis.first >= 0 &&
         axis.count > 0 && axis.count <= axis.resized - axis.first;
}

}  // namespace

void read_crop(const Picture& picture, const Crop& crop, Destination destination) {
  if (!fits(crop.x, picture.width()) || !fits(crop.y, picture.height())) {
    fail("a crop of {}x{} at ({}, {}) does not fit a picture of {}x{}", crop.x.size, crop.y.size,
         crop.x.start, crop.y.start, picture.width(), picture.height());
  }
  // The picture is always read downwards; a flip writes it upwards.
  Crop downwards = crop;
  if (std::exchange(downwards.y.flip, false)) {
    destination.data += (crop.y.count - 1) * destination.row_stride;
    destination.row_stride = -destination.row_stride;
  }
  const auto& content = picture.impl().content;
  if (const auto* tiles = std::get_if<Tiles>(&content)) {
    // They arrive while the filters are designed.
    for (const TilePlane& plane : tiles->planes)
      plane.prefetch(crop.x.start, crop.y.start, crop.x.start + crop.x.size - 1,
                     crop.y.start + crop.y.size - 1);
    return read_jpeg(tiles->planes, downwards, destination);
  }
  if (const auto* blocks = std::get_if<Blocks>(&content))
    return read_jpeg(blocks->planes, downwards, destination);
  read_pixels(std::get<Pixels>(content).colour, downwards, destination);
}

}  // namespace sculler::image
