// What comes before every kernel. NVRTC has no headers, and the tests replace the instructions with their
// own.

using i64 = long long;
using u8 = unsigned char;
using f32 = float;
struct bf16 {
  unsigned short bits;
};
struct f16 {
  unsigned short bits;
};

// Two 16-bit numbers, the first in the low half.
using Pair = unsigned;

#ifdef __CUDACC__
#define DEVICE __device__ __forceinline__

DEVICE float widen(bf16 x) { return __uint_as_float(static_cast<unsigned>(x.bits) << 16); }

DEVICE float widen(f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

DEVICE Pair narrow(float low, float high, bf16 /*type*/) {
  Pair both;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(low), "f"(high));
  return both;
}

DEVICE Pair narrow(float low, float high, f16 /*type*/) {
  Pair both;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(low), "f"(high));
  return both;
}

DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Unlike fmaxf, it keeps a NaN.
DEVICE float larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

DEVICE float from_lane_xor(float x, int mask) { return __shfl_xor_sync(~0U, x, mask); }

DEVICE void* shared_memory() {
  extern __shared__ __align__(16) u8 bytes[];
  return bytes;
}

DEVICE unsigned shared_address(const void* place) { return __cvta_generic_to_shared(place); }

// Starts to copy 16 bytes to shared memory, or to write zeros there.
DEVICE void start_copy(void* to, const void* from, bool is_real) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(is_real ? 16 : 0)
               : "memory");
}

DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// A warp reads four 8x8 matrices. Each lane names one row, and gets a pair of each matrix.
DEVICE void load_matrices(Pair (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row)));
}

DEVICE void load_transposed_matrices(Pair (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row)));
}

// A warp adds the product of 16x16 and 16x8 to `sums`.
#define MULTIPLY_ADD(type)                                                                 \
  DEVICE void multiply_add(float* sums, const Pair(&a)[4], const Pair* b, type /*type*/) { \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type                  \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])              \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));      \
  }
MULTIPLY_ADD(bf16)
MULTIPLY_ADD(f16)
#else
#include "emulator.h"
#endif

// Arrays stay in registers only in loops that are unrolled.
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); ++index)

constexpr float kLog2E = 1.4426950409F;

// An operand or result that a call leaves out is a nullptr.
template <class T>
constexpr bool kIsGiven = true;
template <>
constexpr bool kIsGiven<decltype(nullptr)> = false;

template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Packed {
  T at[kCount];
  DEVICE T& operator[](int i) { return at[i]; }
  DEVICE const T& operator[](int i) const { return at[i]; }
};

template <int kCount>
using Floats = Packed<float, kCount>;

template <class T>
DEVICE float half_of(Pair both, int which) {
  return widen(T{static_cast<unsigned short>(both >> 16 * which)});
}

template <int kCount, class T>
DEVICE Floats<kCount> load(const T* from) {
  if constexpr (sizeof(T) == 4) {
    return *reinterpret_cast<const Floats<kCount>*>(from);
  } else if constexpr (kCount == 1) {
    return {widen(*from)};
  } else {
    const auto pairs = *reinterpret_cast<const Packed<Pair, kCount / 2>*>(from);
    Floats<kCount> values;
    EACH(i, kCount) values[i] = half_of<T>(pairs[i / 2], i % 2);
    return values;
  }
}

template <int kCount, class T>
DEVICE void store(T* to, const Floats<kCount>& values) {
  if constexpr (sizeof(T) == 4) {
    *reinterpret_cast<Floats<kCount>*>(to) = values;
  } else if constexpr (kCount == 1) {
    to->bits = narrow(values[0], 0, T{});
  } else {
    Packed<Pair, kCount / 2> pairs;
    EACH(i, kCount / 2) pairs[i] = narrow(values[2 * i], values[2 * i + 1], T{});
    *reinterpret_cast<Packed<Pair, kCount / 2>*>(to) = pairs;
  }
}

// Kernels over [rows, channels] give each thread runs of this many channels.
constexpr int kRun = 8;
using Run = Floats<kRun>;

template <class Pointer>
DEVICE Run run_or(Pointer from, i64 place, float otherwise) {
  if constexpr (kIsGiven<Pointer>) {
    return load<kRun>(from + place);
  } else {
    Run values;
    EACH(i, kRun) values[i] = otherwise;
    return values;
  }
}

// A block is kGroups groups of kLanes threads. This adds up the groups' runs, always in the same order, and
// writes the first `count` channels.
template <int kGroups, int kLanes>
DEVICE void write_block_total(const Run& own, float* totals, int count) {
  float* all = static_cast<float*>(shared_memory());
  __syncthreads();
  store(all + threadIdx.x * kRun, own);
  __syncthreads();
#pragma unroll 1
  for (int channel = threadIdx.x; channel < kLanes * kRun && channel < count; channel += kGroups * kLanes) {
    float total = 0;
    EACH(group, kGroups) total += all[group * kLanes * kRun + channel];
    totals[channel] = total;
  }
}
