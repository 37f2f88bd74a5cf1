#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "base/errors.h"

namespace sculler {

/// Calls a function of the driver or of one of NVIDIA's libraries, and returns its status.
template <class... Args>
int call_nvidia(void* library, const char* name, Args... args) {
  const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(library, name));
  if (function == nullptr) fail("NVIDIA's library has no {}", name);
  return function(args...);
}

struct Gpu {
  std::string uuid;    ///< In hexadecimal. Each MIG instance has its own.
  int capability = 0;  ///< 90 for compute capability 9.0.
  int multiprocessors = 0;
};

/// What NVIDIA's driver tells this process.
struct CudaDriver {
  int version = 0;          ///< The newest CUDA that it runs, as 12080 for 12.8. 0 without a driver.
  std::string file{};       ///< Its library, whose name ends in the driver's own version.
  std::vector<Gpu> gpus{};  ///< By ordinal, after whatever a container or CUDA_VISIBLE_DEVICES hides.
  std::string failure{};    ///< Why there are none.

  /// Why a major release of CUDA cannot run here, or "". With no driver, nothing speaks against any.
  std::string objection_to(int release) const;
};

/// Asks libcuda, which takes no memory on any GPU. It never throws.
CudaDriver ask_cuda_driver();

}  // namespace sculler
