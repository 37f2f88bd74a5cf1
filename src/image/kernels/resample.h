#pragma once

// The stages of reading a crop that follow the strip. Rows are `Filter::padded_count` samples long, and each
// filter halves the fixed-point scale: 7 fractional bits in a strip, 6 after one pass, 5 after both.

#include "image/kernels/filter.h"
#include "image/kernels/strip.h"

namespace sculler::image {

/// Turns a strip, whose first column is sample `origin`, into 32 rows. Only `write_rows` knows the order of
/// the samples in them.
void resample_horizontally(const int16_t* strip, int origin, const StripOrder& order, const Filter& filter,
                           int16_t* rows);

/// The rows of a plane from `top` up to `bottom`, and their vertical filter.
struct Window {
  int16_t* rows = nullptr;
  int top = 0;
  int bottom = 0;
  const Filter* filter = nullptr;

  bool covers(int output) const { return filter->starts.data()[output] + filter->taps <= bottom; }
};

enum class ColourSpace { grey, rgb, ycbcr };

/// A crop that lacks only its vertical pass.
struct Windows {
  std::array<Window, 3> planes{};
  ColourSpace space = ColourSpace::grey;
  int width = 0;
  int height = 0;
};

/// Resamples vertically, converts colour and rounds to bytes, from row `first` on for as long as the windows
/// cover the rows. Returns the next row.
int write_rows(const Windows& windows, int first, const Destination& destination);

}  // namespace sculler::image
