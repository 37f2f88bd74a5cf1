// Convolutions with a kernel for each channel. A thread has kWide channels of a tile of pixels, and all their
// taps, in its registers. It reads each pixel of the source around that tile once.
//
// The tile lies in the convolution's result or, kBackwards, in its input, and the source is the other.

template <int kSize, int kSourceSize, int kTile, int kTaps, int kStride, int kPadding, bool kBackwards>
struct Axis {
  static constexpr int kTiles = (kSize + kTile - 1) / kTile;
  static constexpr int kBefore = kBackwards ? (kTaps - 1 - kPadding) / kStride : kPadding;
  static constexpr int kReach =
      kBackwards ? kBefore + (kTile - 1 + kPadding) / kStride + 1 : (kTile - 1) * kStride + kTaps;

  int first;  // Backwards, a multiple of the stride.

  DEVICE int source(int i) const { return (kBackwards ? first / kStride : first * kStride) - kBefore + i; }
  DEVICE bool has_source(int i) const { return static_cast<unsigned>(source(i)) < kSourceSize; }
  DEVICE bool has(int i) const { return kSize % kTile == 0 || first + i < kSize; }

  // The tap that joins a place in the tile to one in its reach, or -1.
  static DEVICE int tap(int place, int i) {
    const int found = kBackwards ? place + kPadding - (i - kBefore) * kStride : i - place * kStride;
    return found >= 0 && found < kTaps ? found : -1;
  }
};

template <int kBatch, int kChannels, int kWide, int kTaps, int kStride, bool kBackwards,  //
          int kHeight, int kSourceHeight, int kTileHeight, int kTop,                      //
          int kWidth, int kSourceWidth, int kTileWidth, int kLeft, int kWorkers>
struct Depthwise {
  using Down = Axis<kHeight, kSourceHeight, kTileHeight, kTaps, kStride, kTop, kBackwards>;
  using Across = Axis<kWidth, kSourceWidth, kTileWidth, kTaps, kStride, kLeft, kBackwards>;
  using Pixel = Floats<kWide>;
  static constexpr int kTiles = kBatch * Down::kTiles * Across::kTiles;

  static DEVICE unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
  static DEVICE int channel() { return thread() % (kChannels / kWide) * kWide; }
  static DEVICE int worker() { return thread() / (kChannels / kWide); }

  struct Tile {
    i64 picture;
    Down down;
    Across across;

    DEVICE explicit Tile(int number)
        : picture(number / (Down::kTiles * Across::kTiles)),
          down{number / Across::kTiles % Down::kTiles * kTileHeight},
          across{number % Across::kTiles * kTileWidth} {}

    // Those within the picture, with their places in its array.
    DEVICE void each_pixel(auto work) const {
      const i64 corner = ((picture * kHeight + down.first) * kWidth + across.first) * kChannels + channel();
      EACH(y, kTileHeight) EACH(x, kTileWidth) {
        if (down.has(y) && across.has(x)) work(y, x, corner + (y * kWidth + x) * kChannels);
      }
    }

    // Calls work(y, x, tap, channel, value) for each value of the source that a tap joins to a pixel.
    DEVICE void each_product(auto source, auto work) const {
      source += ((picture * kSourceHeight + down.source(0)) * kSourceWidth + across.source(0)) * kChannels +
                channel();
      EACH(row, Down::kReach) {
        Pixel line[Across::kReach]{};
        EACH(column, Across::kReach) {
          if (down.has_source(row) && across.has_source(column))
            line[column] = load<kWide>(source + (row * kSourceWidth + column) * kChannels);
        }
        EACH(y, kTileHeight) {
          if (Down::tap(y, row) < 0) continue;
          EACH(column, Across::kReach) EACH(x, kTileWidth) {
            if (Across::tap(x, column) < 0) continue;
            EACH(i, kWide) work(y, x, Down::tap(y, row) * kTaps + Across::tap(x, column), i, line[column][i]);
          }
        }
      }
    }
  };

  // `weight` is [taps, taps, channels].
  static DEVICE void depthwise(auto source, auto weight, auto bias, auto result) {
    if (worker() >= kWorkers) return;
    const Tile tile(worker());
    Pixel taps[kTaps * kTaps];
    EACH(tap, kTaps * kTaps) taps[tap] = load<kWide>(weight + tap * kChannels + channel());
    Pixel start{};
    if constexpr (kIsGiven<decltype(bias)>) start = load<kWide>(bias + channel());
    Pixel sums[kTileHeight][kTileWidth];
    EACH(y, kTileHeight) EACH(x, kTileWidth) sums[y][x] = start;
    tile.each_product(
        source, [&](int y, int x, int tap, int i, float value) { sums[y][x][i] += taps[tap][i] * value; });
    tile.each_pixel([&](int y, int x, i64 at) { store(result + at, sums[y][x]); });
  }

  // `sums` is [kWorkers, taps, taps, channels].
  static DEVICE void depthwise_weight_grad(auto source, auto cotangent, float* sums) {
    if (worker() >= kWorkers) return;
    Pixel taps[kTaps * kTaps]{};
    for (int number = worker(); number < kTiles; number += kWorkers) {
      const Tile tile(number);
      Pixel dy[kTileHeight][kTileWidth]{};
      tile.each_pixel([&](int y, int x, i64 at) { dy[y][x] = load<kWide>(cotangent + at); });
      tile.each_product(
          source, [&](int y, int x, int tap, int i, float value) { taps[tap][i] += dy[y][x][i] * value; });
    }
    EACH(tap, kTaps * kTaps)
    store(sums + (worker() * kTaps * kTaps + tap) * kChannels + channel(), taps[tap]);
  }
};
