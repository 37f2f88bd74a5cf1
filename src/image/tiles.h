#pragma once

// Coefficient tiles: a JPEG's coefficients, packed without loss so that vector code can read any part.
// docs/internals/formats.md specifies the bytes.

#include <cstring>
#include <span>

#include "image/coefficients.h"
#include "sculler/base/array.h"

namespace sculler::image {

/// Readers load whole vectors, up to this far before and after a tile.
constexpr size_t kBytesBeforeTile = 16;
constexpr size_t kBytesAfterTile = 64;

/// Whether values can be packed in this many bits. At 11, or beyond 12, one could straddle three bytes.
constexpr bool is_packed_width(int bits) { return bits <= 10 || bits == 12; }

struct TilePlane : Plane {
  std::span<const uint8_t> record{};  ///< The whole stored picture.
  const uint8_t* offsets = nullptr;

  /// Where in `record` a tile starts, unchecked.
  size_t offset(int tile_x, int tile_y) const {
    uint32_t value = 0;
    std::memcpy(&value, offsets + sizeof value * (tile_y * tiles_across() + tile_x), sizeof value);
    return value;
  }

  /// Asks for the first tiles of a crop, which is in pixels, and for the offsets of the rest.
  void prefetch(int left, int top, int right, int bottom) const;
};

struct Tiles {
  std::vector<TilePlane> planes{};
  Array record{};
};

/// A record: `header`, then the planes as tiles.
Array pack_tiles(std::span<const std::byte> header, const Blocks& blocks);

/// Checks the tables that follow a record's header. A tile is checked when it is read.
Tiles open_tiles(Array record, size_t header_size, int width, int height, int planes);

[[noreturn]] void refuse_damaged_tiles();

}  // namespace sculler::image
