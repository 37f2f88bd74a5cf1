#pragma once

// What src/cuda/kernels/common.cu has from the GPU, on the CPU. A block's threads are coroutines, which run
// in turn from one barrier to the next. The layouts of matrices are those of NVIDIA's manual of PTX.

#include <string.h>
#include <ucontext.h>

// Parsing <math.h> would be most of each kernel's compile.
extern "C" float exp2f(float), fabsf(float), fmaf(float, float, float), fmaxf(float, float),
    fminf(float, float), log2f(float), sqrtf(float);

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the names are NVIDIA's.
#define DEVICE inline
#define __global__
#define __launch_bounds__(threads, blocks)

struct Index {
  unsigned x, y;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr int kMostThreads = 1024;

struct Thread {
  ucontext_t context;
  bool has_ended;
  int exchanges;
  char stack[1 << 16];
};

struct Barrier {
  unsigned waiting, passed;
};

static Thread threads[kMostThreads];
static ucontext_t scheduler;
static Barrier block_barrier, warp_barriers[kMostThreads / 32];
alignas(16) static char shared[1 << 18];

inline void wait_at(Barrier& barrier, unsigned count) {
  const unsigned before = barrier.passed;
  if (++barrier.waiting == count) barrier = {0, before + 1};
  while (barrier.passed == before) swapcontext(&threads[threadIdx.x].context, &scheduler);
}

// What each lane of this warp has brought. It stands until the exchange after next.
template <class T>
const T* exchange(const T& own) {
  static T brought[2][kMostThreads];
  T* all = brought[threads[threadIdx.x].exchanges++ % 2];
  all[threadIdx.x] = own;
  wait_at(warp_barriers[threadIdx.x / 32], 32);
  return all + threadIdx.x / 32 * 32;
}

// Returns whether the blocks kept within their shared memory.
inline bool run_grid(void (*kernel)(), Index grid, unsigned count, unsigned shared_bytes) {
  static void (*current)();
  current = kernel;
  gridDim = grid;
  blockDim = {count, 1};
  for (unsigned block = 0; block < grid.x * grid.y; ++block) {
    blockIdx = {block % grid.x, block / grid.x};
    memset(shared, 0xFF, shared_bytes + 4096);  // NaN in every type.
    for (unsigned i = 0; i < count; ++i) {
      Thread& thread = threads[i];
      thread.has_ended = false;
      thread.exchanges = 0;
      getcontext(&thread.context);
      thread.context.uc_stack = {thread.stack, 0, sizeof(thread.stack)};
      thread.context.uc_link = &scheduler;
      makecontext(&thread.context, [] { current(), threads[threadIdx.x].has_ended = true; }, 0);
    }
    // Each warp runs as far ahead as it can, so that a missing barrier shows.
    for (unsigned ended = 0; ended < count;) {
      for (unsigned warp = 0; warp * 32 < count; ++warp) {
        for (unsigned passed = ~0U; passed != warp_barriers[warp].passed;) {
          passed = warp_barriers[warp].passed;
          for (unsigned i = warp * 32; i < count && i < warp * 32 + 32; ++i) {
            if (threads[i].has_ended) continue;
            threadIdx = {i, 0};
            swapcontext(&scheduler, &threads[i].context);
            ended += threads[i].has_ended;
          }
        }
      }
    }
    for (unsigned i = 0; i < 4096; ++i) {
      if (shared[shared_bytes + i] != '\xFF') return false;
    }
  }
  return true;
}

template <class... Pointers>
void call(void (*kernel)(Pointers...), void** arguments) {
  struct InOrder {
    InOrder(void (*function)(Pointers...), Pointers... pointers) { function(pointers...); }
  };
  InOrder{kernel, static_cast<Pointers>(*arguments++)...};
}

}  // namespace emulator

// The stub plugin puts this after a kernel's source.
#define EMULATE(kernel)                                                                              \
  extern "C" bool emulate(void** arguments, unsigned across, unsigned down, unsigned count,          \
                          unsigned shared) {                                                         \
    static void** given;                                                                             \
    given = arguments;                                                                               \
    return emulator::run_grid([] { emulator::call(kernel, given); }, {across, down}, count, shared); \
  }

inline void __syncthreads() { emulator::wait_at(emulator::block_barrier, blockDim.x); }
inline double __longlong_as_double(i64 bits) { return __builtin_bit_cast(double, bits); }
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float fast_exp2(float x) { return exp2f(x); }
inline float fast_reciprocal(float x) { return 1 / x; }
inline float larger(float a, float b) { return a != a || a > b ? a : b; }
inline float widen(bf16 x) { return __builtin_bit_cast(float, static_cast<unsigned>(x.bits) << 16); }
inline float widen(f16 x) { return __builtin_bit_cast(_Float16, x.bits); }

inline Pair rounded(float x, bf16 /*type*/) {
  const auto bits = __builtin_bit_cast(unsigned, x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline Pair rounded(float x, f16 /*type*/) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
}
inline Pair narrow(float low, float high, auto type) {
  return rounded(low, type) | rounded(high, type) << 16;
}

inline float from_lane_xor(float x, int mask) { return emulator::exchange(x)[threadIdx.x % 32 ^ mask]; }
inline void* shared_memory() { return emulator::shared; }
inline void start_copy(void* to, const void* from, bool is_real) {
  is_real ? memcpy(to, from, 16) : memset(to, 0, 16);
}
inline void finish_copies() {}

inline void load_matrices(Pair (&to)[4], const void* row) {
  const auto* rows = emulator::exchange(static_cast<const Pair*>(row));
  for (int i = 0; i < 4; ++i) to[i] = rows[8 * i + threadIdx.x % 32 / 4][threadIdx.x % 4];
}

inline void load_transposed_matrices(Pair (&to)[4], const void* row) {
  const auto* rows = emulator::exchange(static_cast<const unsigned short*>(row)) + threadIdx.x % 4 * 2;
  const unsigned column = threadIdx.x % 32 / 4;
  for (int i = 0; i < 4; ++i) to[i] = rows[8 * i][column] | rows[8 * i + 1][column] << 16;
}

template <class T>
void multiply_add(float* sums, const Pair (&a)[4], const Pair* b, T /*type*/) {
  struct Factors {
    T left[8], right[4];
  } own;
  memcpy(own.left, a, sizeof(own.left));
  memcpy(own.right, b, sizeof(own.right));
  const Factors* all = emulator::exchange(own);
  for (int i = 0; i < 4; ++i) {
    const unsigned column = threadIdx.x % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) {
      sums[i] += widen(all[threadIdx.x % 32 / 4 * 4 + k % 8 / 2].left[k % 2 + i / 2 * 2 + k / 8 * 4]) *
                 widen(all[column * 4 + k % 8 / 2].right[k % 2 + k / 8 * 2]);
    }
  }
}
