#pragma once

// The kernels are written for NEON, SSE4, AVX2, and the AVX-512 of Ice Lake, Zen 4 and later, which can
// shuffle bytes across a whole vector. Include this before Highway.
#define HWY_WANT_AVX3_DL
#define HWY_DISABLED_TARGETS \
  (((HWY_AVX2 - 1) & ~HWY_AVX3_DL) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_DISABLE_PCLMUL_AES

// These passes would put every product of a filter before its first sum, and so run out of registers.
#ifndef __clang__
#pragma GCC optimize("no-tree-reassoc", "no-tree-ter")
#endif

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define SCULLER_UNROLL _Pragma("GCC unroll 16")
