// Memory that is kept for reuse, and when it is given back.
//
// A cache lets go of what has lain unused for some number of requests, its *patience*. That starts
// small, so one large job is soon forgotten. It grows whenever such memory is wanted again, so a
// loop stops paying for fresh pages after a turn or two. Host memory also goes after
// `kMostIdleSeconds`, which a thread sees to, since the program may be doing nothing.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "glueball/device.h"

namespace glueball {

// So little is not worth a thread, nor the risk of having to fetch it again.
inline constexpr size_t kHarmlessIdleBytes = size_t{16} << 20;
inline constexpr int64_t kMostIdleSeconds = 10;

namespace detail {
extern constinit std::atomic<int64_t> watched_seconds;
}

// Each cache has one, under its own lock.
class IdleClock {
 public:
  struct Moment {
    int64_t request = 0;
    int64_t second = 0;
  };

  constexpr explicit IdleClock(int64_t patience) : patience_(patience) {}

  void count_request() { ++requests_; }
  Moment now() const {
    return {requests_, detail::watched_seconds.load(std::memory_order_relaxed)};
  }
  bool has_timed_out(Moment idle_since) const {
    return now().second - idle_since.second > kMostIdleSeconds;
  }
  bool is_stale(Moment idle_since) const {
    return requests_ - idle_since.request > patience_ || has_timed_out(idle_since);
  }
  // Memory that was given back as stale is wanted again.
  void regret(Moment idle_since) {
    constexpr int64_t kMargin = 4;
    if (has_timed_out(idle_since)) return;
    patience_ = std::max(patience_, kMargin * (requests_ - idle_since.request));
  }

 private:
  int64_t requests_ = 0;
  int64_t patience_;
};

// A cache above the host allocator. Make it in static storage.
struct MemoryCache {
  MemoryCache(void (*drop_stale)(), void (*drop_all)(Device)) noexcept;

  void (*drop_stale)();  // of host memory, and on any thread
  void (*drop_all)(Device);
  const MemoryCache* next;
};

// Says that a cache holds more than a harmless amount. A thread then asks all of them to drop what
// is stale, once a second, until none says so again.
void watch_idle_memory() noexcept;

// Gives all the memory that is kept on a device back to the system or the driver.
void release_idle_memory(Device device);

}  // namespace glueball
