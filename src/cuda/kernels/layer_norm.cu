// Layer norm of [rows, channels]. kLanes threads of one warp hold a row in their registers.

template <i64 kRows, int kChannels, int kGroups, int kLanes, i64 kEpsBits>
struct LayerNorm {
  static constexpr int kRuns = (kChannels + kLanes * kRun - 1) / (kLanes * kRun);
  using Row = Packed<Run, kRuns>;

  static DEVICE int channel(int run) { return (run * kLanes + threadIdx.x % kLanes) * kRun; }
  static DEVICE bool has(int run) {
    return (run + 1) * kLanes * kRun <= kChannels || channel(run) < kChannels;
  }

  // Zeros fill it out. Past the end it gives the last row, since loads behind a test would wait for each
  // other.
  static DEVICE Row read(auto from, i64 row) {
    const i64 start = (is_real(row) ? row : kRows - 1) * kChannels;
    Row values{};
    EACH(run, kRuns) {
      if (has(run)) values[run] = run_or(from, start + channel(run), 0);
    }
    return values;
  }

  static DEVICE bool is_real(i64 row) { return kRows % kGroups == 0 || row < kRows; }

  static DEVICE void write(auto to, i64 row, const Row& values) {
    EACH(run, kRuns) {
      if (has(run) && is_real(row)) store(to + row * kChannels + channel(run), values[run]);
    }
  }

  static DEVICE void each(auto work) { EACH(run, kRuns) EACH(i, kRun) work(run, i); }

  static DEVICE float mean(auto term) {
    float total = 0;
    each([&](int run, int i) { total += term(run, i); });
    EACH(step, 5) {
      if (1 << step < kLanes) total += from_lane_xor(total, 1 << step);
    }
    return total * (1.0F / kChannels);
  }

  // Returns what it multiplied by.
  static DEVICE float standardize(Row& x) {
    const float centre = mean([&](int run, int i) { return x[run][i]; });
    each([&](int run, int i) { x[run][i] = has(run) ? x[run][i] - centre : 0; });
    const float variance = mean([&](int run, int i) { return x[run][i] * x[run][i]; });
    const float factor = rsqrtf(variance + static_cast<float>(__longlong_as_double(kEpsBits)));
    each([&](int run, int i) { x[run][i] *= factor; });
    return factor;
  }

  // A warp's groups take as many turns, since they exchange values together.
  static DEVICE void each_row(auto work) {
    for (i64 first = blockIdx.x * kGroups; first < kRows; first += gridDim.x * kGroups)
      work(first + threadIdx.x / kLanes);
  }

  // With a branch, it is the norm of their sum.
  static DEVICE void layer_norm(auto x, const float* weight, const float* bias, auto branch, auto y,
                                auto sum) {
    each_row([&](i64 row) {
      Row values = read(x, row);
      if constexpr (kIsGiven<decltype(branch)>) {
        const Row added = read(branch, row);
        each([&](int run, int i) { values[run][i] += added[run][i]; });
        write(sum, row, values);
      }
      standardize(values);
      const Row weights = read(weight, 0), biases = read(bias, 0);
      each([&](int run, int i) { values[run][i] = values[run][i] * weights[run][i] + biases[run][i]; });
      write(y, row, values);
    });
  }

  // `other_dx` is x's cotangent by another path. `sums` is [blocks, 3, channels]: the gradients of the weight
  // and the bias, and the sum of dx, which is the gradient of a bias before the norm.
  static DEVICE void layer_norm_grad(auto x, const float* weight, auto dy, auto other_dx, auto dx,
                                     float* sums) {
    Row totals[3]{};
    each_row([&](i64 row) {
      Row values = read(x, row);
      Row d = read(dy, row);
      const Row other = read(other_dx, row), weights = read(weight, 0);
      const float factor = standardize(values);
      if (!is_real(row)) d = {};
      each([&](int run, int i) {
        totals[0][run][i] += d[run][i] * values[run][i];
        totals[1][run][i] += d[run][i];
        d[run][i] *= weights[run][i];
      });
      const float offset = mean([&](int run, int i) { return d[run][i]; });
      const float slope = mean([&](int run, int i) { return d[run][i] * values[run][i]; });
      if (!is_real(row)) return;
      each([&](int run, int i) {
        d[run][i] = (d[run][i] - offset - values[run][i] * slope) * factor + other[run][i];
        totals[2][run][i] += d[run][i];
      });
      write(dx, row, d);
    });
    EACH(which, 3) EACH(run, kRuns) {
      const int start = run * kLanes * kRun;
      write_block_total<kGroups, kLanes>(
          totals[which][run], sums + (blockIdx.x * 3 + which) * kChannels + start, kChannels - start);
    }
  }
};
