#include "core/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <limits>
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
