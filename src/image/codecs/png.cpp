#include <png.h>

#include "base/errors.h"
#include "image/codecs/codecs.h"
#include "image/picture.h"

namespace sculler::image {
namespace {

// libpng's handler must not return. It keeps nothing on the stack that needs freeing, so the handler throws.
[[noreturn]] void throw_png_error(png_structp /*png*/, const char* message) {
  refuse("the PNG is damaged ({})", message);
}

void ignore_png_warning(png_structp /*png*/, const char* /*message*/) {}

struct PngReader {
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, ignore_png_warning);
  png_infop info = png_create_info_struct(png);
};

struct PngWriter {
  PngWriter() = default;
  PngWriter(const PngWriter&) = delete;
  PngWriter& operator=(const PngWriter&) = delete;
  ~PngWriter() { png_destroy_write_struct(&png, &info); }

  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, ignore_png_warning);
  png_infop info = png_create_info_struct(png);
};

void read_png_bytes(png_structp png, png_bytep out, size_t count) {
  File& rest = *static_cast<File*>(png_get_io_ptr(png));
  if (count > rest.size()) refuse("the PNG is truncated");
  std::copy_n(rest.begin(), count, out);
  rest = rest.subspan(count);
}

void write_png_bytes(png_structp png, png_bytep bytes, size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(bytes), count);
}

std::vector<png_bytep> row_pointers(const Array& pixels) {
  std::vector<png_bytep> rows(pixels.dims()[0]);
  png_bytep row = pixels.values<uint8_t>().data();
  for (png_bytep& pointer : rows) {
    pointer = row;
    row += pixels.dims()[1] * pixels.dims()[2];
  }
  return rows;
}

/// Takes u8 [height, width, bytes], with each level's high byte first.
std::string write_png(const Array& rows, int bits, int orientation) {
  constexpr int kColourTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                                  PNG_COLOR_TYPE_RGBA};
  std::string file;
  PngWriter writer;
  auto& [png, info] = writer;
  png_set_write_fn(png, &file, write_png_bytes, [](png_structp /*png*/) {});
  png_set_IHDR(png, info, rows.dims()[1], rows.dims()[0], bits, kColourTypes[rows.dims()[2] * 8 / bits - 1],
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  if (orientation != 1) {
    std::string exif = exif_with_orientation(orientation);
    png_set_eXIf_1(png, info, exif.size(), reinterpret_cast<png_bytep>(exif.data()));
  }
  png_write_info(png, info);
  png_write_image(png, row_pointers(rows).data());
  png_write_end(png, nullptr);
  return file;
}

}  // namespace

Decoded<Pixels> decode_png(File file) {
  PngReader reader;
  auto& [png, info] = reader;
  png_set_read_fn(png, &file, read_png_bytes);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(png, info);
  const int64_t width = png_get_image_width(png, info);
  const int64_t height = png_get_image_height(png, info);
  check_size(width, height);

  const bool is_wide = png_get_bit_depth(png, info) == 16;
  const bool is_plain_grey = png_get_color_type(png, info) == PNG_COLOR_TYPE_GRAY;
  png_set_expand(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  const Array pixels(DType::u8, {height, width, static_cast<int64_t>(png_get_rowbytes(png, info)) / width});
  png_read_image(png, row_pointers(pixels).data());
  png_read_end(png, info);

  png_bytep exif = nullptr;
  png_uint_32 exif_size = 0;
  png_get_eXIf_1(png, info, &exif_size, &exif);
  const int orientation = exif_orientation({exif, exif_size});
  return is_wide ? from_wide_levels({pixels, is_plain_grey}, orientation) : split_alpha(pixels, orientation);
}

std::string encode_levels(const WideLevels& levels, int orientation) {
  return write_png(levels.values, 16, orientation);
}

std::string encode_wide_png(const Array& pixels, int white_level, int orientation) {
  const int64_t channels = pixels.dims()[2];
  const Array rows(DType::u8, {pixels.dims()[0], pixels.dims()[1], 2 * channels});
  uint8_t* out = rows.values<uint8_t>().data();
  int64_t count = 0;
  for (const int value : pixels.values<uint8_t>()) {
    const bool is_alpha = ++count % channels == 0 && channels % 2 == 0;
    const int level = value * (is_alpha ? kFullWhiteLevel : white_level) / 255;
    *out++ = level >> 8;
    *out++ = level & 0xff;
  }
  return write_png(rows, 16, orientation);
}

}  // namespace sculler::image

namespace sculler {

std::string encode_png(const Array& pixels, int orientation) {
  image::check_pixels(pixels, /*allow_alpha=*/true);
  return image::write_png(pixels, 8, orientation);
}

}  // namespace sculler
