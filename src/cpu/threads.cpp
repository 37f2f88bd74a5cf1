#include "cpu/threads.h"

#include <omp.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/system.h"

namespace sculler::cpu {
namespace {

struct Cores {
  const int total = environment("OMP_NUM_THREADS").empty() ? usable_cores() : omp_get_max_threads();
  int free = total;
  int share = total;
  std::mutex mutex;
  std::condition_variable released;
};

Cores& cores() {
  static Cores instance;
  return instance;
}

}  // namespace

void share_cores(int devices) {
  const std::lock_guard lock(cores().mutex);
  cores().share = std::max(1, cores().total / devices);
}

CoreShare::CoreShare() {
  std::unique_lock lock(cores().mutex);
  cores().released.wait(lock, [] { return cores().free >= cores().share; });
  threads_ = cores().share;
  cores().free -= threads_;
  omp_set_num_threads(threads_);
}

CoreShare::~CoreShare() {
  const std::lock_guard lock(cores().mutex);
  cores().free += threads_;
  cores().released.notify_one();
}

int kernel_threads() { return omp_get_max_threads(); }

void for_each_chunk(int64_t count, const std::function<void(int64_t)>& work) {
  std::exception_ptr error;  // None may leave an OpenMP thread.
#pragma omp parallel for schedule(static) if (count > 1)
  for (int64_t chunk = 0; chunk < count; ++chunk) {
    try {
      work(chunk);
    } catch (...) {
#pragma omp critical
      error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
}

void run_on_spare_thread(std::function<void()> work) {
  struct Pool {
    std::mutex mutex;
    std::condition_variable filled;
    std::deque<std::function<void()>> tasks;
    size_t idle = 0;
  };
  static Pool& pool = *new Pool;  // Never destroyed: its threads outlive main.
  const std::lock_guard lock(pool.mutex);
  pool.tasks.push_back(std::move(work));
  pool.filled.notify_one();
  if (pool.idle >= pool.tasks.size()) return;
  ++pool.idle;
  std::thread([] {
    for (std::unique_lock held(pool.mutex); true; ++pool.idle) {
      pool.filled.wait(held, [] { return !pool.tasks.empty(); });
      const std::function<void()> task = std::move(pool.tasks.front());
      pool.tasks.pop_front();
      --pool.idle;
      held.unlock();
      task();
      held.lock();
    }
  }).detach();
}

}  // namespace sculler::cpu
