#pragma once

#include <optional>

#include "sculler/base/array.h"

namespace sculler {

/// The array itself if it has that type, and else a copy as f32, f64, i32 or i64.
Array converted(const Array& array, DType dtype);

float from_float16(uint16_t bits);

/// The same elements in memory of their own. Other `dims` must hold as many.
Array copied(const Array& array, const std::optional<Dims>& dims = std::nullopt);

}  // namespace sculler
