#include "base/system.h"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <future>
#include <vector>

namespace sculler {

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

void parallel_for(int64_t count, int threads, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  const auto drain = [&] {
    try {
      for (int64_t i = next++; i < count; i = next++) work(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (int i = 1; i < std::min<int64_t>(threads, count); ++i)
    others.push_back(std::async(std::launch::async, drain));
  drain();
  for (auto& other : others) other.get();
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::string cache_folder() {
  const std::string root = environment("XDG_CACHE_HOME");
  return (root.empty() ? environment("HOME") + "/.cache" : root) + "/sculler";
}

std::string own_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&own_folder), &library);
  const bool is_shared = std::string_view(library.dli_fname).find("libsculler.so") != std::string_view::npos;
  std::error_code ignored;
  return std::filesystem::canonical(is_shared ? library.dli_fname : "/proc/self/exe", ignored)
      .parent_path()
      .parent_path();
}

std::vector<std::string> wheel_folders() {
  const std::filesystem::path own = own_folder();
  std::vector<std::string> folders{own / "plugins"};
  std::error_code ignored;
  if (std::filesystem::exists(own / "py.typed", ignored)) folders.push_back(own.parent_path());
  // A release has no build beside it.
  if (!std::string_view(SCULLER_WHEELS).empty()) folders.emplace_back(SCULLER_WHEELS);
  return folders;
}

double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace sculler
