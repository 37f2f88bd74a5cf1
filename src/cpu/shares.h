#pragma once

#include <algorithm>

#include "base/arithmetic.h"
#include "cpu/threads.h"

namespace sculler::cpu {

struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }

  /// One of `parts` that are nearly equal.
  Range part(int64_t number, int64_t parts) const {
    return {first + count * number / parts, count * (number + 1) / parts - count * number / parts};
  }

  /// At most `most` of it, from a place on.
  Range from(int64_t place, int64_t most) const { return {place, std::min(most, end() - place)}; }
};

/// The fewest chunks of at most `most` things that the kernel's threads can share equally.
inline int64_t even_chunks(int64_t total, int64_t most) {
  return ceil_div(total, most * kernel_threads()) * kernel_threads();
}

/// The kernel's threads divide the rows of a product while each has enough of them, and then its panels.
struct Shares {
  Shares(int64_t row_count, int64_t panel_count, int64_t fewest_rows)
      : rows{0, row_count}, panels{0, panel_count}, of_rows(kernel_threads()) {
    while (of_rows > 1 && (kernel_threads() % of_rows != 0 || row_count < of_rows * fewest_rows)) --of_rows;
    of_panels = std::min(panel_count, kernel_threads() / of_rows);
  }

  void run(const std::function<void(int64_t share_of_rows, Range rows, Range panels)>& work) const {
    for_each_chunk(of_rows * of_panels, [&](int64_t task) {
      work(task / of_panels, rows.part(task / of_panels, of_rows), panels.part(task % of_panels, of_panels));
    });
  }

  Range rows;
  Range panels;
  int64_t of_rows;
  int64_t of_panels = 1;
};

}  // namespace sculler::cpu
