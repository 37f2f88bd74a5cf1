#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "sculler/nn/activations.h"
#include "support/tensors.h"

namespace sculler::testing {
namespace {

int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

TEST(Workspace, KeepsOneCopyOfTheTemporariesApartFromTheHeap) {
  constexpr int64_t kRows = 1 << 20;
  constexpr int64_t kTemporary = kRows * 64 * sizeof(float);
  const auto spread_and_summed = [](const Tensors& in) {
    return Tensors{{"x", mean(silu(in["x"] + full({kRows, 64}, 1)), {0})}};
  };
  const Devices devices = cpu_devices();
  const Program program = jit(devices, spread_and_summed);
  const size_t heap_before = mallinfo2().arena;
  Buffers state = program(devices.replicate({{"x", Array(DType::f32, {64})}}));
  to_host(state);
  const int64_t after_one = resident_bytes();
  for (int launch = 0; launch < 5; ++launch) state = program(state);
  to_host(state);
  EXPECT_LT(resident_bytes() - after_one, kTemporary);
  EXPECT_LT(mallinfo2().arena, heap_before + kTemporary / 2);
}

}  // namespace
}  // namespace sculler::testing
