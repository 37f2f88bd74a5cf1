// Runs sculler's CUDA kernels on the CPU. The stub NVRTC passes their source on as PTX, and here it is
// compiled with emulator.h. Each buffer ends at a page that cannot be touched, and results start as NaN.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xla/ffi/api/ffi.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>

namespace {

namespace ffi = xla::ffi;

using Emulate = bool(void** arguments, unsigned across, unsigned down, unsigned threads, unsigned shared);

Emulate* compiled(std::string_view name, std::string_view kernel) {
  const std::string source = std::string(kernel) + "EMULATE(" + std::string(name) + ")\n";
  const std::string emulator = EMULATOR_FOLDER "/emulator.h";
  const auto written = std::filesystem::last_write_time(emulator).time_since_epoch().count();
  const std::string library =
      EMULATED_KERNELS "/" + std::to_string(std::hash<std::string>()(source + std::to_string(written)));
  if (!std::filesystem::exists(library)) {
    const std::string own = library + "." + std::to_string(getpid());
    std::filesystem::create_directories(EMULATED_KERNELS);
    std::ofstream(own + ".cpp") << source;
    // A GPU refuses an access that is not aligned. Linking with libstdc++ is slow, and no kernel needs it.
    const std::string command =
        COMPILER
        " -std=c++20 -shared -fPIC -fno-gnu-unique -Wl,-Bsymbolic -fsanitize=alignment "
        "-fsanitize-undefined-trap-on-error -I'" EMULATOR_FOLDER "' '" +
        own + ".cpp' -o '" + own + "' -nodefaultlibs -lm -lc -lgcc";
    if (std::system(command.c_str()) != 0) return nullptr;  // NOLINT(bugprone-command-processor)
    std::filesystem::remove(own + ".cpp");
    std::filesystem::rename(own, library);
  }
  return reinterpret_cast<Emulate*>(dlsym(dlopen(library.c_str(), RTLD_NOW), "emulate"));
}

std::shared_ptr<void> guarded(size_t bytes) {
  constexpr size_t kGuard = 1 << 20;
  const size_t rounded = (bytes + kGuard - 1) / kGuard * kGuard;
  const size_t whole = rounded + 2 * kGuard;
  auto* start = static_cast<char*>(mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + kGuard, rounded, PROT_READ | PROT_WRITE);
  return {std::memset(start + kGuard + rounded - bytes, 0xFF, bytes),
          [=](void* /*place*/) { munmap(start, whole); }};
}

ffi::Error run_kernel(ffi::RemainingArgs inputs, ffi::RemainingRets outputs, ffi::Dictionary launch) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  Emulate* emulate =
      compiled(*launch.get<std::string_view>("name"), *launch.get<std::string_view>("kernel_data"));
  if (emulate == nullptr) return ffi::Error::Internal("a kernel does not compile");

  std::vector<ffi::AnyBuffer> buffers;
  buffers.reserve(inputs.size() + outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) buffers.push_back(*inputs.get<ffi::AnyBuffer>(i));
  for (size_t i = 0; i < outputs.size(); ++i) buffers.push_back(**outputs.get<ffi::AnyBuffer>(i));
  std::vector<std::shared_ptr<void>> copies;
  std::vector<void*> arguments;
  for (const ffi::AnyBuffer& buffer : buffers) {
    arguments.push_back(copies.emplace_back(guarded(buffer.size_bytes())).get());
    if (arguments.size() <= inputs.size())
      std::memcpy(arguments.back(), buffer.untyped_data(), buffer.size_bytes());
  }
  const auto number = [&](const char* name) { return static_cast<unsigned>(*launch.get<int64_t>(name)); };
  if (!emulate(arguments.data(), number("grid_x"), number("grid_y"), number("block_x"),
               number("shared_mem_bytes")))
    return ffi::Error::Internal("a kernel wrote past its shared memory");
  for (size_t i = inputs.size(); i < buffers.size(); ++i)
    std::memcpy(buffers[i].untyped_data(), arguments[i], buffers[i].size_bytes());
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER(kHandler, run_kernel, ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs());

}  // namespace

void* kernel_handler() { return reinterpret_cast<void*>(kHandler); }
