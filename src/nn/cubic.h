#pragma once

#include <cstdint>
#include <vector>

// PyTorch's two kinds of bicubic interpolation: what each of `from` places gives to place `index` of `to`.
namespace sculler {

/// The filter widens when it shrinks the axis.
std::vector<double> antialiased_cubic_weights(int64_t from, int64_t to, int64_t index);

/// From the four nearest, with the edges repeated.
std::vector<double> plain_cubic_weights(int64_t from, int64_t to, int64_t index);

}  // namespace sculler
