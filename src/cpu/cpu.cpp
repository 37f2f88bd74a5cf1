#include "cpu/cpu.h"

#include <malloc.h>

#include "cpu/kernel.h"
#include "cpu/threads.h"
#include "graph/window.h"
#include "lower/instruction.h"

namespace sculler::cpu {
namespace {

// Kernels allocate their scratch for each call, and fresh pages are slow. So the heap keeps what it has: one
// arena, nothing mapped on its own, nothing given back.
void keep_freed_memory() {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
}

// No kernel takes an array without elements.
lower::Lowering unless_empty(const lower::Lowering& lowering) {
  return [lowering](const graph::Node& node, const graph::Values& in) {
    const auto is_empty = [](const Tensor& x) { return element_count(x.dims()) == 0; };
    return std::ranges::any_of(in, is_empty) ? std::nullopt : lowering(node, in);
  };
}

}  // namespace

const Family& compute_family() {
  static const Family all = [] {
    Family merged;
    for (const Family& family : {convolution_family(), product_family(), channel_family(), row_family(),
                                 pool_family(), attention_family()}) {
      merged.kernels.merge(family.kernels);
      for (const auto& [kind, lowering] : family.overrides) merged.overrides[kind] = unless_empty(lowering);
    }
    return merged;
  }();
  return all;
}

const lower::Lowerings& overrides() { return compute_family().overrides; }

void prepare(int devices) {
  keep_freed_memory();
  share_cores(devices);
}

Dims to_settings(const graph::Window& window) {
  Dims settings;
  for (const auto& pair :
       {window.size, window.stride, window.pad_before, window.pad_after, window.dilation}) {
    settings.insert(settings.end(), pair.begin(), pair.end());
  }
  settings.push_back(window.groups);
  return settings;
}

graph::Window window_from(std::span<const int64_t> settings) {
  const auto pair = [&](int i) { return graph::Window::Pair{settings[2 * i], settings[2 * i + 1]}; };
  return {pair(0), pair(1), pair(2), pair(3), pair(4), settings[10]};
}

}  // namespace sculler::cpu
