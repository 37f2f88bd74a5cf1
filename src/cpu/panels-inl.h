// Vectors, and the innermost loop of sculler's own products. Highway compiles this header once for each
// instruction set.
#if defined(SCULLER_CPU_PANELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULLER_CPU_PANELS_INL
#undef SCULLER_CPU_PANELS_INL
#else
#define SCULLER_CPU_PANELS_INL
#endif

#include <hwy/aligned_allocator.h>
#include <hwy/highway.h>

#include "cpu/elements.h"
#include "cpu/functions.h"
#include "cpu/lookahead.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kWidestVector>;
using Vector = hn::Vec<Floats>;

inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

/// A panel is so many columns of a matrix, with each row right after the one before.
inline constexpr int64_t kPanel = 2 * kLanes;

/// The rows of a panel whose sums fit in the registers.
inline constexpr int kSumRows = kLanes == 16 ? 8 : 6;

HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector vector, float* to) { hn::StoreU(vector, Floats(), to); }
HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }

inline constexpr hn::RebindToUnsigned<Floats> kBits;
inline constexpr hn::Rebind<uint16_t, Floats> kHalves;

HWY_INLINE Vector load(const Bfloat16* from) {
  const auto halves = hn::LoadU(kHalves, reinterpret_cast<const uint16_t*>(from));
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(kBits, halves)));
}

/// Rounds as Bfloat16 does.
HWY_INLINE void store(Vector vector, Bfloat16* to) {
  const auto wide = hn::BitCast(kBits, vector);
  const auto nearest_even = wide + hn::Set(kBits, 0x7FFF) + (hn::ShiftRight<16>(wide) & hn::Set(kBits, 1));
  const auto if_nan = hn::BitCast(kBits, hn::VecFromMask(Floats(), hn::IsNaN(vector)));
  const auto narrow = hn::BitCast(hn::RebindToSigned<Floats>(), hn::ShiftRight<16>(nearest_even | if_nan));
  hn::StoreU(hn::DemoteTo(kHalves, narrow), kHalves, reinterpret_cast<uint16_t*>(to));
}

/// Copies at most a vector, and touches nothing beyond it.
template <class T>
HWY_INLINE void copy_first(int64_t count, const T* from, T* to) {
  using Lane = std::conditional_t<std::is_same_v<T, float>, float, uint16_t>;
  hn::SafeCopyN(count, hn::Rebind<Lane, Floats>(), reinterpret_cast<const Lane*>(from),
                reinterpret_cast<Lane*>(to));
}

/// The rest of the vector is 0.
template <class T>
HWY_INLINE Vector load_first(int64_t count, const T* from) {
  std::array<T, kLanes> lanes{};
  copy_first(count, from, lanes.data());
  return load(lanes.data());
}

template <class T>
HWY_INLINE void store_first(int64_t count, Vector vector, T* to) {
  std::array<T, kLanes> lanes;
  store(vector, lanes.data());
  copy_first(count, lanes.data(), to);
}

/// Calls `visit` with the place of each vector in at least one. The last overlaps the one before, in place of
/// a tail.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t count, const Visit& visit) {
  for (int64_t i = 0; i < count - kLanes; i += kLanes) visit(i);
  visit(count - kLanes);
}

template <class From, class To>
HWY_INLINE void copy_numbers(const From* from, int64_t count, To* to) {
  if constexpr (std::is_same_v<From, To>) {
    if (count < kLanes) return copy_first(count, from, to);
    for_each_vector(count, [=](int64_t i) { hwy::CopyBytes<sizeof(To) * kLanes>(from + i, to + i); });
  } else {
    if (count < kLanes) return store_first(count, load_first(count, from), to);
    for_each_vector(count, [=](int64_t i) { store(load(from + i), to + i); });
  }
}

/// Replaces whole vectors of scores by e^(factor (score - the largest)), and returns their sum.
HWY_INLINE float exponentiate(float* scores, int64_t count, float factor) {
  Vector largest = load(scores);
  for (int64_t i = kLanes; i < count; i += kLanes) largest = hn::Max(largest, load(scores + i));
  const float most = hn::GetLane(hn::MaxOfLanes(Floats(), largest));
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) scores[i] = exp_of_negative((scores[i] - most) * factor);
  Vector total = load(scores);
  for (int64_t i = kLanes; i < count; i += kLanes) total = total + load(scores + i);
  return hn::GetLane(hn::SumOfLanes(Floats(), total));
}

/// Numbers of any value, which begin at a cache line.
template <class T>
class ScratchOf {
 public:
  explicit ScratchOf(int64_t count) : numbers_(hwy::AllocateAligned<T>(std::max<int64_t>(count, 1))) {
    if (!numbers_) throw std::bad_alloc();
  }

  T* at(int64_t place) const { return numbers_.get() + place; }

 private:
  hwy::AlignedFreeUniquePtr<T[]> numbers_;
};

using Scratch = ScratchOf<float>;

/// One of the two steps is 1.
template <class T>
struct MatrixOf {
  T* first;
  int64_t row_step;
  int64_t column_step;

  MatrixOf from(int64_t row, int64_t column) const {
    return {first + row * row_step + column * column_step, row_step, column_step};
  }

  MatrixOf transposed() const { return {first, column_step, row_step}; }
};

using Matrix = MatrixOf<float>;

/// Neither matrix is transposed.
template <class From, class To>
void copy_rows(MatrixOf<From> from, int64_t rows, int64_t columns, MatrixOf<To> to) {
  if (from.row_step == columns && to.row_step == columns)
    return copy_numbers(from.first, rows * columns, to.first);
  for (int64_t i = 0; i < rows; ++i) copy_numbers(from.from(i, 0).first, columns, to.from(i, 0).first);
}

/// What a float of each factor stands for: itself, or two bfloat16s that follow each other along the depth.
/// AVX-512 BF16 multiplies such a pair as fast as one float.
enum Packing : uint8_t { kSingles = 1, kPairs = 2 };

template <Packing kPacking>
HWY_INLINE Vector with_product(Vector sum, Vector a, Vector b) {
  if constexpr (kPacking == kSingles) return hn::MulAdd(a, b, sum);
#if HWY_TARGET == HWY_AVX3
  // Highway 1.0 has no target with this instruction.
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
  return sum;
}

/// Multiplies some rows by the first kVectors of a panel. The others' sums are 0.
template <Packing kPacking, int kRows, int kVectors, class Take>
HWY_INLINE void multiply_rows(Matrix left, int64_t first_row, const float* right, int64_t depth,
                              const Take& take, Lookaheads& look) {
  Vector sums[kRows][2];
  for (auto& row : sums) row[0] = row[1] = hn::Zero(Floats());
  const float* column = left.from(first_row, 0).first;
  const auto add_products = [&]() __attribute__((always_inline)) {
    for (int row = 0; row < kRows; ++row) {
      const Vector factor = splat(column[row * left.row_step]);
      for (int i = 0; i < kVectors; ++i)
        sums[row][i] = with_product<kPacking>(sums[row][i], factor, load(right + i * kLanes));
    }
    right += kPanel;
    column += left.column_step;
  };
  for (int64_t pairs = depth / 2; pairs > 0; --pairs) {
    add_products();
    look();
    add_products();
  }
  if (depth % 2 != 0) add_products();
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) take(first_row + row, sums[row][0], sums[row][1]);
}

/// Multiplies [rows, depth] by a panel, and gives `take` each row's number and its two vectors. Each sum is
/// made in the same order, whatever `rows` is. `look` takes a turn for every second step of the depth.
template <Packing kPacking = kSingles, int kVectors = 2, int kRows = kSumRows, class Take>
HWY_INLINE void multiply_panel(Matrix left, int64_t rows, const float* right, int64_t depth, const Take& take,
                               Lookaheads& look, int64_t row = 0) {
  for (; row + kRows <= rows; row += kRows)
    multiply_rows<kPacking, kRows, kVectors>(left, row, right, depth, take, look);
  if constexpr (kRows > 1)
    multiply_panel<kPacking, kVectors, (kRows > 4 ? 4 : kRows / 2)>(left, rows, right, depth, take, look,
                                                                    row);
}

}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
