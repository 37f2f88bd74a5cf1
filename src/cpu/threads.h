#pragma once

#include <cstdint>
#include <functional>

namespace sculler::cpu {

/// Divides the cores (or OMP_NUM_THREADS) between virtual devices.
void share_cores(int devices);

/// Waits for one device's share of the cores, and gives it to this thread's kernel while it lives. XLA
/// starts independent kernels side by side, which would otherwise each take every core.
class CoreShare {
 public:
  CoreShare();
  CoreShare(const CoreShare&) = delete;
  CoreShare& operator=(const CoreShare&) = delete;
  ~CoreShare();
};

/// The threads of the share that this thread holds.
int kernel_threads();

/// Calls `work` with 0 to count - 1 on those threads. `work` may call neither this nor `kernel_threads`.
void for_each_chunk(int64_t count, const std::function<void(int64_t)>& work);

/// Starts `work` at once, on a thread that is kept for later work.
void run_on_spare_thread(std::function<void()> work);

}  // namespace sculler::cpu
