#include "runtime/cuda_driver.h"

#include <fmt/format.h>

#include <array>
#include <filesystem>

namespace sculler {
namespace {

// Values of CUdevice_attribute.
constexpr int kMultiprocessors = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

template <class... Args>
void call_driver(void* library, const char* name, Args... args) {
  const int status = call_nvidia(library, name, args...);
  if (status == 0) return;
  const char* text = nullptr;
  if (const auto explain = reinterpret_cast<int (*)(int, const char**)>(dlsym(library, "cuGetErrorString")))
    explain(status, &text);
  fail("NVIDIA's driver answers {} with error {} ({})", name, status, text == nullptr ? "unknown" : text);
}

Gpu gpu_at(void* library, int ordinal) {
  int device = 0;
  int major = 0;
  int minor = 0;
  int multiprocessors = 0;
  std::array<unsigned char, 16> uuid{};
  call_driver(library, "cuDeviceGet", &device, ordinal);
  // The first version gives all the MIG instances of a card the same one.
  call_driver(library, "cuDeviceGetUuid_v2", uuid.data(), device);
  call_driver(library, "cuDeviceGetAttribute", &major, kCapabilityMajor, device);
  call_driver(library, "cuDeviceGetAttribute", &minor, kCapabilityMinor, device);
  call_driver(library, "cuDeviceGetAttribute", &multiprocessors, kMultiprocessors, device);
  return {fmt::format("{:02x}", fmt::join(uuid, "")), 10 * major + minor, multiprocessors};
}

std::string driver_file(void* library) {
  Dl_info found{};
  if (dladdr(dlsym(library, "cuInit"), &found) == 0) return "";
  std::error_code gone;
  return std::filesystem::canonical(found.dli_fname, gone).filename();
}

}  // namespace

std::string CudaDriver::objection_to(int release) const {
  const bool is_13 = release == 13;
  if (version > 0 && version < 1000 * release) {
    return fmt::format("CUDA {} needs NVIDIA's driver {} or later, and this one runs only CUDA {}.{}",
                       release, is_13 ? 580 : 525, version / 1000, version % 1000 / 10);
  }
  const int least = is_13 ? 75 : 52;
  for (const Gpu& gpu : gpus) {
    if (gpu.capability < least) {
      return fmt::format("CUDA {} needs compute capability {:.1f}, and a GPU here has {:.1f}", release,
                         least / 10.0, gpu.capability / 10.0);
    }
  }
  return "";
}

CudaDriver ask_cuda_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {.failure = fmt::format("NVIDIA's driver was not found ({})", dlerror())};
  CudaDriver driver{.file = driver_file(library)};
  try {
    call_driver(library, "cuDriverGetVersion", &driver.version);
    call_driver(library, "cuInit", 0U);
    int count = 0;
    call_driver(library, "cuDeviceGetCount", &count);
    if (count == 0) fail("NVIDIA's driver counts no GPUs");
    for (int ordinal = 0; ordinal < count; ++ordinal) driver.gpus.push_back(gpu_at(library, ordinal));
  } catch (const Error& error) {
    driver.gpus.clear();
    driver.failure = error.what();
  }
  return driver;
}

}  // namespace sculler
