#pragma once

// The kernels are written for vectors of 128 and 256 bits: NEON, SSE4 and AVX2. Include this before Highway.
#define HWY_DISABLED_TARGETS ((HWY_AVX2 - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_DISABLE_PCLMUL_AES

// These passes would put every product of a filter before its first sum, and so run out of registers.
#ifndef __clang__
#pragma GCC optimize("no-tree-reassoc", "no-tree-ter")
#endif

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define SCULLER_UNROLL _Pragma("GCC unroll 16")
