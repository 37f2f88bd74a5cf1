#include "cpu/team.h"

#include <utility>

namespace sculler::cpu {
namespace {

// The others take over from a thread that is late, or has lost its core to the loader.
constexpr int64_t kPiecesForEachThread = 4;

// Most gaps between kernels are shorter, and waking a thread is slow.
constexpr std::chrono::microseconds kLongestSpin{200};

}  // namespace

Team::Team(int size) : size_(size) {
  while (std::ssize(helpers_) + 1 < size) {
    helpers_.emplace_back([this](const std::stop_token& stop) {
      const std::stop_callback wake(stop, [this] { announce(started_); });
      while (!stop.stop_requested()) {
        wait_until([&] { return unclaimed_ > 0 || stop.stop_requested(); }, started_);
        take_pieces();
      }
    });
  }
}

void Team::run(int64_t count, const std::function<void(int64_t)>& work) {
  work_ = &work;
  count_ = count;
  unclaimed_ = unfinished_ = pieces_ = std::min(count, kPiecesForEachThread * size_);
  if (count > 1) announce(started_);
  take_pieces();
  wait_until([this] { return unfinished_ == 0; }, finished_);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Team::take_pieces() {
  for (int64_t left = 0; (left = unclaimed_--) > 0;) {
    const int64_t piece = pieces_ - left;
    try {
      for (int64_t i = count_ * piece / pieces_, end = count_ * (piece + 1) / pieces_; i < end; ++i)
        (*work_)(i);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
    if (--unfinished_ == 0) announce(finished_);
  }
}

void Team::wait_until(const std::function<bool()>& is_ready, std::condition_variable& change) {
  using Clock = std::chrono::steady_clock;
  for (auto awake_since = Clock::now(); !is_ready();) {
    if (Clock::now() - awake_since < kLongestSpin) {
      std::this_thread::yield();
      continue;
    }
    std::unique_lock lock(mutex_);
    // A thread that wakes too late for one kernel stays awake for the next.
    if (!is_ready()) change.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
    awake_since = Clock::now();
  }
}

void Team::announce(std::condition_variable& change) {
  // A thread that has just found nothing ready holds the lock until it sleeps.
  {
    const std::lock_guard lock(mutex_);
  }
  change.notify_all();
}

}  // namespace sculler::cpu
