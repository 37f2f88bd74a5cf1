// What the kernels share. Highway compiles this header once for each instruction set.
#if defined(SCULLER_IMAGE_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULLER_IMAGE_VECTORS_INL
#undef SCULLER_IMAGE_VECTORS_INL
#else
#define SCULLER_IMAGE_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <array>

HWY_BEFORE_NAMESPACE();
namespace sculler::image::HWY_NAMESPACE {

using namespace hwy::HWY_NAMESPACE;

inline constexpr ScalableTag<uint8_t> u8;
inline constexpr ScalableTag<int16_t> i16;
inline constexpr ScalableTag<uint16_t> u16;
inline constexpr ScalableTag<int32_t> i32;
inline constexpr ScalableTag<uint64_t> u64;
inline constexpr ScalableTag<float> f32;

using Bytes = Vec<ScalableTag<uint8_t>>;
using Words = Vec<ScalableTag<int16_t>>;
using Ints = Vec<ScalableTag<int32_t>>;
using Floats = Vec<ScalableTag<float>>;

inline constexpr int kBytes = MaxLanes(u8);
inline constexpr int kWords = MaxLanes(i16);
inline constexpr int kFloats = MaxLanes(f32);

/// Highway 1.0's Iota goes through memory unless its start is a constant.
HWY_INLINE Ints count_from(int first) { return Iota(i32, 0) + Set(i32, first); }

/// Hides a constant from GCC, which would build its vector anew for each use, inside the loops.
template <class T>
HWY_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

/// Multiplies by a constant in (-1, 1), and rounds.
HWY_INLINE Words times(Words value, double factor) {
  return MulFixedPoint15(value, Set(i16, opaque<int16_t>(factor * 32768 + (factor < 0 ? -0.5 : 0.5))));
}

/// Clamps to [-128, 127], in fixed point with `kFraction` bits.
template <int kFraction>
HWY_INLINE Words clamp_sample(Words value) {
  return Min(Max(value, Set(i16, -(128 << kFraction))), Set(i16, 127 << kFraction));
}

/// Alternates lanes of a type from `a` and `b`, within each 128 bits.
template <class Lane, class V>
HWY_INLINE void zip(V a, V b, V& lower, V& upper) {
  const Repartition<Lane, DFromV<V>> tag;
  lower = BitCast(DFromV<V>(), InterleaveLower(tag, BitCast(tag, a), BitCast(tag, b)));
  upper = BitCast(DFromV<V>(), InterleaveUpper(tag, BitCast(tag, a), BitCast(tag, b)));
}

/// Reads each 128 bits of a vector from `address(block)`.
template <class V = Words, class Address>
HWY_INLINE V load_blocks(Address address) {
  const DFromV<V> tag;
  if constexpr (sizeof(V) == 16) {
    return LoadU(tag, address(0));
  } else if constexpr (sizeof(V) == 32) {
    // A blend can run on any port, and an insertion on only one.
    return ConcatUpperLower(tag, LoadDup128(tag, address(1)), LoadDup128(tag, address(0)));
  } else {
    using Halved = Vec<Half<DFromV<V>>>;
    return Combine(tag, load_blocks<Halved>([&](int block) { return address(block + 2); }),
                   load_blocks<Halved>(address));
  }
}

/// Reads 8 values at `row(i)` for each lane i, and leaves value j of every row in `columns[j]`.
template <class Row, class V>
HWY_INLINE void load_transposed(Row row, V (&columns)[8]) {
  V rows[8];
  SCULLER_UNROLL for (int i = 0; i < 8; ++i) rows[i] =
      load_blocks<V>([&](int block) { return row(8 * block + i); });
  V pairs[8];
  V quads[8];
  SCULLER_UNROLL for (int i = 0; i < 8; i += 2) zip<int16_t>(rows[i], rows[i + 1], pairs[i], pairs[i + 1]);
  SCULLER_UNROLL for (int i = 0; i < 8; i += 4) {
    zip<int32_t>(pairs[i], pairs[i + 2], quads[i], quads[i + 1]);
    zip<int32_t>(pairs[i + 1], pairs[i + 3], quads[i + 2], quads[i + 3]);
  }
  SCULLER_UNROLL for (int i = 0; i < 4; ++i)
      zip<int64_t>(quads[i], quads[i + 4], columns[2 * i], columns[2 * i + 1]);
}

/// Bytes as words, in an order that only `narrow` undoes.
struct Widened {
  Words lower;
  Words upper;
};

HWY_INLINE Widened widen(Bytes bytes) {
  return {BitCast(i16, InterleaveLower(u8, bytes, Zero(u8))),
          BitCast(i16, InterleaveUpper(u8, bytes, Zero(u8)))};
}

/// Saturates to bytes. Highway 1.0 has no operation for x86's single instruction.
HWY_INLINE Bytes narrow(Words lower, Words upper) {
#if HWY_TARGET == HWY_AVX3_DL
  return Bytes{_mm512_packus_epi16(lower.raw, upper.raw)};
#elif HWY_TARGET == HWY_AVX2
  return Bytes{_mm256_packus_epi16(lower.raw, upper.raw)};
#elif HWY_TARGET == HWY_SSE4
  return Bytes{_mm_packus_epi16(lower.raw, upper.raw)};
#else
  const Half<ScalableTag<uint8_t>> half;
  return Combine(u8, DemoteTo(half, upper), DemoteTo(half, lower));
#endif
}

#if HWY_TARGET == HWY_AVX3_DL
/// Byte i of the result is byte `kPlace(kFirst + i)` of `first` followed by `second`.
template <auto kPlace, int kFirst = 0>
HWY_INLINE Bytes shuffled(Bytes first, Bytes second) {
  alignas(kBytes) static constexpr auto kPlaces = [] {
    std::array<uint8_t, kBytes> places{};
    for (int i = 0; i < kBytes; ++i) places[i] = kPlace(kFirst + i);
    return places;
  }();
  return Bytes{_mm512_permutex2var_epi8(first.raw, Load(u8, kPlaces.data()).raw, second.raw)};
}

/// As StoreInterleaved3, in two shuffles for each vector.
template <int kFirst = 0>
HWY_INLINE void store_pixels(Bytes red, Bytes green, Bytes blue, uint8_t* out) {
  constexpr auto kRedOrGreen = [](int i) { return i / 3 + (i % 3 == 1 ? kBytes : 0); };
  constexpr auto kThoseOrBlue = [](int i) { return i % 3 == 2 ? i / 3 + kBytes : i % kBytes; };
  StoreU(shuffled<kThoseOrBlue, kFirst>(shuffled<kRedOrGreen, kFirst>(red, green), blue), u8, out + kFirst);
  if constexpr (kFirst < 2 * kBytes) store_pixels<kFirst + kBytes>(red, green, blue, out);
}
#else
/// As StoreInterleaved3, in two thirds of its operations. Each place in 128 bits is a channel's in just one
/// of the three results, so a channel is shuffled once for them all.
HWY_INLINE void store_pixels(Bytes red, Bytes green, Bytes blue, uint8_t* out) {
  struct alignas(32) Tables {
    uint8_t pixel[3][32];
    uint8_t is_every_third[3][32];
  };
  static constexpr Tables kTables = [] {
    Tables tables{};
    for (int byte = 0; byte < 96; ++byte) {
      const int place = byte % 16 + byte / 48 * 16;
      tables.pixel[byte % 3][place] = byte % 48 / 3;
      tables.is_every_third[byte % 16 % 3][place] = 0xff;
    }
    return tables;
  }();
  const Tables& tables = *opaque(&kTables);
  Bytes channels[3] = {red, green, blue};
  SCULLER_UNROLL for (int i = 0; i < 3; ++i) channels[i] =
      TableLookupBytes(channels[i], Load(u8, tables.pixel[i]));
  const auto starting_with = [&](int channel) HWY_ATTR {
    const auto at = [&](int third) HWY_ATTR { return MaskFromVec(Load(u8, tables.is_every_third[third])); };
    return IfThenElse(at(0), channels[channel],
                      IfThenElse(at(1), channels[(channel + 1) % 3], channels[(channel + 2) % 3]));
  };
  const Bytes blocks[3] = {starting_with(0), starting_with(1), starting_with(2)};
#if HWY_TARGET == HWY_AVX2
  StoreU(ConcatLowerLower(u8, blocks[1], blocks[0]), u8, out);
  StoreU(ConcatUpperLower(u8, blocks[0], blocks[2]), u8, out + 32);
  StoreU(ConcatUpperUpper(u8, blocks[2], blocks[1]), u8, out + 64);
#else
  SCULLER_UNROLL for (int i = 0; i < 3; ++i) StoreU(blocks[i], u8, out + 16 * i);
#endif
}
#endif

/// Pillow's grey, 0.299 R + 0.587 G + 0.114 B, in the order of `widen`.
HWY_INLINE Widened widened_luma(Bytes red, Bytes green, Bytes blue) {
  const auto weigh = [](Bytes red_high, Bytes green_high, Bytes blue_high) HWY_ATTR {
    const auto sum = MulHigh(BitCast(u16, red_high), Set(u16, 19595)) +
                     MulHigh(BitCast(u16, green_high), Set(u16, 38470)) +
                     MulHigh(BitCast(u16, blue_high), Set(u16, 7471));
    // Half a level to round, and 1 for what the three products dropped.
    return BitCast(i16, ShiftRight<8>(sum + Set(u16, 129)));
  };
  const Bytes zero = Zero(u8);
  return {weigh(InterleaveLower(u8, zero, red), InterleaveLower(u8, zero, green),
                InterleaveLower(u8, zero, blue)),
          weigh(InterleaveUpper(u8, zero, red), InterleaveUpper(u8, zero, green),
                InterleaveUpper(u8, zero, blue))};
}

HWY_INLINE Bytes luma(Bytes red, Bytes green, Bytes blue) {
  const Widened grey = widened_luma(red, green, blue);
  return narrow(grey.lower, grey.upper);
}

/// The address need not be valid.
HWY_INLINE void prefetch_for_writing(const uint8_t* base, size_t ahead) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not point beyond its array.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + ahead), 1);
}

}  // namespace sculler::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
