// Holds sculler's own kernels to the instruction set that ONEDNN_MAX_CPU_ISA holds oneDNN's to.

#include <hwy/targets.h>

#include "base/system.h"
#include "support/tensors.h"

namespace sculler::testing {
namespace {

constexpr int kSkipped = 77;

class InstructionLimit : public ::testing::Environment {
  void SetUp() override {
    caches_programs = !environment("XDG_CACHE_HOME").empty();
    const std::string limit = environment("ONEDNN_MAX_CPU_ISA");
    if (limit.empty()) return;
    const bool has_more = limit == "SSE41"  ? __builtin_cpu_supports("avx2")
                          : limit == "AVX2" ? __builtin_cpu_supports("avx512f")
                                            : __builtin_cpu_supports("avx512vnni");
    if (!has_more) {
      std::puts("skipped: the processor has no more than these instructions");
      std::exit(kSkipped);
    }
    hwy::DisableTargets((limit == "AVX512_CORE" ? 0 : HWY_AVX3) | (limit == "SSE41" ? HWY_AVX2 : 0));
  }
};

const auto* const kLimit = ::testing::AddGlobalTestEnvironment(new InstructionLimit);

}  // namespace
}  // namespace sculler::testing
