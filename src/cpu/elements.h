#pragma once

#include <bit>

#include "cpu/kernel.h"

// The kernels are plain loops, which the compiler vectorises for each of Highway's targets but these.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL)

namespace sculler::cpu {

/// In floats.
inline constexpr int64_t kWidestVector = 16;

/// A bfloat16 in memory. Arithmetic on it is in f32.
class Bfloat16 {
 public:
  Bfloat16() = default;
  Bfloat16(float value) { *this = value; }

  // A temporary or a branch would keep GCC from vectorising a loop that stores one.
  Bfloat16& operator=(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t nearest_even = wide + 0x7FFF + (wide >> 16 & 1);
    const uint32_t if_nan = -static_cast<uint32_t>(__builtin_isnan(value) != 0);
    bits_ = (nearest_even | if_nan) >> 16;
    return *this;
  }

  operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits_) << 16); }

 private:
  uint16_t bits_;
};

template <class T>
T* elements(const Array& array) {
  return reinterpret_cast<T*>(array.bytes().data());
}

/// A kernel that runs one of two, by the type of its first input.
template <Kernel kForFloat, Kernel kForBfloat16>
void by_type(const Call& call) {
  (call.in[0].dtype() == DType::bf16 ? kForBfloat16 : kForFloat)(call);
}

}  // namespace sculler::cpu
