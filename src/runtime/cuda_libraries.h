#pragma once

#include "runtime/cuda_driver.h"

namespace sculler {

/// Throws unless a plugin is there, and the driver has GPUs and can run it.
void check_cuda_driver(const CudaDriver& driver, const std::string& plugin);

/// The handle of a plugin's NVRTC, which needs no GPU. It throws if that does not open.
void* open_nvrtc(const std::string& plugin);

/// Opens the libraries that a plugin would otherwise first miss in the middle of a compile, and throws if one
/// is absent or too old. Returns their versions and the driver's. Only several GPUs need NCCL.
std::string open_cuda_libraries(const CudaDriver& driver, const std::string& plugin, bool needs_nccl);

}  // namespace sculler
