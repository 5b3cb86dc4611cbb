// Each thread is dealt a run of consecutive tasks, so from one kernel to the next it tends to meet
// the data that is already in its cache. It takes them from the front, and then takes what others
// have left from the back of theirs.
#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "core/control_groups.h"
#include "core/core_share.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace glueball {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // flush to zero, and denormals are zero
uint64_t float_mode() { return _mm_getcsr(); }
void write_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
void relax() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = uint64_t{1} << 24;
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
void relax() { asm volatile("yield"); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t float_mode() { return 0; }
void write_float_mode(uint64_t /*mode*/) {}
void relax() {}
#endif

// Writing the mode stalls the processor, so it is written only when it changes.
void set_flush_bits(uint64_t bits) {
  const uint64_t mode = float_mode();
  if ((mode & kFlushBits) != bits) write_float_mode((mode & ~kFlushBits) | bits);
}

int allowed_cores() {
#if defined(__linux__)
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

std::atomic<int> most_threads_in_use = std::numeric_limits<int>::max();

int choose_thread_count(double share) {
  constexpr int64_t kMostThreads = 1024;
  if (const char* setting = std::getenv("OMP_NUM_THREADS")) {
    const int64_t requested = std::strtoll(setting, nullptr, 10);
    if (requested > 0) return static_cast<int>(std::min(requested, kMostThreads));
  }
  const int64_t cores = std::min<int64_t>(allowed_cores(), granted_cores().value_or(kMostThreads));
  return static_cast<int>(std::max(std::floor(static_cast<double>(cores) * share + 1e-6), 1.0));
}

using Clock = std::chrono::steady_clock;

// Where one thread waits for a condition that another makes true, with sequentially consistent
// atomics on both sides.
class Waiter {
 public:
  // Spins for `patience`, calling `pause` now and then, and then sleeps until woken. It may return
  // before the condition holds.
  template <class Condition, class Pause>
  void wait(std::chrono::microseconds patience, const Condition& is_ready, const Pause& pause) {
    if (spin(is_ready)) return;
    const auto deadline = Clock::now() + patience;
    do {
      pause();
      if (spin(is_ready)) return;
    } while (Clock::now() < deadline);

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
  template <class Condition>
  static bool spin(const Condition& is_ready) {
    constexpr int kSpins = 512;  // some microseconds
    for (int i = 0; i < kSpins; ++i) {
      if (is_ready()) return true;
      relax();
    }
    return false;
  }

  std::atomic<bool> is_asleep_ = false;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

// Unclaimed tasks [begin, end), in one word so that either end can be claimed atomically.
class TaskRun {
 public:
  static constexpr int64_t kMostTasks = std::numeric_limits<uint32_t>::max();

  void assign(uint64_t begin, uint64_t end) { ends_.store(end << 32 | begin); }
  bool has_tasks() const { return !is_empty(ends_.load()); }

  std::optional<int64_t> claim(bool from_front) {
    uint64_t ends = ends_.load(std::memory_order_relaxed);
    while (!is_empty(ends)) {
      const uint64_t rest = from_front ? ends + 1 : ends - (uint64_t{1} << 32);
      if (ends_.compare_exchange_weak(ends, rest, std::memory_order_acquire)) {
        return from_front ? ends & kMostTasks : rest >> 32;
      }
    }
    return std::nullopt;
  }

 private:
  static bool is_empty(uint64_t ends) { return (ends & kMostTasks) == ends >> 32; }

  std::atomic<uint64_t> ends_ = 0;
};

class Pool {
 public:
  explicit Pool(int threads) : seats_(threads) {}

  // Returns false, having done nothing, if another call holds the pool.
  bool try_run(int64_t count, detail::TaskFunction function, const void* context) {
    if (is_busy_.exchange(true, std::memory_order_acquire)) return false;
    const int threads = static_cast<int>(std::min<int64_t>(count, threads_in_use()));
    start_workers(threads);

    job_ = {function, context, float_mode() & kFlushBits, threads};
    unfinished_.store(count, std::memory_order_relaxed);
    for (int thread = threads - 1; thread >= 0; --thread) {
      seats_[thread].tasks.assign(count * thread / threads, count * (thread + 1) / threads);
      if (thread > 0) seats_[thread].waiter.wake();
    }
    work(0);
    // If a worker has lost its core in the middle of a task, sleeping lends it this one.
    const auto is_done = [this] { return unfinished_.load() == 0; };
    while (!is_done()) seats_[0].waiter.wait(kCallerPatience, is_done, relax);

    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    has_failed_.store(false, std::memory_order_relaxed);
    is_busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  static constexpr size_t kCacheLine = 128;
  static constexpr std::chrono::microseconds kCallerPatience{300};
  // Long enough to bridge the Python between two kernels.
  static constexpr std::chrono::microseconds kWorkerPatience{1000};
  static constexpr std::chrono::microseconds kLongestStint{500};

  struct Job {
    detail::TaskFunction function;
    const void* context;
    uint64_t flush_bits;
    int threads;
  };
  struct Seat {
    alignas(kCacheLine) TaskRun tasks;
    alignas(kCacheLine) Waiter waiter;
  };

  // Workers inherit a mask that blocks the signals from outside, so that Ctrl-C interrupts a thread
  // that can act on it.
  void start_workers(int threads) {
    if (started_ >= threads) return;
    sigset_t blocked;
    sigset_t previous;
    sigemptyset(&blocked);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGALRM, SIGCHLD})
      sigaddset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    for (; started_ < threads; ++started_) {
      try {
        std::thread([this, thread = started_] { serve(thread); }).detach();
      } catch (const std::exception&) {
        continue;  // the other threads take the tasks of one that the system refuses
      }
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  // A worker offers its core to other processes while it holds no task, so that they seldom take it
  // while it holds one, which would keep the caller waiting.
  [[noreturn]] void serve(int thread) {
    Seat& seat = seats_[thread];
    Clock::time_point last_offer = Clock::now();
    const auto offer_core = [&last_offer] {
      std::this_thread::yield();
      last_offer = Clock::now();
    };
    while (true) {
      seat.waiter.wait(
          kWorkerPatience, [&seat] { return seat.tasks.has_tasks(); }, offer_core);
      work(thread);
      if (Clock::now() - last_offer > kLongestStint) offer_core();
    }
  }

  void run_task(const Job& job, int64_t task, int thread) {
    try {
      job.function(job.context, task, thread);
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  // A worker may read `job_` only while it holds tasks that it has not reported as finished.
  void work(int thread) {
    std::optional<int64_t> task = seats_[thread].tasks.claim(true);
    if (!task && thread > 0) return;
    const Job job = job_;
    if (thread > 0) set_flush_bits(job.flush_bits);

    int64_t finished = 0;
    for (int step = 0; step < job.threads; ++step) {
      TaskRun& run = seats_[(thread + step) % job.threads].tasks;
      if (step > 0) task = run.claim(false);
      for (; task; task = run.claim(step == 0), ++finished) run_task(job, *task, thread);
    }
    if (unfinished_.fetch_sub(finished) == finished && thread > 0) seats_[0].waiter.wake();
  }

  std::vector<Seat> seats_;  // the caller's is the first
  alignas(kCacheLine) std::atomic<bool> is_busy_ = false;
  int started_ = 1;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  alignas(kCacheLine) Job job_{};
  std::atomic<int64_t> unfinished_ = 0;
};

// These are not local statics, whose guard a forked child could inherit while it is held.
std::atomic<int> chosen_thread_count = 0;
std::atomic<Pool*> current_pool = nullptr;

// A pool that has run is never destroyed: workers outlive `main`, and a forked child, which has
// none of its parent's threads, cannot take the old pool apart.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

Pool& pool() {
  Pool* known = current_pool.load();
  if (known != nullptr) return *known;
  auto fresh = std::make_unique<Pool>(thread_count());
  return current_pool.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

}  // namespace

int thread_count() {
  int known = chosen_thread_count.load(std::memory_order_relaxed);
  if (known != 0) return known;
  const int fresh = std::min(choose_thread_count(1), most_threads_in_use.load());
  return chosen_thread_count.compare_exchange_strong(known, fresh) ? fresh : known;
}

int threads_in_use() {
  return std::min(thread_count(), most_threads_in_use.load(std::memory_order_relaxed));
}

void use_share_of_cores(double share) { most_threads_in_use = choose_thread_count(share); }

void detail::run_tasks(int64_t count, TaskFunction function, const void* context) {
  const bool is_worth_sharing = count > 1 && count <= TaskRun::kMostTasks && threads_in_use() > 1;
  if (is_worth_sharing && pool().try_run(count, function, context)) return;
  for (int64_t task = 0; task < count; ++task) function(context, task, 0);
}

FlushDenormals::FlushDenormals() : previous_mode_(float_mode() & kFlushBits) {
  set_flush_bits(kFlushBits);
}

FlushDenormals::~FlushDenormals() { set_flush_bits(previous_mode_); }

}  // namespace glueball
