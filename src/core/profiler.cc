#include "core/profiler.h"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <utility>

namespace glueball::profiler {
namespace {

struct Log {
  Log() {
    // A forked child would record for nobody, and might inherit the lock while it is held.
    pthread_atfork(nullptr, nullptr, [] { recorded_subjects = 0; });
  }

  std::mutex mutex;
  std::vector<Event> events;
};

// Never destroyed, since arrays are still freed at exit.
Log& event_log() {
  static Log& log = *new Log;
  return log;
}

}  // namespace

int64_t now() {
  const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(elapsed).count();
}

void add(Subject subject, std::string name, int64_t start, int64_t amount) {
  const auto thread = (uint64_t)pthread_self();  // an integer or a pointer, by platform
  Log& log = event_log();
  const std::scoped_lock lock(log.mutex);
  log.events.push_back({subject, std::move(name), thread, start, amount});
}

std::vector<Event> take_events() {
  Log& log = event_log();
  const std::scoped_lock lock(log.mutex);
  return std::exchange(log.events, {});
}

}  // namespace glueball::profiler
