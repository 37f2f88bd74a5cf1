#pragma once

// The file formats. Each decoder gives the pixels that Pillow does, or throws the reason why it cannot.

#include <optional>
#include <span>
#include <string>

#include "image/coefficients.h"
#include "sculler/base/array.h"

namespace sculler::image {

using File = std::span<const uint8_t>;

/// What a file of more than 8 bits holds.
struct WideLevels {
  /// 16 bits as u8 [height, width, 2 * channels], high byte first, where a second or fourth channel is alpha.
  /// Any other kind of number as f32 [height, width, 1 or 3].
  Array values{};
  bool is_plain_grey = false;

  bool are_floats() const { return values.dtype() == DType::f32; }
  int64_t channels() const { return values.dims()[2] / (are_floats() ? 1 : 2); }
};

/// The channels to keep, counted from 1. Empty: the picture's own.
using Picks = std::span<const int>;

struct Pixels {
  Array colour{};                    ///< u8 [height, width, 1 or 3]
  std::optional<Array> alpha{};      ///< u8 [height, width, 1], unless every pixel is opaque.
  std::optional<WideLevels> wide{};  ///< Where the others are only its high bytes.
};

template <class Content>
struct Decoded {
  Content content{};
  int width = 0;
  int height = 0;
  int orientation = 1;
};

/// Nothing for a valid JPEG that only `decode_jpeg` can read.
std::optional<Decoded<Blocks>> decode_jpeg_blocks(File file);

Decoded<Pixels> decode_jpeg(File file);
Decoded<Pixels> decode_png(File file);
Decoded<Pixels> decode_webp(File file);
Decoded<Pixels> decode_gif(File file);
Decoded<Pixels> decode_bmp(File file);

// These turn the picture upright. The last two declare their own white, and give 8 bits whatever they have.
Decoded<Pixels> decode_tiff(File file, Picks picks);
Decoded<Pixels> decode_avif(File file);
Decoded<Pixels> decode_heif(File file);

bool is_tiff(File file);
bool is_avif(File file);
bool is_heif(File file);

/// [height, width, any] of any type, as it is to be seen under an EXIF orientation.
Array upright(const Array& stored, int orientation);

/// Where the picks are among a picture's `count` channels, or a refusal. Grey counts as red, green and blue.
std::vector<int> picked_places(Picks picks, int64_t count);

/// Of u8 [height, width, channels * bytes].
Array picked(const Array& interleaved, Picks picks, int bytes = 1);

/// Refuses an empty picture, and one too large to decode.
void check_size(int64_t width, int64_t height);

/// Refuses an array that is not u8 [height, width, 1 or 3], or 2 or 4 where alpha is allowed.
void check_pixels(const Array& pixels, bool allow_alpha = false);

/// Takes u8 [height, width, 1 to 4], where a second or fourth channel is alpha.
Decoded<Pixels> split_alpha(const Array& interleaved, int orientation = 1);

Decoded<Pixels> from_wide_levels(const WideLevels& levels, int orientation = 1);

/// The highest level of any colour.
double brightest_level(const WideLevels& levels);

/// u8 [height, width, channels], in which `white_level` and above are 255. Alpha keeps its high byte.
Array narrowed(const WideLevels& levels, int white_level);

/// The share of the colours' levels that lie below `low` or above `high`.
double share_outside(const WideLevels& levels, double low, double high);

/// A PNG file of 16-bit levels.
std::string encode_levels(const WideLevels& levels, int orientation);

/// A PNG file of 16 bits, which `narrowed` turns into `pixels` again at this white level.
std::string encode_wide_png(const Array& pixels, int white_level, int orientation);

/// The orientation in EXIF data, with or without its "Exif" prefix. 1 if it has none or is damaged.
int exif_orientation(File exif);

/// EXIF data, without the prefix, that holds only an orientation.
std::string exif_with_orientation(int orientation);

inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

inline bool has_text_at(File file, size_t offset, std::string_view text) {
  return std::string_view(reinterpret_cast<const char*>(file.data()), file.size())
      .substr(std::min(offset, file.size()))
      .starts_with(text);
}

}  // namespace sculler::image
