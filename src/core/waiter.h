// How the pool's threads wait for one another.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace glueball {

// Whether the condition came to hold within some microseconds.
template <class Condition>
bool spin_until(const Condition& is_ready) {
  constexpr int kSpins = 512;
  for (int i = 0; i < kSpins; ++i) {
    if (is_ready()) return true;
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  return false;
}

// Where one thread sleeps until another makes a condition true, with sequentially consistent
// atomics on both sides.
class Waiter {
 public:
  // It may return before the condition holds.
  template <class Condition>
  void sleep_unless(const Condition& is_ready) {
    std::unique_lock lock(mutex_);
    is_asleep_.store(true);
    if (!is_ready()) wakeup_.wait(lock);
    is_asleep_.store(false);
  }

  void wake() {
    if (!is_asleep_.load() || !is_asleep_.exchange(false)) return;
    { const std::lock_guard lock(mutex_); }  // the sleeper is now inside `wait`, or past it
    wakeup_.notify_one();
  }

 private:
  std::atomic<bool> is_asleep_ = false;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

}  // namespace glueball
