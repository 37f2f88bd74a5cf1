// The passes of graph/batch_norm.h over [rows, channels], with an activation and a residual on the way. A
// thread keeps to one run of channels. Sums are left as [blocks, 2, channels].

// As in channels.cpp.
enum Activation { kNone, kRelu, kRelu6, kHardSwish, kSilu, kGelu };

struct Activated {
  float value;
  float slope;
};

template <int kActivation>
DEVICE Activated activate(float z) {
  if constexpr (kActivation == kRelu) return {larger(z, 0), z > 0 ? 1.0F : 0.0F};
  if constexpr (kActivation == kRelu6) return {-larger(-larger(z, 0), -6), z > 0 && z < 6 ? 1.0F : 0.0F};
  if constexpr (kActivation == kHardSwish) {
    const float gate = fminf(fmaxf(z + 3, 0), 6) * (1.0F / 6);
    return {z * gate, z > -3 && z < 3 ? gate + z * (1.0F / 6) : gate};
  }
  if constexpr (kActivation == kSilu) {
    const float gate = fast_reciprocal(1 + fast_exp2(-kLog2E * z));
    return {z * gate, gate + z * gate * (1 - gate)};
  }
  if constexpr (kActivation == kGelu) {
    // Abramowitz and Stegun's 26.2.17, which is within 7.5e-8.
    const float density = 0.3989422804F * fast_exp2(-0.5F * kLog2E * z * z);
    const float t = fast_reciprocal(1 + 0.2316419F * fabsf(z));
    const float tail =
        density * t *
        (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
    const float gate = z > 0 ? 1 - tail : tail;
    return {z * gate, gate + z * density};
  }
  return {z, 1};
}

template <i64 kRows, int kChannels, int kGroups, int kLanes, int kActivation>
struct Channels {
  static DEVICE int channel() { return (blockIdx.x * kLanes + threadIdx.x % kLanes) * kRun; }

  // Sums run backwards. They begin with what the last kernel left in the cache, and leave there what the next
  // one begins with.
  template <bool kBackwards>
  static DEVICE void each_row(auto work) {
    if (channel() >= kChannels) return;
    const auto work_on = [&](i64 row) { work((kBackwards ? kRows - 1 - row : row) * kChannels + channel()); };
    const int step = gridDim.y * kGroups;
    i64 row = blockIdx.y * kGroups + threadIdx.x / kLanes;
    // With no test between them, four rows' loads are under way at once.
    for (; row + 3 * step < kRows; row += 4 * step) EACH(i, 4) work_on(row + i * step);
    for (; row < kRows; row += step) work_on(row);
  }

  static DEVICE Run vector(auto from, float otherwise) {
    return run_or(from, channel() % kChannels, otherwise);
  }

  static DEVICE void write_sums(const Run& first, const Run& second, float* sums) {
    const int start = blockIdx.x * kLanes * kRun;
    float* own = sums + blockIdx.y * 2 * kChannels + start;
    write_block_total<kGroups, kLanes>(first, own, kChannels - start);
    write_block_total<kGroups, kLanes>(second, own + kChannels, kChannels - start);
  }

  // The sums of x and of its squares.
  static DEVICE void moments(auto x, float* sums) {
    Run total{};
    Run squares{};
    each_row<true>([&](i64 at) {
      const Run in = load<kRun>(x + at);
      EACH(i, kRun) {
        total[i] += in[i];
        squares[i] += in[i] * in[i];
      }
    });
    write_sums(total, squares, sums);
  }

  // A bit of `signs` tells the backward pass whether an element of y is positive.
  static DEVICE void affine(auto x, auto mean, auto scale, auto shift, auto residual, auto y, auto signs) {
    const Run means = vector(mean, 0), scales = vector(scale, 1), shifts = vector(shift, 0);
    each_row<false>([&](i64 at) {
      Run z = load<kRun>(x + at);
      const Run added = run_or(residual, at, -0.0F);
      unsigned bits = 0;
      EACH(i, kRun) {
        if constexpr (kIsGiven<decltype(mean)>) z[i] = fmaf(z[i] - means[i], scales[i], shifts[i]) + added[i];
        bits |= (z[i] > 0) << i;
        z[i] = activate<kActivation>(z[i]).value;
      }
      store(y + at, z);
      if constexpr (kIsGiven<decltype(signs)>) signs[at / kRun] = bits;
    });
  }

  // With dz the cotangent before the activation, the sums of dz and of dz * (x - mean).
  static DEVICE void sums(auto x, auto mean, auto scale, auto shift, auto dy, auto more_dy, auto signs,
                          float* sums, auto dz) {
    const Run means = vector(mean, 0), scales = vector(scale, 1), shifts = vector(shift, 0);
    Run total{};
    Run moment{};
    each_row<true>([&](i64 at) {
      const Run in = load<kRun>(x + at);
      const Run more = run_or(more_dy, at, -0.0F);
      Run d = load<kRun>(dy + at);
      EACH(i, kRun) {
        const float centred = in[i] - means[i];
        d[i] += more[i];
        if constexpr (kIsGiven<decltype(signs)>) {
          d[i] = signs[at / kRun] >> i & 1 ? d[i] : 0;
        } else {
          d[i] *= activate<kActivation>(fmaf(centred, scales[i], shifts[i])).slope;
        }
        total[i] += d[i];
        moment[i] += d[i] * centred;
      }
      if constexpr (kIsGiven<decltype(dz)>) store(dz + at, d);
    });
    write_sums(total, moment, sums);
  }

  static DEVICE void input_grad(auto x, auto mean, auto scale, auto shift, auto dy, auto slope, auto offset,
                                auto dx) {
    const Run means = vector(mean, 0), scales = vector(scale, 1), shifts = vector(shift, 0);
    const Run slopes = vector(slope, 0), offsets = vector(offset, 0);
    each_row<false>([&](i64 at) {
      const Run in = load<kRun>(x + at);
      Run d = load<kRun>(dy + at);
      EACH(i, kRun) {
        const float centred = in[i] - means[i];
        const float dz = d[i] * activate<kActivation>(fmaf(centred, scales[i], shifts[i])).slope;
        d[i] = dz * scales[i] + centred * slopes[i] + offsets[i];
      }
      store(dx + at, d);
    });
  }
};
