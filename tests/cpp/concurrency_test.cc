// Threads that share the engine with no lock of their own. The `thread` preset checks these.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <set>
#include <thread>

#include "arrays.h"
#include "core/host_allocator.h"
#include "core/locks.h"
#include "core/profiler.h"
#include "core/thread_pool.h"
#include "glueball/compiled_function.h"
#include "glueball/operator.h"
#include "primitives/random_state.h"

namespace glueball::testing {
namespace {

constexpr int kThreads = 8;

// `work(thread)` on each thread, all started at one moment.
void together(const std::function<void(int)>& work) {
  std::barrier gate(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      gate.arrive_and_wait();
      work(thread);
    });
  }
}

bool succeeds_in_a_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);  // a hang is then a failure
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

// (images, filters, gamma, beta, mean, variance, weights) -> scores.
ArrayList network(Arrays in) {
  const Array features = call("Convolution", {in[0], in[1]},
                              {{"kernel", {3, 3}}, {"num_filter", 16}, {"no_bias", true}})[0];
  const Array normal = call("BatchNorm", {features, in[2], in[3], in[4], in[5]})[0];
  return call("FullyConnected", {call("tanh", {normal})[0], in[6]},
              {{"num_hidden", 4}, {"no_bias", true}});
}

ArrayList network_inputs() {
  return {Array(),
          as_parameter(random_floats({16, 8, 3, 3}, 1)),
          as_parameter(random_floats({16}, 2)),
          as_parameter(random_floats({16}, 3)),
          as_parameter(random_floats({16}, 4)),
          as_parameter(floats(std::vector<float>(16, 20), {16})),
          as_parameter(random_floats({4, 256}, 5))};
}

ArrayList with_images(ArrayList inputs, int seed) {
  inputs[0] = random_floats({1 + seed % 3, 8, 6, 6}, seed);
  return inputs;
}

TEST(Threads, ShareWeightsAndAFunctionFromItsFirstCall) {
  const CompiledFunction compiled(network);
  const ArrayList shared = network_inputs();
  together([&](int thread) {
    for (int round = 0; round < 6; ++round) {
      const ArrayList inputs = with_images(shared, thread + round);
      const Array planned = compiled(inputs)[0];
      expect_near(planned, network(inputs)[0]);
    }
  });
  EXPECT_EQ(compiled.statistics().cached_plans, 3);
}

TEST(Threads, AddUpTheGradientsOfSharedWeights) {
  const CompiledFunction compiled(network);
  const auto train = [&](const ArrayList& weights, int thread) {
    const ModeScope recording(&Modes::recording, true);
    for (int round = 0; round < 4; ++round) {
      const ArrayList inputs = with_images(weights, thread);
      backward(round % 2 == 0 ? compiled(inputs) : network(inputs), {}, {.training = false});
    }
  };
  const ArrayList shared = network_inputs();
  const ArrayList alone = network_inputs();
  for (const int i : {1, 6})
    as_variable(shared[i], GradReq::kAdd), as_variable(alone[i], GradReq::kAdd);
  together([&](int thread) { train(shared, thread); });
  for (int thread = 0; thread < kThreads; ++thread) train(alone, thread);
  for (const int i : {1, 6}) expect_near(gradient_of(shared[i]), gradient_of(alone[i]));
}

TEST(Threads, RunPlansThatOthersPushOutOfTheCache) {
  const CompiledFunction compiled([](Arrays in) { return call("sum", call("square", in)); });
  together([&](int thread) {
    for (int64_t size = 1 + thread; size < 600; size += kThreads) {
      const Array ones = floats(std::vector<float>(size, 1), {size});
      EXPECT_EQ(compiled({ones})[0].item().integer(), size);
    }
  });
  EXPECT_LT(compiled.statistics().cached_plans, compiled.statistics().compilations);
}

TEST(Threads, WriteToTheirOwnLazyCopiesAndFreeThoseOfOthers) {
  const size_t in_use = host_memory().in_use;
  {
    const Array original = floats(std::vector<float>(100, 1), {100});
    std::vector<Array> copies(kThreads);
    together([&](int thread) {
      copies[thread] = original.lazy_copy();
      static_cast<float*>(copies[thread].begin_write())[0] = static_cast<float>(thread);
    });
    together([&](int thread) {
      const int other = kThreads - 1 - thread;
      EXPECT_EQ(std::exchange(copies[other], {}).to_vector<float>()[0], other);
    });
    expect_values(original, std::vector<float>(100, 1));
  }
  EXPECT_EQ(host_memory().in_use, in_use);
}

TEST(Threads, NeverDrawTheSameRandomKey) {
  std::vector<RandomKey> keys(size_t{kThreads} * 100);
  together([&](int thread) {
    for (int i = 0; i < 100; ++i) keys[thread * 100 + i] = draw_random_key({});
  });
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), keys.size());
}

TEST(Threads, AnExceptionInATaskReachesTheCallerAndSparesThePool) {
  together([](int /*thread*/) {
    for (int64_t failing = 0; failing < 16; ++failing) {
      const auto fail_once = [&](int64_t task, int /*thread*/) {
        if (task == failing) throw std::bad_alloc();
      };
      EXPECT_THROW(parallel_tasks(16, fail_once), std::bad_alloc);
      std::atomic<int> runs = 0;
      parallel_tasks(16, [&](int64_t /*task*/, int /*thread*/) { ++runs; });
      EXPECT_EQ(runs, 16);
    }
  });
}

TEST(Fork, WaitsForEveryLockFromTheOutermostIn) {
  using Inner = Lock<struct InnerState, LockLevel::kInner>;
  using Outer = Lock<struct OuterState, LockLevel::kOuter>;
  using Middle = Lock<struct MiddleState, LockLevel::kMiddle>;
  std::atomic<bool> has_begun = false;
  bool has_finished = false;
  const std::jthread holder([&] {
    const Outer outer;
    has_begun = true;
    usleep(5000);
    const Middle middle;
    const Inner inner;
    has_finished = true;
  });
  while (!has_begun) std::this_thread::yield();
  EXPECT_TRUE(succeeds_in_a_child([&] {
    const Outer outer;
    const Middle middle;
    const Inner inner;
    return has_finished;
  }));
}

TEST(Fork, GivesAWorkingEngineWhileOtherThreadsUseIt) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "a child can inherit a held lock of AddressSanitizer's own allocator";
#endif
  const ArrayList inputs = with_images(network_inputs(), 2);
  const CompiledFunction shared(network);
  const std::vector<float> expected = shared(inputs)[0].to_vector<float>();
  const auto work = [&] {
    draw_random_key({});
    profiler::take_events();
    return shared(inputs)[0].to_vector<float>() == expected &&
           CompiledFunction(network)(with_images(network_inputs(), 2))[0].to_vector<float>() ==
               expected;
  };
  profiler::recorded_subjects = profiler::kPlanStep | profiler::kMemory;
  std::atomic<bool> is_done = false;
  together([&](int thread) {
    while (thread > 0 && thread < 4 && !is_done) EXPECT_TRUE(work());
    if (thread > 0) return;
    for (int round = 0; round < 10; ++round) EXPECT_TRUE(succeeds_in_a_child(work));
    is_done = true;
  });
  profiler::recorded_subjects = 0;
  profiler::take_events();
}

TEST(Allocator, RefusesSizesThatWouldWrapAround) {
  for (const size_t bytes : {SIZE_MAX, SIZE_MAX - 63, size_t{1} << 63, size_t{1} << 50}) {
    EXPECT_THROW(allocate_host(bytes), Error) << bytes;
  }
}

}  // namespace
}  // namespace glueball::testing
