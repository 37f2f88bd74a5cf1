#include "runtime/nvrtc.h"

#include <re2/re2.h>

#include <map>
#include <mutex>

#include "base/errors.h"
#include "base/system.h"
#include "runtime/compile_cache.h"
#include "runtime/cuda_libraries.h"

namespace sculler {
namespace {

// `what` is "PTX" or "ProgramLog".
std::string text_of(void* library, void* program, Name what) {
  size_t size = 1;
  call_nvidia(library, fmt::format("nvrtcGet{}Size", what).c_str(), program, &size);
  std::string text(size, '\0');
  call_nvidia(library, fmt::format("nvrtcGet{}", what).c_str(), program, text.data());
  text.pop_back();
  return text;
}

std::string run_nvrtc(void* library, const std::string& source) {
  void* program = nullptr;
  if (call_nvidia(library, "nvrtcCreateProgram", &program, source.c_str(), "kernel.cu", 0, nullptr,
                  nullptr) != 0)
    fail("NVRTC does not start");
  const std::array options{"--gpu-architecture=compute_80", "--std=c++20",
                           "--device-as-default-execution-space"};
  const bool compiled = call_nvidia(library, "nvrtcCompileProgram", program, static_cast<int>(options.size()),
                                    options.data()) == 0;
  std::string text = text_of(library, program, compiled ? "PTX" : "ProgramLog");
  call_nvidia(library, "nvrtcDestroyProgram", &program);
  if (!compiled) fail("NVRTC: {}", text);
  // The driver compiles it further, and may be older than NVRTC. Nothing in it is newer than CUDA 12.0.
  RE2::Replace(&text, R"((?m)^\.version .*$)", ".version 8.0");
  return text;
}

std::string load_or_compile_ptx(void* library, bool uses_cache, const std::string& source) {
  int major = 0;
  int minor = 0;
  call_nvidia(library, "nvrtcVersion", &major, &minor);
  const std::string key = CompileCache::key({source, fmt::format("NVRTC {}.{}", major, minor)});
  const CompileCache cache(cache_folder() + "/kernels");
  if (const auto stored = uses_cache ? cache.find(key) : std::nullopt)
    return {reinterpret_cast<const char*>(stored->bytes().data()), stored->bytes().size()};
  std::string ptx = run_nvrtc(library, source);
  if (uses_cache) cache.store(key, std::as_bytes(std::span(ptx)));
  return ptx;
}

}  // namespace

std::string compile_to_ptx(const std::string& cuda_plugin, bool uses_cache, const std::string& source) {
  static std::mutex mutex;
  static std::map<std::string, std::string> known;
  const std::lock_guard lock(mutex);
  std::string& ptx = known[CompileCache::key({cuda_plugin, source})];
  if (ptx.empty()) ptx = load_or_compile_ptx(open_nvrtc(cuda_plugin), uses_cache, source);
  return ptx;
}

}  // namespace sculler
