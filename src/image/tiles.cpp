#include "image/tiles.h"

#include <bit>

#include "base/errors.h"

namespace sculler::image {
namespace {

static_assert(std::endian::native == std::endian::little);

/// What the record holds for each plane, before the offsets.
struct PlaneHeader {
  uint8_t step_x;
  uint8_t step_y;
  std::array<uint16_t, 64> quantisers;
};
static_assert(sizeof(PlaneHeader) == 130);

/// A count, 64 widths, 64 coefficients of 16 twelve-bit values, and the overhang of the last store.
constexpr size_t kLargestTile = 1 + 64 + 64 * 24 + 16;

/// Every coefficient of 8 blocks, packed. Its loops run along the coefficients and have no shifts by a width,
/// so that the compiler can use vectors.
class PackedHalf {
 public:
  explicit PackedHalf(const int16_t* const* blocks) {
    for (int i = 0; i < 64; ++i) {
      // The highest bit of x ^ 2x is the sign bit of x's shortest two's complement. GCC would not vectorise
      // around a loop over the lanes.
      const auto used = [&](int lane) -> uint16_t { return blocks[lane][i] ^ (2 * blocks[lane][i]); };
      uint16_t mask = used(0) | used(1) | used(2) | used(3) | used(4) | used(5) | used(6) | used(7);
      mask |= mask >> 1;
      mask |= mask >> 2;
      mask |= mask >> 4;
      mask |= mask >> 8;
      masks_[i] = mask == 0x7ff ? 0xfff : mask;
    }
    static_assert(!is_packed_width(11));
    for (size_t quad = 0; quad < 2; ++quad) {
      const int16_t* const* four = blocks + 4 * quad;
      for (int i = 0; i < 64; ++i) {
        const uint16_t base = masks_[i] + 1;
        const auto digit = [&](int lane) -> uint16_t { return four[lane][i] & masks_[i]; };
        const uint32_t low = digit(0) + uint32_t{digit(1)} * base;
        const uint32_t high = digit(2) + uint32_t{digit(3)} * base;
        const uint32_t square = uint32_t{base} * base;
        quads_[quad][i] = low + uint64_t{high} * square;
      }
    }
  }

  int width(int index) const { return std::countr_zero(masks_[index] + 1U); }

  /// Writes a coefficient in `width` bytes, and clobbers up to 16.
  uint8_t* write(int index, int width, uint8_t* out) const {
    const uint64_t second = quads_[1][index];
    const uint64_t low = quads_[0][index] | second << (4 * width);
    const uint64_t high = second >> 1 >> (63 - 4 * width);
    std::memcpy(out, &low, sizeof low);
    std::memcpy(out + sizeof low, &high, sizeof high);
    return out + width;
  }

 private:
  uint16_t masks_[64];
  uint64_t quads_[2][64];  ///< Four blocks' values, the first in the lowest bits.
};

uint8_t* pack_tile(const std::array<const int16_t*, kTileLanes>& blocks, uint8_t* out) {
  const PackedHalf first(&blocks[0]);
  const PackedHalf second(&blocks[8]);
  int count = 64;
  while (count > 0 && first.width(kZigzag[count - 1]) == 0 && second.width(kZigzag[count - 1]) == 0) --count;

  *out++ = count;
  uint8_t* values = out + count;
  for (int position = 0; position < count; ++position) {
    const int index = kZigzag[position];
    const int first_width = first.width(index);
    const int second_width = second.width(index);
    out[position] = first_width | second_width << 4;
    values = second.write(index, second_width, first.write(index, first_width, values));
  }
  return values;
}

}  // namespace

void TilePlane::prefetch(int left, int top, int right, int bottom) const {
  constexpr size_t kLine = 64;
  constexpr size_t kMostBytes = 2048;
  const int across = kTileSide * step_x;
  const int down = kTileSide * step_y;
  for (int y = top / down; y <= bottom / down; ++y)
    __builtin_prefetch(offsets + sizeof(uint32_t) * (y * tiles_across() + right / across));
  const size_t first = offset(left / across, top / down);
  const size_t end =
      std::min({offset(right / across, top / down) + 4 * kLine, first + kMostBytes, record.size()});
  for (size_t at = first; at < end; at += kLine) __builtin_prefetch(&record[at]);
}

Array pack_tiles(std::span<const std::byte> header, const Blocks& blocks) {
  size_t tile_count = 0;
  for (const Plane& plane : blocks.planes) tile_count += plane.tiles_across() * plane.tiles_down();
  const size_t tables_size = header.size() + blocks.planes.size() * sizeof(PlaneHeader) + 4 * tile_count;

  // Only the pages that get written are ever mapped. The pixel limit keeps the size within 32 bits.
  const auto draft = std::make_unique_for_overwrite<uint8_t[]>(tables_size + tile_count * kLargestTile);
  uint8_t* table = draft.get();
  const auto append = [&](const void* data, size_t size) {
    std::memcpy(table, data, size);
    table += size;
  };
  append(header.data(), header.size());

  uint8_t* end = draft.get() + tables_size;
  for (const BlockPlane& plane : blocks.planes) {
    const PlaneHeader stored{static_cast<uint8_t>(plane.step_x), static_cast<uint8_t>(plane.step_y),
                             plane.quantisers};
    append(&stored, sizeof stored);
    for (int y = 0; y < plane.tiles_down(); ++y) {
      for (int x = 0; x < plane.tiles_across(); ++x) {
        const uint32_t offset = end - draft.get();
        append(&offset, sizeof offset);
        end = pack_tile(plane.tile(x, y), end);
      }
    }
  }
  Array record(DType::u8, {end - draft.get() + static_cast<int64_t>(kBytesAfterTile)});
  std::copy(draft.get(), end, record.values<uint8_t>().begin());
  return record;
}

Tiles open_tiles(Array record, size_t header_size, int width, int height, int planes) {
  const std::span<const uint8_t> bytes = record.values<uint8_t>();
  size_t position = header_size;
  const auto take = [&](size_t size) {
    if (size > bytes.size() - position) refuse_damaged_tiles();
    position += size;
    return bytes.data() + position - size;
  };

  Tiles tiles{std::vector<TilePlane>(planes), std::move(record)};
  for (TilePlane& plane : tiles.planes) {
    PlaneHeader stored{};
    std::memcpy(&stored, take(sizeof stored), sizeof stored);
    if (stored.step_x < 1 || stored.step_x > 4 || stored.step_y < 1 || stored.step_y > 4)
      refuse_damaged_tiles();
    plane.step_x = stored.step_x;
    plane.step_y = stored.step_y;
    plane.width = ceil_div(width, plane.step_x);
    plane.height = ceil_div(height, plane.step_y);
    plane.quantisers = stored.quantisers;
    plane.record = bytes;
    plane.offsets = take(sizeof(uint32_t) * plane.tiles_across() * plane.tiles_down());
  }
  return tiles;
}

void refuse_damaged_tiles() { refuse("the stored picture is damaged; pack the data again"); }

}  // namespace sculler::image
