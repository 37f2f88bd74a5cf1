#include "image/codecs/codecs.h"

#include <algorithm>

#include "base/errors.h"

namespace sculler::image {
namespace {

/// The count above which Pillow refuses a picture too.
constexpr int64_t kMostPixels = 178'956'970;
constexpr int64_t kLongestSide = 1'000'000;

}  // namespace

void check_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1) refuse("the picture's size is {}x{}", width, height);
  if (width > kLongestSide || height > kLongestSide || width * height > kMostPixels) {
    refuse("the picture is {}x{}, past the limit of {} pixels or {} on a side; shrink it", width, height,
           kMostPixels, kLongestSide);
  }
}

void check_pixels(const Array& pixels, bool allow_alpha) {
  const int64_t channels = pixels.dims().size() == 3 ? pixels.dims()[2] : 0;
  const bool known_channels =
      channels == 1 || channels == 3 || (allow_alpha && (channels == 2 || channels == 4));
  if (pixels.dtype() != DType::u8 || !known_channels) {
    refuse("a picture must be u8 [height, width, 1 or 3], not {}", to_string(pixels.shape()));
  }
  check_size(pixels.dims()[1], pixels.dims()[0]);
}

Array upright(const Array& stored, int orientation) {
  if (orientation == 1) return stored;
  const int64_t height = stored.dims()[0];
  const int64_t width = stored.dims()[1];
  const int64_t pixel = std::ssize(stored.bytes()) / (height * width);
  const bool is_transposed = orientation >= 5;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  Array turned(stored.dtype(),
               {is_transposed ? width : height, is_transposed ? height : width, stored.dims()[2]});
  const std::byte* source = stored.bytes().data();
  std::byte* const out = turned.bytes().data();
  for (int64_t y = 0; y < height; ++y) {
    const int64_t row = reverses_rows ? height - 1 - y : y;
    for (int64_t x = 0; x < width; ++x, source += pixel) {
      const int64_t column = reverses_columns ? width - 1 - x : x;
      std::copy_n(source, pixel,
                  out + pixel * (is_transposed ? column * height + row : row * width + column));
    }
  }
  return turned;
}

std::vector<int> picked_places(Picks picks, int64_t count) {
  const int64_t most = count == 1 ? 3 : count;
  std::vector<int> places;
  for (const int pick : picks) {
    if (pick < 1 || pick > most)
      refuse("`picked_channels` has {}, and the picture has channels 1 to {}", pick, most);
    places.push_back(count == 1 ? 0 : pick - 1);
  }
  return places;
}

Array picked(const Array& interleaved, Picks picks, int bytes) {
  const int64_t count = interleaved.dims()[2] / bytes;
  const std::vector<int> places = picked_places(picks, count);
  Array chosen(DType::u8, {interleaved.dims()[0], interleaved.dims()[1], std::ssize(picks) * bytes});
  const std::span<const uint8_t> source = interleaved.values<uint8_t>();
  uint8_t* out = chosen.values<uint8_t>().data();
  for (size_t pixel = 0; pixel < source.size(); pixel += count * bytes) {
    for (const int64_t place : places) out = std::copy_n(&source[pixel + place * bytes], bytes, out);
  }
  return chosen;
}

Decoded<Pixels> split_alpha(const Array& interleaved, int orientation) {
  const int height = interleaved.dims()[0];
  const int width = interleaved.dims()[1];
  const int channels = interleaved.dims()[2];
  if (channels % 2 == 1) return {{interleaved}, width, height, orientation};

  Pixels pixels{Array(DType::u8, {height, width, channels - 1}), Array(DType::u8, {height, width, 1})};
  const uint8_t* source = interleaved.values<uint8_t>().data();
  uint8_t* colour = pixels.colour.values<uint8_t>().data();
  bool opaque = true;
  for (uint8_t& alpha : pixels.alpha->values<uint8_t>()) {
    for (int channel = 1; channel < channels; ++channel) *colour++ = *source++;
    alpha = *source++;
    opaque &= alpha == 255;
  }
  if (opaque) pixels.alpha.reset();
  return {pixels, width, height, orientation};
}

}  // namespace sculler::image
