#pragma once

#include "sculler/train/step.h"

namespace sculler {

/// An evaluation step that shows where a classifier found the class that it ranks first. It emits "map", u8
/// [height, width, 1], which is 0 where that is least and 255 where it is most, and "overlay", u8 [height,
/// width, 3], which is that in colours over the model's input.
void emit_heat_maps(Step& step, const Batch& batch);

/// A row of one of those, as a picture.
Array picture_in_row(const Array& rows, int64_t row);

}  // namespace sculler
