#include "runtime/cuda_libraries.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <filesystem>

#include "base/errors.h"
#include "base/log.h"
#include "runtime/plugins.h"

namespace sculler {
namespace {

using LibraryVersion = std::array<int, 3>;

// The plugin and cuDNN later ask for a library by its name alone, and get the copy that is open.
void* open_nvidia_library(const std::string& folder, const std::string& file) {
  const std::string in_wheel = folder + "/lib/" + file;
  std::error_code absent;
  return dlopen((std::filesystem::exists(in_wheel, absent) ? in_wheel : file).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* require_library(Name name, const std::string& folder, const std::string& file) {
  void* library = open_nvidia_library(folder, file);
  if (library == nullptr) fail("{} does not open ({})", name, dlerror());
  return library;
}

// Properties 0 to 2 are the major version, the minor one and the patch.
LibraryVersion require_version(Name name, void* library, const char* getter, const LibraryVersion& least) {
  const auto property = reinterpret_cast<int (*)(int, int*)>(dlsym(library, getter));
  LibraryVersion version{};
  for (int part = 0; part < 3; ++part) {
    if (property == nullptr || property(part, &version[part]) != 0)
      fail("{} does not tell its version", name);
  }
  if (version < least)
    fail("{} is {}, and the plugin needs {} or later", name, fmt::join(version, "."), fmt::join(least, "."));
  return version;
}

void warn_of_blackwell(const CudaDriver& driver, const LibraryVersion& cublas) {
  const auto is_affected = [](const Gpu& gpu) { return gpu.capability >= 100 && gpu.capability < 120; };
  if (cublas >= LibraryVersion{12, 8} && cublas < LibraryVersion{13, 2} &&
      std::ranges::any_of(driver.gpus, is_affected)) {
    logging::warn("cuBLAS {} can corrupt results on this GPU; use 13.2 or later, which needs driver 580",
                  fmt::join(cublas, "."));
  }
}

}  // namespace

void check_cuda_driver(const CudaDriver& driver, const std::string& plugin) {
  std::error_code absent;
  // A bare name is for the loader to find.
  if (plugin.find('/') != std::string::npos && !std::filesystem::exists(plugin, absent))
    fail("{} is not there", plugin);
  // Where even the older release cannot run, no other plugin would help.
  for (const int release : {12, cuda_release_of(plugin).value_or(12)}) {
    if (const std::string objection = driver.objection_to(release); !objection.empty()) fail("{}", objection);
  }
  if (driver.gpus.empty()) fail("{}", driver.failure);
}

void* open_nvrtc(const std::string& plugin) {
  const int release = cuda_release_of(plugin).value_or(13);
  const std::string folder = nvidia_folder(plugin) + (release == 13 ? "/cu13" : "/cuda_nvrtc");
  // It asks for these by name alone, and some releases do not look beside itself.
  std::error_code absent;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder + "/lib", absent)) {
    if (file.filename().string().starts_with("libnvrtc-builtins.so"))
      open_nvidia_library(folder, file.filename());
  }
  return require_library("NVRTC", folder, fmt::format("libnvrtc.so.{}", release));
}

std::string open_cuda_libraries(const CudaDriver& driver, const std::string& plugin, bool needs_nccl) {
  std::string versions =
      fmt::format("{} for CUDA {}.{}", driver.file, driver.version / 1000, driver.version % 1000 / 10);
  const std::optional<int> release = cuda_release_of(plugin);
  // Another build has its own needs, and its own way to its libraries.
  if (!release) return versions;

  // Without it the plugin says only that it sees no GPUs.
  if (dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL) == nullptr)
    fail("the driver's NVML does not open ({}); a container needs NVIDIA's utility capability for it",
         dlerror());

  const std::string nvidia = nvidia_folder(plugin) + "/";
  const bool is_13 = release == 13;
  const auto from_toolkit = [&](Name name, const char* folder_in_12, Name stem) {
    return require_library(name, nvidia + (is_13 ? "cu13" : folder_in_12),
                           fmt::format("lib{}.so.{}", stem, *release));
  };
  from_toolkit("CUDA's runtime", "cuda_runtime", "cudart");
  open_nvrtc(plugin);
  // The least versions are those that JAX's wheels ask for.
  const LibraryVersion cublas = require_version("cuBLAS", from_toolkit("cuBLAS", "cublas", "cublas"),
                                                "cublasGetProperty", {*release, is_13 ? 0 : 1});
  const LibraryVersion cudnn =
      require_version("cuDNN", require_library("cuDNN", nvidia + "cudnn", "libcudnn.so.9"),
                      "cudnnGetProperty", is_13 ? LibraryVersion{9, 12} : LibraryVersion{9, 10, 2});
  if (needs_nccl) require_library("NCCL", nvidia + "nccl", "libnccl.so.2");
  warn_of_blackwell(driver, cublas);
  return fmt::format("{}, cuBLAS {}, cuDNN {}", versions, fmt::join(cublas, "."), fmt::join(cudnn, "."));
}

}  // namespace sculler
