#include "cpu/threads.h"

#include <omp.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "base/system.h"
#include "cpu/team.h"

namespace sculler::cpu {
namespace {

using TeamsBySize = std::multimap<int, Team>;

struct Cores {
  const int total = environment("OMP_NUM_THREADS").empty() ? usable_cores() : omp_get_max_threads();
  int free = total;
  int share = total;
  TeamsBySize idle;
  std::mutex mutex;
  std::condition_variable released;
};

Cores& cores() {
  static Cores& instance = *new Cores;  // Never destroyed: a device may still run at exit.
  return instance;
}

thread_local TeamsBySize::node_type held_team;

}  // namespace

void share_cores(int devices) {
  const std::lock_guard lock(cores().mutex);
  cores().share = std::max(1, cores().total / devices);
}

CoreShare::CoreShare() {
  std::unique_lock lock(cores().mutex);
  cores().released.wait(lock, [] { return cores().free >= cores().share; });
  if (!cores().idle.contains(cores().share)) cores().idle.emplace(cores().share, cores().share);
  held_team = cores().idle.extract(cores().share);
  cores().free -= kernel_threads();
  omp_set_num_threads(kernel_threads());  // For oneDNN.
}

CoreShare::~CoreShare() {
  const std::lock_guard lock(cores().mutex);
  cores().free += kernel_threads();
  cores().idle.insert(std::move(held_team));
  cores().released.notify_one();
}

int kernel_threads() { return held_team.key(); }

void for_each_chunk(int64_t count, const std::function<void(int64_t)>& work) {
  held_team.mapped().run(count, work);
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
