#include <unistd.h>

#include <set>

#include "cpu/team.h"
#include "cpu/threads.h"
#include "support/testing.h"

namespace sculler::testing {
namespace {

using namespace std::chrono_literals;

// The ids of the threads that took part. No chunk ends until `threads` of them have begun.
template <class Run>
std::set<pid_t> meeting_of(int threads, const Run& run) {
  std::mutex mutex;
  std::condition_variable joined;
  std::set<pid_t> ids;
  run(threads, [&](int64_t /*chunk*/) {
    std::unique_lock lock(mutex);
    ids.insert(gettid());
    joined.notify_all();
    joined.wait_for(lock, 10s, [&] { return std::ssize(ids) == threads; });
  });
  return ids;
}

TEST(Team, DoesEachChunkOnce) {
  for (const int size : {1, 2, 7}) {
    cpu::Team team(size);
    for (int count = 0; count < 300; ++count) {
      std::vector<int> visits(count);
      team.run(count, [&](int64_t chunk) { ++visits[chunk]; });
      ASSERT_EQ(visits, std::vector(count, 1)) << size << " threads";
    }
  }
}

TEST(Team, WakesEveryThreadAfterAPause) {
  cpu::Team team(5);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(20ms);
    EXPECT_EQ(meeting_of(5, std::bind_front(&cpu::Team::run, &team)).size(), 5);
  }
}

TEST(Team, WaitsForASlowHelperAndThrowsItsErrorOnce) {
  cpu::Team team(2);
  const auto with_a_late_failure = [&, caller = gettid()](int count, const auto& meet) {
    team.run(count, [&](int64_t chunk) {
      meet(chunk);
      if (gettid() == caller) return;
      std::this_thread::sleep_for(20ms);
      throw std::bad_alloc();
    });
  };
  EXPECT_THROW(meeting_of(2, with_a_late_failure), std::bad_alloc);
  EXPECT_NO_THROW(team.run(2, [](int64_t /*chunk*/) {}));
}

TEST(Team, IsTheSameForKernelsThatComeFromDifferentThreads) {
  cpu::share_cores(1);
  std::set<std::set<pid_t>> teams;
  for (int caller = 0; caller < 4; ++caller) {
    std::thread([&] {
      const cpu::CoreShare share;
      std::set helpers = meeting_of(cpu::kernel_threads(), cpu::for_each_chunk);
      helpers.erase(gettid());
      teams.insert(helpers);
    }).join();
  }
  EXPECT_EQ(teams.size(), 1);
}

}  // namespace
}  // namespace sculler::testing
