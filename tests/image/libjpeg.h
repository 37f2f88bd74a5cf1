#pragma once

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "image/codecs/huffman.h"

// It needs jpeglib.h first.
#include <jerror.h>

namespace sculler::testing {

/// Throws its errors, and its warnings of lost data.
struct Libjpeg : jpeg_decompress_struct {
  Libjpeg() : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = [](j_common_ptr) { throw std::runtime_error("libjpeg refuses it"); };
    errors.emit_message = [](j_common_ptr jpeg, int /*level*/) {
      for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_MUST_RESYNC, JWRN_HUFF_BAD_CODE}) {
        if (jpeg->err->msg_code == code) jpeg->err->error_exit(jpeg);
      }
    };
    jpeg_create_decompress(this);
  }
  Libjpeg(const Libjpeg&) = delete;
  Libjpeg& operator=(const Libjpeg&) = delete;
  ~Libjpeg() { jpeg_destroy_decompress(this); }

  jpeg_error_mgr errors{};
};

enum class Scan : uint8_t { left_to_libjpeg, same, different };

/// Holds `read_single_scan` to libjpeg, which must accept all that it does.
inline Scan compare_with_libjpeg(std::string_view file) {
  constexpr int64_t kMostPixels = 1 << 25;
  Libjpeg jpeg;
  std::optional<image::Blocks> ours;
  try {
    jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    jpeg_read_header(&jpeg, TRUE);
    if (int64_t{jpeg.image_width} * jpeg.image_height <= kMostPixels) ours = image::read_single_scan(jpeg);
    if (!ours) return Scan::left_to_libjpeg;
    jvirt_barray_ptr* arrays = jpeg_read_coefficients(&jpeg);
    for (int i = 0; i < jpeg.num_components; ++i) {
      const jpeg_component_info& info = jpeg.comp_info[i];
      const image::BlockPlane& plane = ours->planes.at(i);
      if (!std::ranges::equal(plane.quantisers, info.quant_table->quantval)) return Scan::different;
      for (JDIMENSION y = 0; y < info.height_in_blocks; ++y) {
        const JBLOCK* row =
            *jpeg.mem->access_virt_barray(reinterpret_cast<j_common_ptr>(&jpeg), arrays[i], y, 1, FALSE);
        if (std::memcmp(plane.rows.at(y), row, sizeof(JBLOCK) * info.width_in_blocks) != 0)
          return Scan::different;
      }
    }
    return Scan::same;
  } catch (const std::runtime_error&) {
    return ours ? Scan::different : Scan::left_to_libjpeg;
  }
}

}  // namespace sculler::testing
