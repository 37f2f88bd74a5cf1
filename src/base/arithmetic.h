#pragma once

#include <concepts>

namespace sculler {

/// The quotient, rounded up. Neither may be negative.
constexpr auto ceil_div(std::integral auto a, std::integral auto b) { return (a + b - 1) / b; }

}  // namespace sculler
