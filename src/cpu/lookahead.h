#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/arithmetic.h"

namespace sculler::cpu {

/// Asks for the memory that a kernel needs next, a little with each turn of its innermost loop, so that it
/// arrives behind the arithmetic. The processor's own prefetching stops whenever the reading pauses.
class Lookahead {
 public:
  /// Asks for nothing.
  Lookahead() = default;

  /// Spreads `count` elements, from element `first` on, over so many turns. They need not exist.
  template <class T>
  Lookahead(const T* array, int64_t first, int64_t count, int64_t turns)
      : at_(std::bit_cast<uintptr_t>(array) + sizeof(T) * first),
        step_(std::clamp<int64_t>(ceil_div(int64_t{sizeof(T)} * count, turns + 1), 0, kLine)) {}

  [[gnu::always_inline]] void advance() { __builtin_prefetch(std::bit_cast<const void*>(at_ += step_)); }

 private:
  static constexpr int64_t kLine = 64;

  uintptr_t at_ = std::bit_cast<uintptr_t>(&kLine);  ///< One that is not mapped would be slow.
  int64_t step_ = 0;
};

/// For two arrays.
struct Lookaheads {
  Lookahead first{};
  Lookahead second{};

  [[gnu::always_inline]] void operator()() {
    first.advance();
    second.advance();
  }
};

}  // namespace sculler::cpu
