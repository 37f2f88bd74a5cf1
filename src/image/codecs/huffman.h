#pragma once

#include <cstdio>
#include <optional>

// libjpeg's header needs <cstdio>.
#include <jpeglib.h>

#include "image/coefficients.h"

namespace sculler::image {

/// The rows and quantisers of each plane of the usual JPEG, which has one sequential scan in Huffman's code.
/// libjpeg has read its header. Gives nothing for any other kind, nor at any sign of damage, and leaves those
/// to libjpeg.
std::optional<Blocks> read_single_scan(const jpeg_decompress_struct& jpeg);

}  // namespace sculler::image
