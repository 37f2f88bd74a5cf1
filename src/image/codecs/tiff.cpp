#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "base/errors.h"
#include "base/text.h"
#include "image/codecs/tiff_file.h"

namespace sculler::image {
namespace {

constexpr int kMostOwnChannels = 4;

/// How a page holds its levels.
struct TiffPage {
  explicit TiffPage(const TiffFile& tiff)
      : width(tiff.field<uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(tiff.field<uint32_t>(TIFFTAG_IMAGELENGTH)),
        samples(tiff.field(TIFFTAG_SAMPLESPERPIXEL)),
        bits(tiff.field(TIFFTAG_BITSPERSAMPLE)),
        format(tiff.field(TIFFTAG_SAMPLEFORMAT)) {
    TIFFGetField(tiff.get(), TIFFTAG_PHOTOMETRIC, &colours);
  }

  bool operator==(const TiffPage&) const = default;

  bool is_grey() const { return colours == PHOTOMETRIC_MINISBLACK || colours == PHOTOMETRIC_MINISWHITE; }
  bool is_unsigned() const { return format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID; }
  bool has_plain_levels() const { return (is_grey() || colours == PHOTOMETRIC_RGB) && bits >= 8; }

  int64_t width;
  int64_t height;
  int samples;
  int bits;
  int format;
  uint16_t colours = PHOTOMETRIC_MINISBLACK;
};

/// Zeros that take no memory until they are written, so that a header alone cannot fill it.
Array untouched_array(DType dtype, const Dims& dims) {
  const double bytes = std::reduce(dims.begin(), dims.end(), 1.0 * size_of(dtype), std::multiplies());
  const std::shared_ptr<void> memory(bytes <= TiffFile::kMostBytes ? std::calloc(bytes + 1, 1) : nullptr,
                                     std::free);
  if (!memory) {
    refuse("the TIFF would take {}, past the free memory or the limit of {}; shrink it, or cut it up",
           format_bytes(bytes), format_bytes(TiffFile::kMostBytes));
  }
  return {dtype, dims, memory.get(), memory};
}

template <class Number>
float stored_number(const uint8_t* row, int64_t place, int /*bits*/) {
  Number number;
  std::memcpy(&number, row + place * sizeof number, sizeof number);
  return static_cast<float>(number);
}

float stored_half(const uint8_t* row, int64_t place, int bits) {
  return from_float16(static_cast<uint16_t>(stored_number<uint16_t>(row, place, bits)));
}

/// Of 9 to 15 bits, which lie end to end with the highest first.
float packed_number(const uint8_t* row, int64_t place, int bits) {
  int level = 0;
  for (int64_t bit = place * bits; bit < (place + 1) * bits; ++bit)
    level = level << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
  return static_cast<float>(level);
}

auto number_reader(const TiffPage& page) {
  const auto is = [&](int format, int bits) { return page.format == format && page.bits == bits; };
  if (page.is_unsigned() && page.bits < 16) return packed_number;
  if (page.is_unsigned() && page.bits == 16) return stored_number<uint16_t>;
  if (page.is_unsigned() && page.bits == 32) return stored_number<uint32_t>;
  if (is(SAMPLEFORMAT_INT, 8)) return stored_number<int8_t>;
  if (is(SAMPLEFORMAT_INT, 16)) return stored_number<int16_t>;
  if (is(SAMPLEFORMAT_INT, 32)) return stored_number<int32_t>;
  if (is(SAMPLEFORMAT_INT, 64)) return stored_number<int64_t>;
  if (is(SAMPLEFORMAT_IEEEFP, 16)) return stored_half;
  if (is(SAMPLEFORMAT_IEEEFP, 32)) return stored_number<float>;
  if (is(SAMPLEFORMAT_IEEEFP, 64)) return stored_number<double>;
  refuse("a TIFF of {} bits in the sample format {} is unsupported; convert it", page.bits, page.format);
}

/// Fills each channel of `out` [height, width, channels] with that one of the page's samples, unless it is
/// -1.
template <class Level>
void read_samples(const TiffFile& tiff, const TiffPage& page, const std::vector<int>& samples,
                  const Array& out) {
  tiff.expect_whole();
  const bool is_tiled = TIFFIsTiled(tiff.get());
  const bool is_planar = tiff.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int64_t across = is_tiled ? tiff.field<uint32_t>(TIFFTAG_TILEWIDTH) : page.width;
  const int64_t down = is_tiled ? tiff.field<uint32_t>(TIFFTAG_TILELENGTH)
                                : std::min<int64_t>(tiff.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), page.height);
  tiff.expect(across > 0 && down > 0);
  const int64_t step = is_planar ? 1 : page.samples;
  const int64_t row_bytes = ceil_div(across * step * page.bits, int64_t{8});
  const Array piece = untouched_array(DType::u8, {down, row_bytes});
  uint8_t* const stored = piece.values<uint8_t>().data();
  const auto number_at = number_reader(page);
  const int64_t channels = std::ssize(samples);

  std::optional<uint32_t> loaded;
  const auto load = [&](int64_t left, int64_t top, int plane, int64_t rows) {
    const uint32_t place = is_tiled ? TIFFComputeTile(tiff.get(), left, top, 0, plane)
                                    : TIFFComputeStrip(tiff.get(), top, plane);
    if (std::exchange(loaded, place) == place) return;
    const auto read = is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    tiff.expect(read(tiff.get(), place, stored, piece.size()) >= rows * row_bytes);
  };
  for (int64_t top = 0; top < page.height; top += down) {
    for (int64_t left = 0; left < page.width; left += across) {
      const int64_t rows = std::min(down, page.height - top);
      const int64_t columns = std::min(across, page.width - left);
      for (int64_t channel = 0; channel < channels; ++channel) {
        if (samples[channel] < 0) continue;
        load(left, top, is_planar ? samples[channel] : 0, rows);
        Level* const line = &out.values<Level>()[(top * page.width + left) * channels + channel];
        const uint8_t* row = stored;
        for (int64_t y = 0; y < rows; ++y, row += row_bytes) {
          for (int64_t x = 0, place = is_planar ? 0 : samples[channel]; x < columns; ++x, place += step)
            line[(y * page.width + x) * channels] =
                sizeof(Level) == 1 ? row[place] : number_at(row, place, page.bits);
        }
      }
    }
  }
}

/// Microscopes save channels, depths and times as grey pages of one size. Thumbnails are not among them.
int count_stacked_pages(const TiffFile& tiff, const TiffPage& first) {
  if (first.samples != 1 || TIFFLastDirectory(tiff.get())) return 1;
  int pages = 1;
  while (TIFFReadDirectory(tiff.get()) && TiffPage(tiff) == first) ++pages;
  tiff.expect(TIFFSetDirectory(tiff.get(), 0));
  return pages;
}

/// Whether the description is ImageJ's, OME's or tifffile's. Other files' pages are mostly a document's.
bool says_it_is_a_stack(const TiffFile& tiff) {
  const char* text = tiff.field<const char*>(TIFFTAG_IMAGEDESCRIPTION);
  const auto mentions = [&](const char* word) { return std::strstr(text, word) != nullptr; };
  return text && std::ranges::any_of(std::array{"ImageJ=", "<OME", "\"shape\""}, mentions);
}

/// EXTRASAMPLE_ASSOCALPHA or _UNASSALPHA, where the last of two or four samples is that, or else 0.
int kind_of_alpha(const TiffFile& tiff, const TiffPage& page) {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetField(tiff.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  return page.samples % 2 == 0 && count > 0 && page.is_unsigned() && page.bits <= 16 ? kinds[count - 1] : 0;
}

/// The samples, from 0, of a picture for which none are picked.
std::vector<int> own_samples(const TiffPage& page, int pages, bool has_alpha) {
  if (page.samples > kMostOwnChannels || pages > 1) {
    refuse("the TIFF has {} channels{}; pick one or three with `picked_channels`", page.samples * pages,
           pages > 1 ? ", each on a page" : "");
  }
  if (page.samples == 2 && !has_alpha) return {0, 1, -1};
  std::vector<int> samples(has_alpha ? page.samples : std::min(page.samples, 3));
  std::iota(samples.begin(), samples.end(), 0);
  return samples;
}

/// Makes levels rise with the light, whatever their alpha. Alpha gets the whole range of its bytes.
template <class Level>
void straighten(const Array& levels, const TiffPage& page, int alpha_kind) {
  const bool is_negative = page.colours == PHOTOMETRIC_MINISWHITE && page.is_unsigned();
  if (!is_negative && alpha_kind == 0) return;
  const double white = std::ldexp(1, page.bits) - 1;
  const int64_t channels = levels.dims()[2];
  const std::span<Level> all = levels.values<Level>();
  for (size_t pixel = 0; pixel < all.size(); pixel += channels) {
    Level& last = all[pixel + channels - 1];
    for (Level& level : all.subspan(pixel, channels - (alpha_kind != 0))) {
      if (alpha_kind == EXTRASAMPLE_ASSOCALPHA && last > 0)
        level = std::min(white, std::floor(level * white / last));
      if (is_negative) level = white - level;
    }
    if (alpha_kind != 0 && page.bits > 8) last *= 65535 / white;
  }
}

template <class Level>
Array read_levels(const TiffFile& tiff, const TiffPage& page, Picks picks) {
  int pages = count_stacked_pages(tiff, page);
  if (picks.empty() && pages <= kMostOwnChannels && !says_it_is_a_stack(tiff)) pages = 1;
  const int alpha_kind = picks.empty() ? kind_of_alpha(tiff, page) : 0;
  const std::vector<int> samples = picks.empty() ? own_samples(page, pages, alpha_kind != 0)
                                                 : picked_places(picks, int64_t{page.samples} * pages);

  Array levels = untouched_array(dtype_of<Level>(), {page.height, page.width, std::ssize(samples)});
  if (pages == 1) read_samples<Level>(tiff, page, samples, levels);
  for (size_t channel = 0; pages > 1 && channel < samples.size(); ++channel) {
    std::vector<int> only(samples.size(), -1);
    only[channel] = 0;
    tiff.expect(TIFFSetDirectory(tiff.get(), samples[channel]));
    read_samples<Level>(tiff, page, only, levels);
  }
  straighten<Level>(levels, page, alpha_kind);
  return levels;
}

/// Palettes, CMYK, YCbCr, Lab and fewer than 8 bits, which libtiff turns into colours itself.
Array read_as_colours(const TiffFile& tiff, const TiffPage& page, int orientation) {
  std::array<char, 1024> objection{};
  if (!TIFFRGBAImageOK(tiff.get(), objection.data()))
    refuse("the TIFF is unsupported ({}); convert it", objection.data());
  tiff.expect_whole();
  const Array rgba = untouched_array(DType::u8, {page.height, page.width, 4});
  // Asked for the file's own orientation, it turns nothing.
  tiff.expect(TIFFReadRGBAImageOriented(tiff.get(), page.width, page.height,
                                        reinterpret_cast<uint32_t*>(rgba.bytes().data()), orientation,
                                        /*stop=*/1));
  return picked(rgba, page.is_grey() ? std::vector{1} : std::vector{1, 2, 3});
}

Array high_byte_first(const Array& levels) {
  Array bytes(DType::u8, {levels.dims()[0], levels.dims()[1], 2 * levels.dims()[2]});
  uint8_t* out = bytes.values<uint8_t>().data();
  for (const float level : levels.values<float>()) {
    *out++ = static_cast<int>(level) >> 8;
    *out++ = static_cast<int>(level) & 0xff;
  }
  return bytes;
}

}  // namespace

Decoded<Pixels> decode_tiff(File file, Picks picks) {
  const TiffFile tiff(file);
  const TiffPage page(tiff);
  check_size(page.width, page.height);
  const int orientation = std::clamp<int>(tiff.field(TIFFTAG_ORIENTATION), 1, 8);
  if (!page.has_plain_levels()) {
    const Array pixels = upright(read_as_colours(tiff, page, orientation), orientation);
    return split_alpha(picks.empty() ? pixels : picked(pixels, picks));
  }
  if (page.is_unsigned() && page.bits == 8)
    return split_alpha(upright(read_levels<uint8_t>(tiff, page, picks), orientation));
  const Array levels = upright(read_levels<float>(tiff, page, picks), orientation);
  const bool fits_16_bits = page.is_unsigned() && page.bits <= 16;
  return from_wide_levels({fits_16_bits ? high_byte_first(levels) : levels, levels.dims()[2] == 1});
}

}  // namespace sculler::image
