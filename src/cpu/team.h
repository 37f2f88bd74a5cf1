#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace sculler::cpu {

/// Threads that help whichever thread calls `run`. XLA calls kernels from each of its threads in turn, and
/// OpenMP would keep a team for every one of them, and wake it for every kernel.
class Team {
 public:
  /// `size` includes the caller. The helpers flush denormals if it does, as all of XLA's threads do.
  explicit Team(int size);

  /// Calls `work` with 0 to count - 1, and throws one of its errors. One thread may call this at a time.
  void run(int64_t count, const std::function<void(int64_t)>& work);

 private:
  void take_pieces();
  void wait_until(const std::function<bool()>& is_ready, std::condition_variable& change);
  void announce(std::condition_variable& change);

  int size_;

  // A thread reads these only while it holds a piece.
  const std::function<void(int64_t)>* work_ = nullptr;
  int64_t count_ = 0;
  int64_t pieces_ = 0;

  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;

  std::mutex mutex_;
  std::exception_ptr error_;
  std::condition_variable started_;
  std::condition_variable finished_;
  std::vector<std::jthread> helpers_;
};

}  // namespace sculler::cpu
