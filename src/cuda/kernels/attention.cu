// Attention among so few tokens that one head fits in shared memory. It reads the projection's own
// [batch, tokens, 3, heads, width], and writes its gradient likewise.
//
// A block has one head, and a warp has 16 rows at a time, which meet 16 columns at a time on the tensor
// cores. Scores are in powers of two.

// A lane's part of 16x16 values.
using Tile = Floats<8>;

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int row_of(int i) { return lane() / 4 + i / 2 % 2 * 8; }
DEVICE int column_of(int i) { return lane() % 4 * 2 + i % 2 + i / 4 * 8; }

// Four lanes share a row.
DEVICE float row_total(float x) {
  x += from_lane_xor(x, 1);
  return x + from_lane_xor(x, 2);
}

DEVICE float row_maximum(float x) {
  x = fmaxf(x, from_lane_xor(x, 1));
  return fmaxf(x, from_lane_xor(x, 2));
}

// The bias is [kPeriod, heads, tokens, tokens].
template <int kTokens, int kHeads, int kWidth, int kPeriod, i64 kScaleBits>
struct Attention {
  static constexpr int kPadded = (kTokens + 15) / 16 * 16;
  static constexpr int kParts = kWidth / 16;
  static constexpr int kFeatures = kHeads * kWidth;
  static constexpr int kSharedStride = kWidth + 8;  // Eight rows then lie in different banks.

  // 16 rows of a head: as a factor, and as sums.
  struct Rows {
    Pair at[kParts][4];
  };
  using Sums = Packed<Tile, kParts>;

  static DEVICE float scale() { return __longlong_as_double(kScaleBits); }

  // This block's head of an array whose tokens have kStride features.
  template <int kStride>
  static DEVICE auto own(auto array) {
    return array + static_cast<i64>(blockIdx.x / kHeads) * kTokens * kStride + blockIdx.x % kHeads * kWidth;
  }

  static DEVICE int within(int token) { return token < kTokens ? token : kTokens - 1; }

  // Starts to copy a head to one of the two halves of shared memory.
  template <int kStride, class T>
  static DEVICE const T* stage(const T* from, int half) {
    T* to = static_cast<T*>(shared_memory()) + half * kPadded * kSharedStride;
    for (int at = threadIdx.x * 8; at < kPadded * kWidth; at += blockDim.x * 8) {
      const int token = at / kWidth;
      start_copy(to + token * kSharedStride + at % kWidth, from + within(token) * kStride + at % kWidth,
                 token < kTokens);
    }
    return to;
  }

  template <int kStride>
  static DEVICE Rows read(auto from, int first) {
    Rows rows;
    EACH(part, kParts) EACH(i, 4) {
      const int place = within(first + row_of(2 * i)) * kStride + 16 * part + column_of(2 * i);
      rows.at[part][i] = *reinterpret_cast<const Pair*>(from + place);
    }
    return rows;
  }

  template <int kStride>
  static DEVICE void write(auto to, int first, const Sums& sums, float upper_factor, float lower_factor) {
    EACH(part, kParts) EACH(i, 4) {
      const int token = first + row_of(2 * i);
      const float factor = i % 2 == 0 ? upper_factor : lower_factor;
      if (token < kTokens) {
        store(to + token * kStride + 16 * part + column_of(2 * i),
              Floats<2>{sums[part][2 * i] * factor, sums[part][2 * i + 1] * factor});
      }
    }
  }

  // The product of each of `rows` with each of 16 staged tokens.
  template <class T>
  static DEVICE Tile products(const Rows& rows, const T* staged, int first) {
    Tile tile{};
    EACH(part, kParts) {
      Pair other[4];
      load_matrices(other, staged + (first + lane() % 8 + lane() / 16 * 8) * kSharedStride + 16 * part +
                               lane() / 8 % 2 * 8);
      EACH(half, 2) multiply_add(&tile[4 * half], rows.at[part], other + 2 * half, T{});
    }
    return tile;
  }

  // Adds 16 staged tokens to each row, in the shares that the tile has.
  template <class T>
  static DEVICE void mix(Sums& sums, const Tile& tile, const T* staged, int first) {
    Pair shares[4];
    EACH(i, 4) shares[i] = narrow(tile[2 * i], tile[2 * i + 1], T{});
    EACH(part, kParts) {
      Pair other[4];
      load_transposed_matrices(other,
                               staged + (first + lane() % 16) * kSharedStride + 16 * part + lane() / 16 * 8);
      EACH(half, 2) multiply_add(&sums[part][4 * half], shares, other + 2 * half, T{});
    }
  }

  static DEVICE float score(float product, auto bias, int query, int key) {
    if constexpr (kIsGiven<decltype(bias)>) {
      const int place = (blockIdx.x % (kPeriod * kHeads) * kTokens + within(query)) * kTokens + within(key);
      return (product * scale() + bias[place]) * kLog2E;
    }
    return product * (scale() * kLog2E);
  }

  static DEVICE void each_tile(auto work) {
    finish_copies();
    __syncthreads();
    for (int first = threadIdx.x / 32 * 16; first < kTokens; first += blockDim.x / 2) work(first);
  }

  // `totals` is [batch, heads, tokens]: the logarithm of what each row's softmax divides by.
  static DEVICE void attention(auto packed, auto bias, auto out, float* totals) {
    constexpr int kStride = 3 * kFeatures;
    constexpr int kAtOnce = 4;
    const auto* queries = own<kStride>(packed);
    const auto* keys = stage<kStride>(queries + kFeatures, 0);
    const auto* values = stage<kStride>(queries + 2 * kFeatures, 1);
    each_tile([&](int first) {
      const Rows query = read<kStride>(queries, first);
      Sums sums{};
      float highest[2]{-1e30F, -1e30F};
      float total[2]{};
      EACH(turn, (kPadded / 16 + kAtOnce - 1) / kAtOnce) {
        const auto each_column = [&](auto work) {
          EACH(j, kAtOnce) {
            if (16 * (turn * kAtOnce + j) < kTokens) work(j, 16 * (turn * kAtOnce + j));
          }
        };
        Tile scores[kAtOnce];
        float fade[2]{highest[0], highest[1]};
        each_column([&](int j, int column) {
          scores[j] = products(query, keys, column);
          EACH(i, 8) {
            scores[j][i] = score(scores[j][i], bias, first + row_of(i), column + column_of(i));
            if (column + 16 > kTokens && column + column_of(i) >= kTokens) scores[j][i] = -3e38F;
            highest[i / 2 % 2] = fmaxf(highest[i / 2 % 2], scores[j][i]);
          }
        });
        EACH(half, 2) {
          highest[half] = row_maximum(highest[half]);
          fade[half] = fast_exp2(fade[half] - highest[half]);
          total[half] *= fade[half];
        }
        if (turn > 0) EACH(part, kParts) EACH(i, 8) sums[part][i] *= fade[i / 2 % 2];
        each_column([&](int j, int column) {
          EACH(i, 8) total[i / 2 % 2] += scores[j][i] = fast_exp2(scores[j][i] - highest[i / 2 % 2]);
          mix(sums, scores[j], values, column);
        });
      }
      EACH(half, 2) {
        total[half] = row_total(total[half]);
        const int token = first + row_of(2 * half);
        if (token < kTokens && lane() % 4 == 0)
          totals[static_cast<i64>(blockIdx.x) * kTokens + token] = highest[half] + log2f(total[half]);
      }
      write<kFeatures>(own<kFeatures>(out), first, sums, 1 / total[0], 1 / total[1]);
    });
  }

  // First the rows are queries, and then keys, so that no sum is shared between warps and runs repeat.
  // `d_scores` is [batch, heads, tokens, tokens].
  template <class T>
  static DEVICE void attention_grad(const T* packed, auto bias, const T* out, const float* totals,
                                    const T* d_out, T* d_packed, auto d_scores) {
    constexpr int kStride = 3 * kFeatures;
    packed = own<kStride>(packed);
    d_packed = own<kStride>(d_packed);
    d_out = own<kFeatures>(d_out);
    // For each query, its total, and the mean of its shares' cotangents.
    auto* noted =
        reinterpret_cast<Floats<2>*>(static_cast<T*>(shared_memory()) + 2 * kPadded * kSharedStride);

    const T* keys = stage<kStride>(packed + kFeatures, 0);
    const T* values = stage<kStride>(packed + 2 * kFeatures, 1);
    each_tile([&](int first) {
      const Rows query = read<kStride>(packed, first);
      const Rows cotangent = read<kFeatures>(d_out, first);
      const Rows result = read<kFeatures>(own<kFeatures>(out), first);
      float total[2];
      float mean[2]{};
      EACH(part, kParts) EACH(i, 8) {
        mean[i / 2 % 2] +=
            half_of<T>(cotangent.at[part][i / 2], i % 2) * half_of<T>(result.at[part][i / 2], i % 2);
      }
      EACH(half, 2) {
        const int token = first + row_of(2 * half);
        total[half] = token < kTokens ? totals[static_cast<i64>(blockIdx.x) * kTokens + token] : 3e38F;
        mean[half] = row_total(mean[half]);
        if (lane() % 4 == 0) noted[token] = {total[half], mean[half]};
      }
      Sums d_query{};
#pragma unroll 1
      for (int column = 0; column < kTokens; column += 16) {
        const Tile scores = products(query, keys, column);
        Tile d = products(cotangent, values, column);
        EACH(i, 8) {
          const int token = first + row_of(i);
          const int key = column + column_of(i);
          // No share is above 1, and so that of a key of zeros cannot overflow.
          d[i] = fast_exp2(fminf(score(scores[i], bias, token, key) - total[i / 2 % 2], 0)) *
                 (d[i] - mean[i / 2 % 2]);
          if constexpr (kIsGiven<decltype(d_scores)>) {
            if (token < kTokens && key < kTokens)
              store(d_scores + (static_cast<i64>(blockIdx.x) * kTokens + token) * kTokens + key,
                    Floats<1>{d[i]});
          }
        }
        mix(d_query, d, keys, column);
      }
      write<kStride>(d_packed, first, d_query, scale(), scale());
    });

    __syncthreads();
    const T* queries = stage<kStride>(packed, 0);
    const T* cotangents = stage<kFeatures>(d_out, 1);
    each_tile([&](int first) {
      const Rows key = read<kStride>(packed + kFeatures, first);
      const Rows value = read<kStride>(packed + 2 * kFeatures, first);
      Sums d_key{};
      Sums d_value{};
#pragma unroll 1
      for (int column = 0; column < kTokens; column += 16) {
        Tile shares = products(key, queries, column);
        Tile d = products(value, cotangents, column);
        EACH(i, 8) {
          const Floats<2> query = noted[column + column_of(i)];
          shares[i] = fast_exp2(score(shares[i], bias, column + column_of(i), first + row_of(i)) - query[0]);
          d[i] = shares[i] * (d[i] - query[1]);
        }
        mix(d_value, shares, cotangents, column);
        mix(d_key, d, queries, column);
      }
      write<kStride>(d_packed + kFeatures, first, d_key, scale(), scale());
      write<kStride>(d_packed + 2 * kFeatures, first, d_value, 1, 1);
    });
  }
};
