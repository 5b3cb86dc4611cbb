#include "core/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <limits>
#include <optional>
#include <thread>
#include <vector>

namespace glueball {
namespace {

bool runs_each_task_once(int64_t count) {
  std::vector<std::atomic<int>> runs(count);
  std::vector<std::atomic<int>> occupants(thread_count());
  std::atomic<bool> is_shared = false;
  parallel_tasks(count, [&](int64_t task, int thread) {
    if (occupants[thread]++ != 0) is_shared = true;
    ++runs[task];
    --occupants[thread];
  });
  return !is_shared && std::all_of(runs.begin(), runs.end(), [](auto& n) { return n == 1; });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (int64_t count = 0; count < 300; ++count) ASSERT_TRUE(runs_each_task_once(count)) << count;
}

TEST(ThreadPool, AllowsNestedAndConcurrentCalls) {
  std::atomic<int> failures = 0;
  const auto nest = [&] {
    for (int round = 0; round < 50; ++round) {
      parallel_tasks(5, [&](int64_t, int) { failures += runs_each_task_once(7) ? 0 : 1; });
    }
  };
  std::thread other(nest);
  nest();
  other.join();
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, RunsEachOfVeryManyTasksOnce) {
  for (const int64_t count : {255 * thread_count(), 255 * thread_count() + 1, 100'003}) {
    EXPECT_TRUE(runs_each_task_once(count)) << count;
  }
}

// Plain memory, so that ThreadSanitizer checks that each round follows the last.
TEST(ThreadPool, CallersThatComeAndGoGetTheirOwnResults) {
  std::atomic<int> failures = 0;
  const auto call = [&](int caller) {
    std::vector<int64_t> sums(40);
    for (int turn = 0; turn < 40; ++turn) {
      std::optional<TeamScope> team;
      if ((turn + caller) % 2 == 0) team.emplace();
      const int64_t count = 2 + (7 * turn + caller) % 39;
      std::ranges::fill(sums, 0);
      for (int64_t round = 0; round < 10; ++round) {
        parallel_tasks(count, [&](int64_t task, int) { sums[(task + round) % count] += round; });
      }
      failures += std::ranges::count(sums, 45) == count ? 0 : 1;
      team.reset();
      if (turn % 8 == caller) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  };
  for (const int count : {2, 3, thread_count() + 2}) {
    std::vector<std::thread> callers;
    callers.reserve(count);
    for (int caller = 0; caller < count; ++caller) callers.emplace_back(call, caller);
    for (std::thread& caller : callers) caller.join();
  }
  EXPECT_EQ(failures, 0);
}

// Each caller's two tasks wait for each other, which they can only do with a worker.
TEST(ThreadPool, GivesEachOfTwoCallersAWorker) {
  if (thread_count() < 4) GTEST_SKIP() << "needs OMP_NUM_THREADS=4";
  std::latch both_have_called(2);
  std::latch all_are_running(4);
  const auto call = [&] {
    const TeamScope team;
    both_have_called.arrive_and_wait();
    // Any share that was worked out for a larger crowd lapses.
    parallel_tasks(2, [](int64_t, int) {});
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    parallel_tasks(2, [&](int64_t, int) { all_are_running.arrive_and_wait(); });
  };
  std::thread other(call);
  call();
  other.join();
  EXPECT_TRUE(all_are_running.try_wait());
}

TEST(ThreadPool, WorksInAForkedChild) {
  ASSERT_TRUE(runs_each_task_once(64));
  const pid_t child = fork();
  if (child == 0) _exit(runs_each_task_once(64) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, WorkersFlushDenormalsOnlyWhenTheCallerDoes) {
  const auto count_flushed = [] {
    std::atomic<int> flushed = 0;
    parallel_tasks(2000, [&](int64_t, int) {
      const volatile float tiny = std::numeric_limits<float>::min();
      flushed += tiny / 4 == 0 ? 1 : 0;
    });
    return flushed.load();
  };
  {
    const FlushDenormals flush;
    EXPECT_EQ(count_flushed(), 2000);
  }
  EXPECT_EQ(count_flushed(), 0);
}

}  // namespace
}  // namespace glueball
