#include "core/profiler.h"

#include <pthread.h>

#include <chrono>
#include <utility>

#include "core/locks.h"

namespace glueball::profiler {
namespace {

using EventsLock = Lock<struct EventsState, LockLevel::kInner>;

// A forked child would record for nobody.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { recorded_subjects = 0; });

// Never destroyed, since arrays are still freed at exit.
std::vector<Event>& event_log() {
  static auto& log = *new std::vector<Event>;
  return log;
}

}  // namespace

int64_t now() {
  const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(elapsed).count();
}

void add(Subject subject, std::string name, int64_t start, int64_t amount) {
  const auto thread = (uint64_t)pthread_self();  // an integer or a pointer, by platform
  const EventsLock lock;
  event_log().push_back({subject, std::move(name), thread, start, amount});
}

std::vector<Event> take_events() {
  const EventsLock lock;
  return std::exchange(event_log(), {});
}

}  // namespace glueball::profiler
