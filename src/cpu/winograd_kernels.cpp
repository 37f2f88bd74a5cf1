// 3x3 convolutions by Winograd's F(4x4, 3x3), after Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks" (2016). A tile of 4x4 outputs takes 36 products for each pair of channels, in place of 144: one
// in each of 36 planes, which are ordinary matrix products. The polynomials are evaluated at 0, +-1/sqrt(2),
// +-sqrt(2) and infinity, where they lose about a third as much to rounding as at the usual 0, +-1 and +-2.

#include <numbers>

#include "base/arithmetic.h"
#include "cpu/elements.h"
#include "cpu/epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/winograd_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sculler::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTile = 4;
constexpr int kSpan = 6;
constexpr int kPlanes = kSpan * kSpan;
constexpr int kTaps = 9;
constexpr float kFar = std::numbers::sqrt2_v<float>;
constexpr float kNear = kFar / 2;

/// The tiles that are multiplied at once. With fewer, transforming the weights for each block costs too much.
constexpr int64_t kBlockTiles = 96;

template <int kCount>
using Line = std::array<Vector, kCount>;

HWY_INLINE Vector plus(Vector a, float factor, Vector b) { return hn::MulAdd(splat(factor), b, a); }

// A polynomial's values at the six points.
template <int kCount>
HWY_INLINE Line<kSpan> evaluated(const Line<kCount>& c) {
  Vector odd_near = c[1];
  Vector odd_far = c[1];
  if constexpr (kCount == 4) {
    odd_near = plus(c[1], 0.5, c[3]);
    odd_far = plus(c[1], 2, c[3]);
  }
  const Vector near = plus(c[0], 0.5, c[2]);
  const Vector far = plus(c[0], 2, c[2]);
  return {c[0],
          plus(near, kNear, odd_near),
          plus(near, -kNear, odd_near),
          plus(far, kFar, odd_far),
          plus(far, -kFar, odd_far),
          c[kCount - 1]};
}

// The transpose of that.
template <int kCount>
HWY_INLINE Line<kCount> collected(const Line<kSpan>& v) {
  const Vector near = v[1] + v[2];
  const Vector far = v[3] + v[4];
  const Vector odd_near = (v[1] - v[2]) * splat(kNear);
  const Vector odd_far = (v[3] - v[4]) * splat(kFar);
  Line<kCount> c{v[0] + near + far, odd_near + odd_far, plus(near * splat(0.5), 2, far)};
  if constexpr (kCount == 4) c[3] = plus(odd_near * splat(0.5), 2, odd_far);
  c[kCount - 1] = c[kCount - 1] + v[5];
  return c;
}

// The transpose of interpolating between the six points.
HWY_INLINE Line<kSpan> spread(const Line<kSpan>& x) {
  const Vector near = plus(x[4], -2, x[2]) * splat(-1 / 1.5F);
  const Vector far = plus(x[4], -0.5, x[2]) * splat(1 / 6.F);
  const Vector odd_near = plus(x[3], -2, x[1]);
  const Vector odd_far = plus(x[3], -0.5, x[1]);
  return {plus(x[0] + x[4], -2.5, x[2]),      plus(near, -kNear / 1.5F, odd_near),
          plus(near, kNear / 1.5F, odd_near), plus(far, kFar / 6, odd_far),
          plus(far, -kFar / 6, odd_far),      plus(x[1] + x[5], -2.5, x[3])};
}

// Applies one of those down the columns and then along the rows. `read` and `write` take places in a square.
template <int kIn, int kOut, Line<kOut> (*kApply)(const Line<kIn>&), class Read, class Write>
HWY_INLINE void both_ways(const Read& read, const Write& write) {
  std::array<Line<kIn>, kOut> half;
#pragma GCC unroll 6
  for (int x = 0; x < kIn; ++x) {
    Line<kIn> column;
    for (int y = 0; y < kIn; ++y) column[y] = read(y * kIn + x);
    const Line<kOut> done = kApply(column);
    for (int y = 0; y < kOut; ++y) half[y][x] = done[y];
  }
#pragma GCC unroll 6
  for (int y = 0; y < kOut; ++y) {
    const Line<kOut> done = kApply(half[y]);
    for (int x = 0; x < kOut; ++x) write(y * kOut + x, done[x]);
  }
}

// The first channel of the vector at a place in the panels. The last vectors overlap, in place of a tail.
int64_t channel_at(int64_t place, int64_t channels) { return std::min(place, channels - kLanes); }

// The channel in a column of the panels.
int64_t channel_in(int64_t column, int64_t channels) {
  return channel_at(column / kLanes * kLanes, channels) + column % kLanes;
}

// Pictures, as the squares that the tiles of an output cover.
template <class T>
class Tiles {
 public:
  Tiles(const Array& pictures, const Dims& output, int64_t top = 0, int64_t left = 0)
      : pixels_(elements<T>(pictures)),
        dims_(pictures.dims()),
        down_(ceil_div(output[1], kTile)),
        across_(ceil_div(output[2], kTile)),
        top_(top),
        left_(left) {}

  int64_t count() const { return dims_[0] * down_ * across_; }
  int64_t channels() const { return dims_[3]; }
  int64_t panels() const { return ceil_div(channels(), kPanel); }

  // Finishes the pixels of a tile that lie within its picture.
  void finish(int64_t tile, Range channels, const Epilogue& epilogue) const {
    const Range ys = Range{0, dims_[1]}.from(tile / across_ % down_ * kTile, kTile);
    const Range xs = Range{0, dims_[2]}.from(tile % across_ * kTile, kTile);
    for (int64_t y = ys.first; y < ys.end(); ++y)
      epilogue({(tile / across_ / down_ * dims_[1] + y) * dims_[2] + xs.first, xs.count}, channels);
  }

  // For the rows of pixels, roughly, that some tiles add to those before them.
  Lookahead lookahead(Range tiles, int64_t turns) const {
    const auto start = [&](int64_t tile) {
      const int64_t row = ceil_div(tile, across_);
      return (row / down_ * dims_[1] + row % down_ * kTile) * dims_[2] * dims_[3];
    };
    return {pixels_, start(tiles.first), start(tiles.end()) - start(tiles.first), turns};
  }

  // `outside` stands for the pixels beyond the picture's edges.
  template <int kSide>
  std::array<T*, kSide * kSide> square(int64_t tile, T* outside) const {
    const int64_t top = tile / across_ % down_ * kTile - top_;
    const int64_t left = tile % across_ * kTile - left_;
    const int64_t picture = tile / across_ / down_;
    std::array<T*, kSide * kSide> pixels;
    for (int64_t y = top, i = 0; y < top + kSide; ++y) {
      for (int64_t x = left; x < left + kSide; ++x, ++i) {
        const bool is_inside = y >= 0 && y < dims_[1] && x >= 0 && x < dims_[2];
        pixels[i] = is_inside ? pixels_ + ((picture * dims_[1] + y) * dims_[2] + x) * dims_[3] : outside;
      }
    }
    return pixels;
  }

 private:
  T* pixels_;
  Dims dims_;
  int64_t down_, across_, top_, left_;
};

// The 36 planes. A gap keeps them from falling into one set of the cache.
class Planes {
 public:
  explicit Planes(int64_t size) : step_(ceil_div(size, 32) * 32 + 16), floats_(kPlanes * step_) {}

  float* at(int64_t plane, int64_t place) const { return floats_.at(plane * step_ + place); }

  auto reader(int64_t place) const {
    return [first = at(0, place), step = step_](int plane) { return load(first + plane * step); };
  }

  auto writer(int64_t place) const {
    return [first = at(0, place), step = step_](int plane, Vector v) { store(v, first + plane * step); };
  }

  auto rows_of(int plane) const {
    return [first = at(plane, 0)](int64_t row, Vector low, Vector high) {
      store(low, first + row * kPanel);
      store(high, first + row * kPanel + kLanes);
    };
  }

 private:
  int64_t step_;
  Scratch floats_;
};

// In each plane, `left(plane)` of [rows, depth] by a panel.
template <class Left>
HWY_NOINLINE void multiply_planes(const Left& left, int64_t rows, const Planes& right, int64_t depth,
                                  const Planes& products, Lookaheads& lookaheads) {
  Lookaheads look = lookaheads;  // A copy stays in registers.
  for (int plane = 0; plane < kPlanes; ++plane)
    multiply_panel(left(plane), rows, right.at(plane, 0), depth, products.rows_of(plane), look);
  lookaheads = look;
}

// Transforms the squares of some tiles. `place_of` takes a tile's number among them, and a place in the
// panels.
template <int kSide, Line<kSpan> (*kApply)(const Line<kSide>&), class T, class PlaceOf>
void transform_tiles(const Tiles<T>& tiles, Range block, Range columns, const Planes& planes,
                     const PlaceOf& place_of) {
  const int64_t channels = tiles.channels();
  std::vector<T> zeros(channels, 0.F);
  for (int64_t i = 0; i < block.count; ++i) {
    const std::array pixels = tiles.template square<kSide>(block.first + i, zeros.data());
    for (int64_t column = columns.first; column < columns.end(); column += kLanes) {
      both_ways<kSide, kSpan, kApply>(
          [&, channel = channel_at(column, channels)](int pixel) { return load(pixels[pixel] + channel); },
          planes.writer(place_of(i, column)));
    }
  }
}

// [panels of outputs, inputs, taps, kPanel]. For an input's gradient, the two swap and the taps are mirrored.
template <class T>
Scratch packed_weights(const Array& weight, bool is_backward) {
  const int64_t outputs = weight.dims()[is_backward ? 1 : 0];
  const int64_t inputs = weight.dims()[is_backward ? 0 : 1];
  const int64_t panels = ceil_div(outputs, kPanel);
  Scratch packed(panels * inputs * kTaps * kPanel);
  for_each_chunk(panels, [&](int64_t panel) {
    std::array<const T*, kPanel> sources;
    for (int64_t i = 0; i < kPanel; ++i) {
      sources[i] = elements<T>(weight) +
                   channel_in(panel * kPanel + i, outputs) * (is_backward ? kTaps : inputs * kTaps);
    }
    float* to = packed.at(panel * inputs * kTaps * kPanel);
    for (int64_t input = 0; input < inputs; ++input) {
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        const int64_t place = is_backward ? input * outputs * kTaps + kTaps - 1 - tap : input * kTaps + tap;
        for (const T* source : sources) *to++ = source[place];
      }
    }
  });
  return packed;
}

// One thread's share of a convolution.
template <class T>
void convolve_part(const Tiles<T>& in, const Scratch& weights, const Tiles<T>& out, Range tiles, Range panels,
                   const Epilogue& epilogue) {
  const int64_t depth = in.channels();
  const int64_t blocks = ceil_div(tiles.count, kBlockTiles);
  const int64_t most = ceil_div(ceil_div(tiles.count, blocks), kSumRows) * kSumRows;
  const Planes inputs(most * depth);
  const Planes filters(depth * kPanel);
  const Planes products(most * kPanel);
  std::vector<T> outside(out.channels(), 0.F);
  std::vector<std::array<T*, kTile * kTile>> outputs(most);
  for (int64_t done = 0; done < tiles.count; done += most) {
    const Range block = tiles.from(tiles.first + done, most);
    transform_tiles<kSpan, spread>(in, block, {0, depth}, inputs, [depth](int64_t tile, int64_t column) {
      return tile * depth + channel_at(column, depth);
    });
    for (int64_t i = 0; i < block.count; ++i)
      outputs[i] = out.template square<kTile>(block.first + i, outside.data());

    const Range next = tiles.from(block.end(), most);
    const int64_t turns = panels.count * kPlanes * (block.count / kSumRows) * (depth / 2);
    Lookaheads look{in.lookahead(next, turns), out.lookahead(next, turns)};
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      for (int64_t place = 0; place < depth * kPanel; place += kLanes) {
        const float* taps = weights.at((panel * depth + place / kPanel) * kTaps * kPanel + place % kPanel);
        both_ways<3, kSpan, evaluated<3>>([taps](int tap) { return load(taps + tap * kPanel); },
                                          filters.writer(place));
      }
      multiply_planes([&](int plane) { return Matrix{inputs.at(plane, 0), depth, 1}; }, block.count, filters,
                      depth, products, look);
      for (int64_t place = 0; place < block.count * kPanel; place += kLanes) {
        const int64_t channel = channel_at(panel * kPanel + place % kPanel, out.channels());
        both_ways<kSpan, kTile, collected<kTile>>(
            products.reader(place),
            [&pixels = outputs[place / kPanel], channel](int i, Vector v) { store(v, pixels[i] + channel); });
      }
    }
    for (int64_t tile = block.first; tile < block.end(); ++tile)
      out.finish(tile, Range{0, out.channels()}.from(panels.first * kPanel, panels.count * kPanel), epilogue);
  }
}

// The settings are the padding above and to the left, and whether this is an input's gradient.
template <class T>
void convolve_by_tiles(const Call& call) {
  const Dims& output = call.out[0].dims();
  const Tiles<T> in(call.in[0], output, call.settings[0], call.settings[1]);
  const Tiles<T> out(call.out[0], output);
  const Scratch weights = packed_weights<T>(call.in[1], call.settings[2] != 0);
  const Epilogue epilogue = epilogue_of(call);
  // The last panel overlaps the one before if it is not full, so the two must be one thread's.
  const int64_t whole = std::max<int64_t>(1, out.channels() / kPanel);
  Shares(out.count(), whole, kBlockTiles / 2).run([&](int64_t /*share*/, Range tiles, Range panels) {
    if (panels.end() == whole) panels.count = out.panels() - panels.first;
    convolve_part(in, weights, out, tiles, panels, epilogue);
  });
}

// Sets `sums`, which are [panels of outputs, columns of inputs, taps, kPanel], for these panels.
template <class T>
void weight_grad_part(const Tiles<T>& in, const Tiles<T>& out, Range tiles, Range panels, float* sums) {
  const int64_t columns = in.panels() * kPanel;
  const int64_t most = ceil_div(tiles.count, ceil_div(tiles.count, kBlockTiles));
  const Planes inputs(most * columns);
  const Planes cotangents(most * kPanel);
  const Planes products(kPanel * kPanel);
  for (int64_t done = 0; done < tiles.count; done += most) {
    const Range block = tiles.from(tiles.first + done, most);
    transform_tiles<kSpan, spread>(in, block, {0, columns}, inputs, [most](int64_t tile, int64_t column) {
      return (column / kPanel * most + tile) * kPanel + column % kPanel;
    });
    const Range next = tiles.from(block.end(), most);
    const int64_t turns = panels.count * columns * kPlanes / kSumRows * (block.count / 2);
    Lookaheads look{in.lookahead(next, turns), out.lookahead(next, turns)};
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      transform_tiles<kTile, evaluated<kTile>>(
          out, block, {panel * kPanel, kPanel}, cotangents,
          [](int64_t tile, int64_t column) { return tile * kPanel + column % kPanel; });
      for (int64_t column = 0; column < columns; column += kPanel) {
        multiply_planes([&](int plane) { return Matrix{inputs.at(plane, column * most), 1, kPanel}; }, kPanel,
                        cotangents, block.count, products, look);
        for (int64_t place = 0; place < kPanel * kPanel; place += kLanes) {
          float* taps = sums + (panel * columns + column + place / kPanel) * kTaps * kPanel + place % kPanel;
          both_ways<kSpan, 3, collected<3>>(products.reader(place), [taps, done](int tap, Vector v) {
            store(done > 0 ? v + load(taps + tap * kPanel) : v, taps + tap * kPanel);
          });
        }
      }
    }
  }
}

// The settings are the padding above and to the left.
template <class T>
void weight_grad_by_tiles(const Call& call) {
  const Dims& output = call.in[1].dims();
  const Tiles<T> in(call.in[0], output, call.settings[0], call.settings[1]);
  const Tiles<T> out(call.in[1], output);
  const int64_t of_a_panel = in.panels() * kPanel * kTaps * kPanel;
  const int64_t size = out.panels() * of_a_panel;
  // Each share of the tiles has sums of its own, which must be few beside its work.
  const Shares shares(out.count(), out.panels(), std::max(kBlockTiles, out.channels()));
  const Scratch sums(shares.of_rows * size);
  shares.run([&](int64_t share, Range tiles, Range panels) {
    weight_grad_part(in, out, tiles, panels, sums.at(share * size));
  });

  for_each_chunk(out.panels(), [&](int64_t panel) {
    float* total = sums.at(panel * of_a_panel);
    for (int64_t share = 1; share < shares.of_rows; ++share) {
      for (int64_t i = 0; i < of_a_panel; i += kLanes)
        store(load(total + i) + load(total + share * size + i), total + i);
    }
    std::array<T*, kPanel> filters;
    for (int64_t i = 0; i < kPanel; ++i)
      filters[i] =
          elements<T>(call.out[0]) + channel_in(panel * kPanel + i, out.channels()) * in.channels() * kTaps;
    for (int64_t column = 0; column < in.panels() * kPanel; ++column) {
      const int64_t first = channel_in(column, in.channels()) * kTaps;
      for (int64_t i = 0; i < kPanel; ++i) {
        for (int64_t tap = 0; tap < kTaps; ++tap)
          filters[i][first + tap] = total[(column * kTaps + tap) * kPanel + i];
      }
    }
  });
}

Dict<Kernel> kernels() {
  return {{"winograd", by_type<convolve_by_tiles<float>, convolve_by_tiles<Bfloat16>>},
          {"winograd_weight_grad", by_type<weight_grad_by_tiles<float>, weight_grad_by_tiles<Bfloat16>>}};
}

}  // namespace
}  // namespace sculler::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sculler::cpu {

HWY_EXPORT(kernels);

Dict<Kernel> winograd_kernels() { return HWY_DYNAMIC_DISPATCH(kernels)(); }

}  // namespace sculler::cpu
#endif
