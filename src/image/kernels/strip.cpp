#include "image/kernels/strip.h"

#include <algorithm>
#include <bit>

#include "image/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/kernels/strip.cpp"
#include <hwy/foreach_target.h>

#include "image/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::image::HWY_NAMESPACE {
namespace {

/// For one coefficient of a tile's blocks, or as many of them as a vector holds.
constexpr CappedTag<int16_t, kTileLanes> across;
using Across = Vec<CappedTag<int16_t, kTileLanes>>;
constexpr int kAcross = MaxLanes(across);

constexpr auto kZigzagPosition = [] {
  std::array<uint8_t, 64> position{};
  for (int i = 0; i < 64; ++i) position[kZigzag[i]] = i;
  return position;
}();

/// How to unpack a coefficient, for each value of its width byte. The 32 bytes around the point where its two
/// halves meet are shuffled so that each lane holds its value's bytes; a low multiply then moves the value to
/// the top of the lane, and a high multiply brings it down with its sign.
struct alignas(128) Unpacking {
  uint8_t shuffle[2 * kTileLanes];
  int16_t raise[kTileLanes];
  int16_t lower[kTileLanes];
};

constexpr auto kUnpackings = [] {
  std::array<Unpacking, 256> all{};
  for (int widths = 0; widths < 256; ++widths) {
    Unpacking& how = all[widths];
    for (int lane = 0; lane < kTileLanes; ++lane) {
      const int width = lane < 8 ? widths % 16 : widths / 16;
      if (width == 0 || !is_packed_width(width)) continue;
      const int first_byte = lane < 8 ? 16 - width : 0;
      const int bit = lane % 8 * width;
      how.shuffle[2 * lane] = first_byte + bit / 8;
      how.shuffle[2 * lane + 1] = std::min(first_byte + bit / 8 + 1, 15);
      how.raise[lane] = static_cast<int16_t>(1 << (16 - width - bit % 8));
      how.lower[lane] = static_cast<int16_t>(1 << width);
    }
  }
  return all;
}();

/// Adds up the lanes from the left, after `total`, which then takes the last sum in every lane.
HWY_INLINE Across running_sums(Across values, Across& total) {
  values += ShiftLeftLanes<1>(across, values);
  values += ShiftLeftLanes<2>(across, values);
  values += ShiftLeftLanes<4>(across, values);
  const Across lasts = TableLookupBytes(values, Set(across, 0x0f0e));
  values += total;
  total += lasts;
#if HWY_MAX_BYTES > 16
  const Across swapped = SwapAdjacentBlocks(lasts);
  values += IfThenZeroElse(FirstN(across, 8), swapped);
  total += swapped;
#endif
  return values;
}

/// A tile of a stored picture, indexed so that its coefficients can be read in any order.
template <int kPoints>
class PackedTile {
 public:
  HWY_INLINE void open(const TilePlane& plane, int x, int y) {
    const size_t offset = plane.offset(x, y);
    if (offset < kBytesBeforeTile || offset + kBytesAfterTile >= plane.record.size()) refuse_damaged_tiles();
    const uint8_t* tile = plane.record.data() + offset;
    const int count = count_ = tile[0];
    values_ = tile + 1 + count;

    const Rebind<uint8_t, decltype(across)> bytes;
    Across before = Zero(across);
    SCULLER_UNROLL for (int first = 0; first < kIndexed; first += kAcross) {
      const Across stored = PromoteTo(across, LoadU(bytes, tile + 1 + first));
      const Across widths = IfThenElseZero(Iota(across, first) < Set(across, count), stored);
      const Across second_half = ShiftRight<4>(widths);
      const Across ends = running_sums((widths & Set(across, 15)) + second_half, before);
      Store(ends - second_half, across, middles_ + first);
      Store(ShiftLeft<std::countr_zero(sizeof(Unpacking))>(widths), across, unpackings_ + first);
    }
    const size_t end = offset + 1 + count + GetLane(before);
    if (count > 64 || end + kBytesAfterTile > plane.record.size()) refuse_damaged_tiles();
  }

  /// The coefficients that follow so many in zig-zag order are zero.
  int count() const { return count_; }

  /// The coefficient with a row-major `index`, from `lane` on.
  HWY_INLINE Across coefficient(int index, int lane) const {
    const int position = kZigzagPosition[index];
    const auto& how = *reinterpret_cast<const Unpacking*>(reinterpret_cast<const char*>(&kUnpackings) +
                                                          unpackings_[position]);
    const Repartition<uint8_t, decltype(across)> octets;
    const auto bytes = LoadU(octets, values_ + middles_[position] - 16 + 2 * lane);
    const Across placed = BitCast(across, TableLookupBytes(bytes, Load(octets, how.shuffle + 2 * lane)));
    return MulHigh(placed * Load(across, how.raise + lane), Load(across, how.lower + lane));
  }

  /// A fixed number of lines, because a loop over the tile's true length would be mispredicted.
  static HWY_INLINE void prefetch(const TilePlane& plane, int x, int y) {
    constexpr size_t kLength = kPoints == 8 ? 512 : 64 * kPoints;
    const size_t offset = plane.offset(x, y);
    if (offset + kLength > plane.record.size()) return;
    SCULLER_UNROLL for (size_t i = 0; i < kLength; i += 64) __builtin_prefetch(&plane.record[offset + i]);
  }

 private:
  static constexpr int kIndexed = round_up(kZigzagPosition[9 * (kPoints - 1)] + 1, kAcross);

  HWY_ALIGN int16_t middles_[kIndexed];
  HWY_ALIGN int16_t unpackings_[kIndexed];  ///< In bytes, which spares each coefficient a shift.
  const uint8_t* values_;
  int count_;
};

/// A tile gathered from the blocks of a JPEG.
template <int kPoints>
class GatheredTile {
 public:
  HWY_INLINE void open(const BlockPlane& plane, int x, int y) {
    const auto blocks = plane.tile(x, y);
    for (int row = 0; row < kPoints; ++row) {
      for (int lane = 0; lane < kTileLanes; lane += kAcross) {
        Across columns[8];
        load_transposed([&](int i) { return blocks[lane + i] + 8 * row; }, columns);
        SCULLER_UNROLL for (int i = 0; i < kPoints; ++i)
            Store(columns[i], across, &values_[8 * row + i][lane]);
      }
    }
  }

  HWY_INLINE Across coefficient(int index, int lane) const { return Load(across, &values_[index][lane]); }

  static void prefetch(const BlockPlane& /*plane*/, int /*x*/, int /*y*/) {}

 private:
  HWY_ALIGN int16_t values_[8 * kPoints][kTileLanes];
};

/// The inverse DCT of Arai, Agui and Nakajima. Its even half is the transform of half as many points.
template <int kPoints>
HWY_INLINE void inverse_dct(Words* x) {
  if constexpr (kPoints > 1) {
    Words even[kPoints / 2];
    SCULLER_UNROLL for (int i = 0; i < kPoints / 2; ++i) even[i] = x[2 * i];
    inverse_dct<kPoints / 2>(even);

    const auto times_root_two = [](Words value) HWY_ATTR { return value + times(value, 0.414213562); };
    Words odd[kPoints / 2];
    if constexpr (kPoints == 2) {
      odd[0] = x[1];
    } else if constexpr (kPoints == 4) {
      odd[0] = x[1] + x[3];
      odd[1] = times_root_two(x[1] - x[3]) - odd[0];
    } else {
      const Words outer_sum = x[1] + x[7];
      const Words outer = x[1] - x[7];
      const Words inner_sum = x[5] + x[3];
      const Words inner = x[5] - x[3];
      odd[0] = outer_sum + inner_sum;
      odd[1] = outer + times(outer, 0.847759065) - times(inner, 0.765366865) - odd[0];
      odd[2] = times_root_two(outer_sum - inner_sum) - odd[1];
      odd[3] = inner + times(inner, 0.847759065) + times(outer, 0.765366865) - odd[2];
    }
    SCULLER_UNROLL for (int i = 0; i < kPoints / 2; ++i) {
      x[i] = even[i] + odd[i];
      x[kPoints - 1 - i] = even[i] - odd[i];
    }
  }
}

/// The scaling that `inverse_dct` leaves to its caller, halved to fit: sqrt(2) cos(k pi / 16) on each axis.
template <int kPoints>
constexpr Dequantiser kPrescale = [] {
  constexpr double kAxis[8] = {1, 1.387039845, 1.306562965, 1.175875602,
                               1, 0.785694958, 0.5411961,   0.275899379};
  Dequantiser scale{};
  for (int row = 0; row < kPoints; ++row) {
    for (int column = 0; column < kPoints; ++column) {
      const double factor = kAxis[row * 8 / kPoints] * kAxis[column * 8 / kPoints];
      std::ranges::fill(scale.factors[8 * row + column], static_cast<int16_t>((32768 * factor + 1) / 2));
    }
  }
  return scale;
}();

/// `part(0)`, and `part(1)` if a vector has room for it.
template <class Part>
HWY_INLINE Words joined(Part part) {
#if HWY_MAX_BYTES == 64
  return Combine(i16, part(1), part(0));
#else
  return part(0);
#endif
}

/// Turns 8 / kPoints tiles, one above the other, into 4 kPoints columns of a strip. Only the first kCount
/// coefficients in zig-zag order are read. Sums have 5 fractional bits, which is all that coefficients within
/// +-2047 leave room for.
template <int kPoints, int kCount = 64, class Tile>
HWY_NOINLINE void decode_tiles(const Tile* tiles, const Dequantiser& dequantiser,
                               int16_t* HWY_RESTRICT strip) {
  const auto is_read = [](int index) { return kZigzagPosition[index] < kCount; };
  const Dequantiser& prescale = *opaque(&kPrescale<kPoints>);
  constexpr int kAbreast = kWords / kAcross;  // Columns of coefficients in a vector.
  for (int lane = 0; lane < kTileLanes; lane += kAcross) {
    // By even and odd columns of blocks, and by pairs of rows. Each 128 bits hold two rows of the 4 blocks
    // that lie one above the other.
    HWY_ALIGN int16_t half_done[2][4][round_up(kPoints, kAbreast)][kAcross];
    SCULLER_UNROLL for (int column = 0; column < kPoints; column += kAbreast) {
      if (!is_read(column)) continue;
      Words rows[8];
      SCULLER_UNROLL for (int row = 0; row < 8; ++row) {
        const int index = 8 * (row % kPoints) + column;
        const auto coefficient = [&](int i) HWY_ATTR {
          return i < kPoints && is_read(index + i) ? tiles[row / kPoints].coefficient(index + i, lane)
                                                   : Zero(across);
        };
        const Words exact = joined(coefficient) * Load(i16, dequantiser.factors[index]);
        rows[row] = is_read(index) ? MulFixedPoint15(exact, Load(i16, prescale.factors[index])) : Zero(i16);
      }
      SCULLER_UNROLL for (int row = 0; row < 8; row += kPoints) inverse_dct<kPoints>(rows + row);
      SCULLER_UNROLL for (int row = 0; row < 8; row += 2) {
        zip<int64_t>(rows[row], rows[row + 1], rows[row], rows[row + 1]);
        for (const int side : {0, 1}) Store(rows[row + side], i16, half_done[side][row / 2][column]);
      }
    }
    for (int x = 0; x < kAcross / 4; ++x) {
      SCULLER_UNROLL for (int row = 0; row < kStripRows; row += kWords) {
        Words columns[kPoints];
        SCULLER_UNROLL for (int i = 0; i < kPoints; ++i) {
          const auto half = [&](int block) { return &half_done[x % 2][row / 8 + block][i][x / 2 * 8]; };
          columns[i] = is_read(i) ? load_blocks(half) : Zero(i16);
        }
        inverse_dct<kPoints>(columns);
        SCULLER_UNROLL for (int i = 0; i < kPoints; ++i)
            Store(ShiftLeft<2>(clamp_sample<5>(columns[i])), i16,
                  strip + ((lane / 4 + x) * kPoints + i) * kStripRows + row);
      }
    }
  }
}

/// A third of a photo's tiles, most of them chroma, end within the first 4, 6 or 8 diagonals.
HWY_INLINE void decode_by_count(const PackedTile<8>* tile, const Dequantiser& dequantiser, int16_t* strip) {
  if (tile->count() > 36) return decode_tiles<8>(tile, dequantiser, strip);
  if (tile->count() > 21) return decode_tiles<8, 36>(tile, dequantiser, strip);
  if (tile->count() > 10) return decode_tiles<8, 21>(tile, dequantiser, strip);
  decode_tiles<8, 10>(tile, dequantiser, strip);
}

template <int kPoints, class Tile, class Source>
HWY_NOINLINE void decode_run(const Source& plane, const Dequantiser& dequantiser, TileRun run,
                             int16_t* strip) {
  constexpr int kStacked = 8 / kPoints;
  // Tiles are opened one step ahead, so that the transform never waits for them.
  Tile tiles[2][kStacked];
  for (int x = run.first_x; x <= run.last_x + 1; ++x) {
    for (int i = 0; i < kStacked && x <= run.last_x; ++i) {
      tiles[x & 1][i].open(plane, x, std::min(run.y + i, run.last_y));
      Tile::prefetch(plane, x, std::min(run.y + i + kStacked, run.last_y));
    }
    if (x == run.first_x) continue;
    const Tile* ready = tiles[(x - 1) & 1];
    if constexpr (std::is_same_v<Tile, PackedTile<8>>) {
      decode_by_count(ready, dequantiser, strip);
    } else {
      decode_tiles<kPoints>(ready, dequantiser, strip);
    }
    strip += 4 * kPoints * kStripRows;
  }
}

template <template <int> class Tile, class Source>
void decode_any_run(const Source& plane, const Dequantiser& dequantiser, const TileRun& run, int16_t* strip) {
  switch (run.points) {
    case 8:
      return decode_run<8, Tile<8>>(plane, dequantiser, run, strip);
    case 4:
      return decode_run<4, Tile<4>>(plane, dequantiser, run, strip);
    case 2:
      return decode_run<2, Tile<2>>(plane, dequantiser, run, strip);
    default:
      return decode_run<1, Tile<1>>(plane, dequantiser, run, strip);
  }
}

void decode_packed(const TilePlane& plane, const Dequantiser& dequantiser, const TileRun& run,
                   int16_t* strip) {
  decode_any_run<PackedTile>(plane, dequantiser, run, strip);
}

void decode_blocks(const BlockPlane& plane, const Dequantiser& dequantiser, const TileRun& run,
                   int16_t* strip) {
  decode_any_run<GatheredTile>(plane, dequantiser, run, strip);
}

/// Converts one channel of 32 pixels.
HWY_INLINE void load_samples(const uint8_t* pixels, int channels, int16_t* samples) {
  const Rebind<uint8_t, decltype(i16)> bytes;
  SCULLER_UNROLL for (int x = 0; x < 32; x += kWords) {
    auto wanted = LoadU(bytes, pixels + x);
    if (channels == 3) {
      auto second = Zero(bytes);
      auto third = Zero(bytes);
      LoadInterleaved3(bytes, pixels + 3 * x, wanted, second, third);
    }
    Store(ShiftLeft<7>(PromoteTo(i16, wanted) - Set(i16, 128)), i16, samples + x);
  }
}

void load_pixels(const PixelRun& run, int16_t* strip) {
  const ptrdiff_t readable = (run.rows - 1) * run.row_stride + (run.width - 1) * run.channels + 1;
  HWY_ALIGN int16_t samples[kStripRows][32] = {};
  for (int left = 0; left < run.width; left += 32) {
    for (int y = 0; y < run.rows; ++y) {
      const ptrdiff_t offset = y * run.row_stride + left * run.channels;
      if (offset + 32 * run.channels <= readable) {
        load_samples(run.first + offset, run.channels, samples[y]);
      } else {
        uint8_t last_pixels[32 * 3] = {};
        std::copy(run.first + offset, run.first + readable, last_pixels);
        load_samples(last_pixels, run.channels, samples[y]);
      }
    }
    for (int x = 0; x < 32; x += 8, strip += 8 * kStripRows) {
      for (int y = 0; y < kStripRows; y += kWords) {
        Words columns[8];
        load_transposed([&](int i) { return &samples[y + i][x]; }, columns);
        SCULLER_UNROLL for (int i = 0; i < 8; ++i) Store(columns[i], i16, strip + i * kStripRows + y);
      }
    }
  }
}

}  // namespace
}  // namespace sculler::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::image {

HWY_EXPORT(decode_packed);
HWY_EXPORT(decode_blocks);
HWY_EXPORT(load_pixels);

void Dequantiser::set(const Plane& plane) {
  for (int i = 0; i < 64; ++i) std::ranges::fill(factors[i], static_cast<int16_t>(8 * plane.quantisers[i]));
}

void decode_strip(const TilePlane& plane, const Dequantiser& dequantiser, const TileRun& run,
                  int16_t* strip) {
  HWY_DYNAMIC_DISPATCH(decode_packed)(plane, dequantiser, run, strip);
}

void decode_strip(const BlockPlane& plane, const Dequantiser& dequantiser, const TileRun& run,
                  int16_t* strip) {
  HWY_DYNAMIC_DISPATCH(decode_blocks)(plane, dequantiser, run, strip);
}

void load_strip(const PixelRun& run, int16_t* strip) { HWY_DYNAMIC_DISPATCH(load_pixels)(run, strip); }

}  // namespace sculler::image
#endif
