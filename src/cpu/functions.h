#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "cpu/channel_kernels.h"

// Functions of one float without branches or calls, so that a loop over them vectorises. NaN passes through
// the exponentials and the activations' values.
namespace sculler::cpu {

// These two work on the bits. Of a choice between floats, GCC would repeat all that follows for each side.

/// `value` or 0.
[[gnu::always_inline]] inline float kept_if(bool condition, float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & -static_cast<uint32_t>(condition));
}

/// Between a negative bound, or -0, and a positive one. NaN becomes one of them.
[[gnu::always_inline]] inline float clamped(float x, float least, float most) {
  const uint32_t raised = std::min(std::bit_cast<uint32_t>(x), std::bit_cast<uint32_t>(least));
  return std::bit_cast<float>(std::min(std::bit_cast<int32_t>(raised), std::bit_cast<int32_t>(most)));
}

/// e^x for x from -87 to 88, within 3e-7 of it, or 1.2e-4 for a `Result` of 16 bits. From 88.4 to 89 it gives
/// infinity.
template <class Result = float>
[[gnu::always_inline]] inline float exp_in_range(float x) {
  constexpr float kRounder = 12582912 + 127;  // A sum with it has a float's exponent in its last bits.
  const float shifted = x * std::numbers::log2e_v<float> + kRounder;
  const float whole = shifted - kRounder;
  const auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(shifted) << 23);
  if constexpr (sizeof(Result) == 2) {
    const float rest = x * std::numbers::log2e_v<float> - whole;
    return ((1 + 0.693283F * rest) + (0.242211F + 0.055009F * rest) * (rest * rest)) * power;
  }
  // In two parts, of which the first has few digits, so that its product is exact.
  const float rest = x - whole * 0.693359375F + whole * 2.12194440e-4F;
  // The best polynomial of its degree, in pairs of terms that do not wait for each other.
  const float square = rest * rest;
  const float upper = (0.499991477F + 0.166676387F * rest) + (0.0418981612F + 0.00829027221F * rest) * square;
  return ((1 + 0.999999702F * rest) + upper * square) * power;
}

/// For x up to 0. Below 2^-126 it gives 0.
template <class Result = float>
[[gnu::always_inline]] inline float exp_of_negative(float x) {
  return kept_if(!(x < -87), exp_in_range<Result>(x));
}

struct Activated {
  float value;
  float slope;
};

template <Activation kKind, class Result = float>
[[gnu::always_inline]] inline Activated activated(float x) {
  if constexpr (kKind == Activation::none) {
    return {x, 1};
  } else if constexpr (kKind == Activation::relu) {
    return {kept_if(!(x < 0), x), x > 0 ? 1.F : 0.F};
  } else if constexpr (kKind == Activation::relu6) {
    return {kept_if(!(x < 0), x > 6 ? 6 : x), ((x > 0) & (x < 6)) ? 1.F : 0.F};
  } else if constexpr (kKind == Activation::hard_swish) {
    const float gate = clamped(x + 3, -0.F, 6);
    return {x * gate * (1 / 6.F), (gate + kept_if(std::abs(x) < 3, x)) * (1 / 6.F)};
  } else if constexpr (kKind == Activation::silu) {
    const float gate = 1 / (1 + exp_in_range<Result>(-clamped(x, -89, 80)));
    return {x * gate, gate * (1 + x * (1 - gate))};
  } else {
    // Abramowitz and Stegun's 26.2.17 for the normal distribution, which is within 7.5e-8.
    const float density = exp_of_negative<Result>(-0.5F * x * x) * 0.3989422804F;
    const float t = 1 / (1 + 0.2316419F * std::abs(x));
    const float square = t * t;
    const float upper = (1.781477937F - 1.821255978F * t) + 1.330274429F * square;
    const float series = ((0.319381530F - 0.356563782F * t) + upper * square) * t;
    const float gate = x < 0 ? density * series : 1 - density * series;
    return {x * gate, gate + x * density};
  }
}

/// Calls `use` with the activation as a constant.
template <class Use>
void with_activation(int64_t setting, const Use& use) {
  [&]<int... kKinds>(std::integer_sequence<int, kKinds...> /*all*/) {
    ((setting == kKinds ? use(std::integral_constant<Activation, Activation{kKinds}>()) : void()), ...);
  }(std::make_integer_sequence<int, static_cast<int>(Activation::gelu) + 1>());
}

}  // namespace sculler::cpu
