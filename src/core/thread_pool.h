// The one pool of threads. Tasks are claimed one by one and the caller works too, so it never
// waits for a worker that has claimed nothing. Callers that overlap divide the workers among them.
// Results must not depend on who claimed what, nor on how many took part.
#pragma once

#include <algorithm>
#include <cstdint>

namespace glueball {

// The workers and the caller. It is fixed for the life of the process, so scratch may be sized by
// it.
int thread_count();

namespace detail {
using TaskFunction = void (*)(const void* context, int64_t task, int thread);
void run_tasks(int64_t count, TaskFunction function, const void* context);
}  // namespace detail

// Calls `body(task, thread)` for each task below `count`, with denormals flushed to zero in workers
// if they are in the caller. `thread` is below `thread_count()`, and no two running tasks of one
// call share it. A nested call runs on its own thread. If tasks throw, the caller gets one of the
// exceptions, once no task is running.
template <class Body>
void parallel_tasks(int64_t count, const Body& body) {
  if (count == 1) return body(int64_t{0}, 0);
  detail::run_tasks(
      count,
      [](const void* context, int64_t task, int thread) {
        (*static_cast<const Body*>(context))(task, thread);
      },
      &body);
}

// Calls `body(begin, end)` on pieces of [0, count) that start at multiples of `grain`.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  const int64_t grains = (count + grain - 1) / grain;
  constexpr int64_t kTasksPerThread = 8;  // enough to even out a thread that is held up
  const int64_t tasks = grains == 1 ? 1 : std::min(grains, kTasksPerThread * thread_count());
  parallel_tasks(tasks, [&](int64_t task, int /*thread*/) {
    body(grains * task / tasks * grain, std::min(count, grains * (task + 1) / tasks * grain));
  });
}

// Keeps this thread's share of the workers awake and with it, for a run of kernels. It also counts
// as the user of a core between them.
class TeamScope {
 public:
  TeamScope();
  TeamScope(const TeamScope&) = delete;
  TeamScope& operator=(const TeamScope&) = delete;
  ~TeamScope();

 private:
  bool is_outermost_;
};

// Flushes denormals to zero on this thread until the end of the scope. Published weights contain
// them, and they slow arithmetic a hundredfold on some processors.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  uint64_t previous_mode_;
};

}  // namespace glueball
