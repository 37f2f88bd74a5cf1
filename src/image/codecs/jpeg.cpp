#include <algorithm>
#include <cstdio>
#include <cstdlib>

// libjpeg's headers need <cstdio>, and each other, in this order.
#include <jpeglib.h>

#include <jerror.h>

#include "base/errors.h"
#include "image/codecs/codecs.h"
#include "image/codecs/huffman.h"
#include "image/picture.h"

namespace sculler::image {
namespace {

/// Far more than any encoder writes. Each scan costs a pass over the picture, however few its bytes.
constexpr int kMostScans = 500;

/// The fixed-point inverse DCT has room for this. The coefficients of 8-bit pixels stay within half of it.
constexpr int kLargestCoefficient = 2047;

/// In a shorter scan, building our decoder's tables costs about what they save, or more.
constexpr size_t kFewestBytesForOwnDecoder = 8192;

constexpr int kExifMarker = JPEG_APP0 + 1;

// libjpeg's handlers must not return. It keeps nothing on the stack that needs freeing, so they throw.
[[noreturn]] void throw_jpeg_error(j_common_ptr jpeg) {
  if (jpeg->err->msg_code == JWRN_JPEG_EOF) refuse("the JPEG is truncated");
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  refuse("the JPEG is damaged or unsupported ({})", message);
}

/// libjpeg carries on after losing data, and makes up the pixels.
void throw_if_data_is_lost(j_common_ptr jpeg, int /*level*/) {
  switch (jpeg->err->msg_code) {
    case JWRN_JPEG_EOF:
    case JWRN_HIT_MARKER:
    case JWRN_MUST_RESYNC:
    case JWRN_HUFF_BAD_CODE:
    case JWRN_ARITH_BAD_CODE:
      throw_jpeg_error(jpeg);
    default:
      return;
  }
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMostScans) {
    refuse("the JPEG has more than {} scans", kMostScans);
  }
}

/// Owns one of libjpeg's two state structs, and makes it throw.
template <class State>
struct Session : State {
  Session() : State{} {
    this->err = jpeg_std_error(&errors);
    errors.error_exit = throw_jpeg_error;
    errors.emit_message = throw_if_data_is_lost;
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { jpeg_destroy(common()); }

  j_common_ptr common() { return reinterpret_cast<j_common_ptr>(static_cast<State*>(this)); }

  jpeg_error_mgr errors{};
};

/// A JPEG whose header has been read.
struct JpegReader : Session<jpeg_decompress_struct> {
  explicit JpegReader(File file) {
    jpeg_create_decompress(this);
    monitor.progress_monitor = limit_scans;
    progress = &monitor;
    jpeg_mem_src(this, file.data(), file.size());
    jpeg_save_markers(this, kExifMarker, 0xffff);
    jpeg_read_header(this, TRUE);
    check_size(image_width, image_height);
  }

  int orientation() const {
    for (jpeg_saved_marker_ptr saved = marker_list; saved; saved = saved->next) {
      const File data(saved->data, saved->data_length);
      if (has_text_at(data, 0, kExifPrefix)) return exif_orientation(data);
    }
    return 1;
  }

  jpeg_progress_mgr monitor{};
};

bool has_plain_planes(const JpegReader& jpeg) {
  if (jpeg.jpeg_color_space != JCS_YCbCr && jpeg.jpeg_color_space != JCS_GRAYSCALE) return false;
  return std::all_of(jpeg.comp_info, jpeg.comp_info + jpeg.num_components,
                     [&](const jpeg_component_info& info) {
                       return jpeg.max_h_samp_factor % info.h_samp_factor == 0 &&
                              jpeg.max_v_samp_factor % info.v_samp_factor == 0;
                     });
}

/// libjpeg smooths a progressive file whose first ten coefficients are incomplete.
bool would_be_smoothed(const JpegReader& jpeg, int component) {
  return jpeg.coef_bits && std::any_of(jpeg.coef_bits[component], jpeg.coef_bits[component] + 10,
                                       [](int missing_bits) { return missing_bits != 0; });
}

/// The rows and quantisers of each plane, by libjpeg.
std::optional<Blocks> read_any_scans(const std::shared_ptr<JpegReader>& reader) {
  JpegReader& jpeg = *reader;
  Blocks blocks{.owner = reader};
  jvirt_barray_ptr* arrays = jpeg_read_coefficients(&jpeg);
  for (int component = 0; component < jpeg.num_components; ++component) {
    const jpeg_component_info& info = jpeg.comp_info[component];
    if (!info.quant_table || would_be_smoothed(jpeg, component)) return std::nullopt;
    BlockPlane& plane = blocks.planes.emplace_back();
    std::ranges::copy(info.quant_table->quantval, plane.quantisers.begin());
    // libjpeg-turbo never swaps an array out, so every row stays where it is.
    for (JDIMENSION y = 0; y < info.height_in_blocks; ++y) {
      plane.rows.push_back(*jpeg.mem->access_virt_barray(jpeg.common(), arrays[component], y, 1, FALSE));
    }
  }
  return blocks;
}

bool coefficients_fit(const BlockPlane& plane) {
  uint16_t largest[64] = {};
  for (const Block* row : plane.rows) {
    for (const Block& block : std::span(row, ceil_div(plane.width, 8))) {
      for (int i = 0; i < 64; ++i) largest[i] = std::max<uint16_t>(largest[i], std::abs(block[i]));
    }
  }
  for (int i = 0; i < 64; ++i) {
    if (largest[i] * std::max<int64_t>(plane.quantisers[i], 1) > kLargestCoefficient) return false;
  }
  return true;
}

/// Pillow takes every CMYK JPEG to be inverted, as Adobe writes them, and applies no colour profile.
Array cmyk_to_rgb(const Array& inverted) {
  Array rgb(DType::u8, {inverted.dims()[0], inverted.dims()[1], 3});
  const std::span<const uint8_t> source = inverted.values<uint8_t>();
  uint8_t* out = rgb.values<uint8_t>().data();
  for (size_t pixel = 0; pixel < source.size(); pixel += 4) {
    const int white = source[pixel + 3];
    for (int channel = 0; channel < 3; ++channel) *out++ = (source[pixel + channel] * white + 127) / 255;
  }
  return rgb;
}

/// Collects what libjpeg writes in a string.
struct StringDestination : jpeg_destination_mgr {
  StringDestination() : jpeg_destination_mgr{} {
    init_destination = [](j_compress_ptr jpeg) { grow(jpeg); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr jpeg) {
      auto& self = *static_cast<StringDestination*>(jpeg->dest);
      self.bytes.resize(self.bytes.size() - self.free_in_buffer);
    };
  }

  static boolean grow(j_compress_ptr jpeg) {
    auto& self = *static_cast<StringDestination*>(jpeg->dest);
    const size_t written = self.bytes.size();
    self.bytes.resize(2 * written + 4096);
    self.next_output_byte = reinterpret_cast<JOCTET*>(&self.bytes[written]);
    self.free_in_buffer = self.bytes.size() - written;
    return TRUE;
  }

  std::string bytes;
};

}  // namespace

std::optional<Decoded<Blocks>> decode_jpeg_blocks(File file) {
  const auto reader = std::make_shared<JpegReader>(file);
  const JpegReader& jpeg = *reader;
  if (!has_plain_planes(jpeg)) return std::nullopt;
  Decoded<Blocks> decoded{
      {}, static_cast<int>(jpeg.image_width), static_cast<int>(jpeg.image_height), jpeg.orientation()};
  std::optional<Blocks> blocks;
  if (jpeg.src->bytes_in_buffer >= kFewestBytesForOwnDecoder) blocks = read_single_scan(jpeg);
  if (!blocks) blocks = read_any_scans(reader);
  if (!blocks) return std::nullopt;
  decoded.content = std::move(*blocks);
  for (int component = 0; component < jpeg.num_components; ++component) {
    BlockPlane& plane = decoded.content.planes[component];
    plane.step_x = jpeg.max_h_samp_factor / jpeg.comp_info[component].h_samp_factor;
    plane.step_y = jpeg.max_v_samp_factor / jpeg.comp_info[component].v_samp_factor;
    plane.width = ceil_div(decoded.width, plane.step_x);
    plane.height = ceil_div(decoded.height, plane.step_y);
    plane.rows.resize(ceil_div(plane.height, 8));
    if (!coefficients_fit(plane)) return std::nullopt;
  }
  return decoded;
}

Decoded<Pixels> decode_jpeg(File file) {
  JpegReader jpeg(file);
  if (jpeg.jpeg_color_space == JCS_UNKNOWN)
    refuse("a JPEG of {} components is unsupported", jpeg.num_components);
  const int orientation = jpeg.orientation();
  jpeg_start_decompress(&jpeg);
  const Array pixels(DType::u8, {jpeg.output_height, jpeg.output_width, jpeg.output_components});
  uint8_t* const first_row = pixels.values<uint8_t>().data();
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = first_row + size_t{jpeg.output_scanline} * jpeg.output_width * jpeg.output_components;
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_decompress(&jpeg);
  return split_alpha(jpeg.out_color_space == JCS_CMYK ? cmyk_to_rgb(pixels) : pixels, orientation);
}

}  // namespace sculler::image

namespace sculler {

std::string encode_jpeg(const Array& pixels, int quality, int orientation) {
  image::check_pixels(pixels);
  if (quality < 1 || quality > 100) refuse("a JPEG's quality must be from 1 to 100, not {}", quality);
  image::StringDestination destination;
  image::Session<jpeg_compress_struct> jpeg;
  jpeg_create_compress(&jpeg);
  jpeg.dest = &destination;
  jpeg.image_height = pixels.dims()[0];
  jpeg.image_width = pixels.dims()[1];
  jpeg.input_components = pixels.dims()[2];
  jpeg.in_color_space = jpeg.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, quality, TRUE);

  jpeg_start_compress(&jpeg, TRUE);
  if (orientation != 1) {
    const std::string exif = std::string(image::kExifPrefix) + image::exif_with_orientation(orientation);
    jpeg_write_marker(&jpeg, image::kExifMarker, reinterpret_cast<const JOCTET*>(exif.data()), exif.size());
  }
  uint8_t* const first_row = pixels.values<uint8_t>().data();
  while (jpeg.next_scanline < jpeg.image_height) {
    JSAMPROW row = first_row + size_t{jpeg.next_scanline} * jpeg.image_width * jpeg.input_components;
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  return std::move(destination.bytes);
}

}  // namespace sculler
