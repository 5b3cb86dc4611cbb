// Collects timed events from all threads. While it is off, a scope costs one load and one branch;
// with the CMake option GLUEBALL_PROFILER off, it costs nothing.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace glueball::profiler {

#ifdef GLUEBALL_WITHOUT_PROFILER
inline constexpr bool kIsBuilt = false;
#else
inline constexpr bool kIsBuilt = true;
#endif

enum Subject : uint32_t {
  kOperator = 1,  // eager operators, and the steps of their backward passes
  kPlanStep = 2,
  kMemory = 4,
  // Each set of tasks, named by their count. They run on one thread, so the time is their work.
  kTasks = 8,
};

struct Event {
  Subject subject;
  std::string name;
  uint64_t thread;  // as Python's `threading.get_ident`
  int64_t start;    // by `now`
  int64_t amount;   // nanoseconds, or for memory the bytes in use
};

// A mask of the subjects being recorded.
inline std::atomic<uint32_t> recorded_subjects{0};

inline bool is_on(Subject subject) {
  return kIsBuilt && (recorded_subjects.load(std::memory_order_relaxed) & subject) != 0;
}

// Nanoseconds on a steady clock.
int64_t now();
void add(Subject subject, std::string name, int64_t start, int64_t amount);
// Hands over the events so far, in the order in which they ended.
std::vector<Event> take_events();

// Times its own life. `name()` gives a string, and is called only while recording.
template <class Name>
class Scope {
 public:
  Scope(Subject subject, Name name) : subject_(subject), name_(name) {
    if (is_on(subject)) [[unlikely]] {
      start_ = now();
    }
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    if (start_ != 0) [[unlikely]] {
      finish(subject_, name_, start_);
    }
  }

 private:
  [[gnu::cold, gnu::noinline]] static void finish(Subject subject, Name name, int64_t start) {
    const int64_t duration = now() - start;
    add(subject, name(), start, duration);
  }

  Subject subject_;
  Name name_;
  int64_t start_ = 0;
};

}  // namespace glueball::profiler
