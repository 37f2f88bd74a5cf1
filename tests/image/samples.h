#pragma once

#include <hwy/targets.h>

#include <fstream>
#include <sstream>

#include "image/transform.h"
#include "support/testing.h"

namespace sculler::testing {

inline std::string contents(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

/// Every `step`th file under a folder of the real data.
inline std::vector<std::string> some_files(const std::string& folder, size_t step = 1) {
  std::vector<std::string> all;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(real_data(folder))) {
    if (entry.is_regular_file()) all.push_back(entry.path());
  }
  std::ranges::sort(all);
  std::vector<std::string> some;
  for (size_t i = 0; i < all.size(); i += step) some.push_back(all[i]);
  return some;
}

inline Picture decode(std::string_view file, Picture::Reads reads = Picture::Reads::many) {
  return Picture::decode(std::as_bytes(std::span(file)), reads);
}

inline Array noise(int height, int width, int channels) {
  Array pixels(DType::u8, {height, width, channels});
  Random random(height);
  for (uint8_t& value : pixels.values<uint8_t>()) value = random.below(256);
  return pixels;
}

inline Array misaligned_copy(const Array& bytes) {
  Array copy = Array(DType::u8, {bytes.size() + 1}).rows(1, bytes.size());
  std::ranges::copy(bytes.bytes(), copy.bytes().begin());
  return copy;
}

struct Pipeline {
  Preprocessing input;
  std::optional<Augmentation> augmentation;

  std::vector<uint8_t> apply(const Picture& picture, uint64_t seed) const {
    std::vector<uint8_t> out(static_cast<size_t>(input.height) * input.width * input.channels);
    Transform(input, augmentation)(picture, Random(seed), out);
    return out;
  }
};

/// The instruction sets that the kernels are built for and this processor runs.
inline std::vector<int64_t> kernel_targets() {
  std::vector<int64_t> targets;
  for (const int64_t target : {HWY_AVX3_DL, HWY_AVX2, HWY_SSE4, HWY_NEON}) {
    if (hwy::SupportedTargets() & target) targets.push_back(target);
  }
  return targets;
}

/// Makes the kernels use one instruction set while it lives.
struct OnlyTarget {
  explicit OnlyTarget(int64_t target) { hwy::SetSupportedTargetsForTest(target); }
  OnlyTarget(const OnlyTarget&) = delete;
  OnlyTarget& operator=(const OnlyTarget&) = delete;
  ~OnlyTarget() { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace sculler::testing
