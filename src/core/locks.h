// Every mutex of the engine, and the scope that makes a write atomic among Python's threads.
//
// - `fork` waits for all the mutexes, so a child finds none held and nothing half changed. That is
//   why there is one for each kind of state, and none inside an object. Those of `src/cuda`
//   are not here: a child never uses a GPU that its parent has started.
// - A thread takes them in the order of `Lock`, and never one that it holds.
// - Whoever holds one neither calls Python nor enters a `BlockingScope` that takes effect, since
//   the thread that has Python's lock may be waiting for the mutex.
#pragma once

#include <cstdint>
#include <mutex>

namespace glueball {

enum class Lock : uint8_t {
  kGradients,
  kOperators,
  kPlans,
  kFrames,
  kPrologues,
  kPackedCopies,
  kLapack,
  kRandom,
  kSpecs,
  kWarnings,
  kGpuScalars,
  kAllocator,
  kProfiler,
  kCount
};

namespace detail {
struct alignas(128) PaddedMutex {
  std::mutex mutex;
};
extern constinit PaddedMutex engine_mutexes[static_cast<int>(Lock::kCount)];
}  // namespace detail

inline std::mutex& mutex_of(Lock lock) {
  return detail::engine_mutexes[static_cast<int>(lock)].mutex;
}

// Inside it a `BlockingScope` does nothing, so no other Python thread runs. Whatever changes an
// array that others may hold does so inside one: they then see all of the change, or none.
class UninterruptedScope {
 public:
  UninterruptedScope();
  UninterruptedScope(const UninterruptedScope&) = delete;
  UninterruptedScope& operator=(const UninterruptedScope&) = delete;
  ~UninterruptedScope() { --depth_; }

  static bool is_open();

 private:
  int& depth_;
};

}  // namespace glueball
