#include "ops/listener.h"

#include "core/check.h"

namespace glueball {
namespace {

thread_local CallListener* thread_listener = nullptr;

}  // namespace

CallListener::~CallListener() { stop(); }

CallListener* CallListener::of_this_thread() {
  return modes().tracing_calls ? thread_listener : nullptr;
}

void CallListener::start() {
  require(thread_listener == nullptr, "operator calls are being recorded already on this thread");
  thread_listener = this;
  modes().tracing_calls = true;
  ++count_;
}

bool CallListener::stop() {
  if (thread_listener != this) return false;
  thread_listener = nullptr;
  modes().tracing_calls = false;
  --count_;
  return true;
}

}  // namespace glueball
