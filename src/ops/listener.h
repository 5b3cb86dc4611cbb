// How the layers above hear of operator calls. The tape and the tracer know only primitives.
#pragma once

#include <atomic>

#include "glueball/autograd.h"
#include "glueball/operator.h"

namespace glueball {

// Hears of the calls on one thread while `Modes::tracing_calls` is set, and so not of those that
// an operator makes in turn.
class CallListener {
 public:
  CallListener() = default;
  CallListener(const CallListener&) = delete;
  CallListener& operator=(const CallListener&) = delete;
  virtual ~CallListener();

  // Null if there is none. Every call asks, so that case costs one load.
  static CallListener* current() {
    return count_.load(std::memory_order_relaxed) == 0 ? nullptr : of_this_thread();
  }

  // Throws if the thread has a listener already.
  void start();
  // Returns whether it was listening on this thread.
  bool stop();

  virtual void note_call(const Operator& op, Arguments arguments, Arrays results) = 0;

 private:
  static CallListener* of_this_thread();

  static inline std::atomic<int> count_{0};  // on all threads
};

}  // namespace glueball
