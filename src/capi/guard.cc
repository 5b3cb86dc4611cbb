#include "capi/guard.h"

#include <pthread.h>

#include <atomic>
#include <mutex>

#include "capi/arguments.h"
#include "core/backend.h"
#include "glueball/autograd.h"
#include "nnvm/c_api.h"

namespace glueball::capi {
namespace {

// ---- The lock

std::mutex api_mutex;
thread_local bool holds_lock = false;

void take_lock() {
  api_mutex.lock();
  holds_lock = true;
}

void* drop_lock() {
  if (!std::exchange(holds_lock, false)) return nullptr;
  api_mutex.unlock();
  return &api_mutex;
}

[[maybe_unused]] const bool kHasHooks = [] {
  BlockingScope::set_hooks({drop_lock, [](void*) { take_lock(); }, [] { return holds_lock; }});
  return true;
}();

// A callback that a destructor makes may call in with the lock held.
int acquire_own() {
  if (holds_lock) return 0;
  // Registered after the engine's own mutexes, so that `fork` takes this one before them.
  static thread_local int state_at_fork;
  [[maybe_unused]] static const int kForkHandlers = [] {
    const auto after = [] {
      if (state_at_fork != 0) drop_lock();
    };
    return pthread_atfork([] { state_at_fork = acquire_own(); }, after, after);
  }();
  take_lock();
  return 1;
}

int (*acquire_lock)() = acquire_own;
void (*release_lock)(int) = [](int state) {
  if (state != 0) drop_lock();
};

// ---- NumPy's shapes on all threads

std::atomic<bool> global_numpy_shapes = false;
thread_local bool followed_numpy_shapes = false;

void follow_global_mode() {
  const bool is_on = global_numpy_shapes;
  if (std::exchange(followed_numpy_shapes, is_on) != is_on) modes().numpy_shapes = is_on;
}

// ---- Errors

thread_local std::string last_error;

void set_last_error(const char* function, const char* message) noexcept {
  try {
    const bool names_class = std::string_view(message).starts_with("ValueError: ");
    last_error = names_class ? message : text("{}: {}", function, message);
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // short enough to need none
  }
}

}  // namespace

int guarded_unlocked(const char* function, Body body) noexcept {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    set_last_error(function, error.what());
  } catch (...) {
    set_last_error(function, "a callback threw an exception");
  }
  return -1;
}

int guarded(const char* function, Body body) noexcept {
  const auto release = release_lock;
  const int state = acquire_lock();
  follow_global_mode();
  const int status = guarded_unlocked(function, body);
  release(state);
  return status;
}

void use_other_lock(int (*acquire)(), void (*release)(int state)) {
  acquire_lock = acquire;
  release_lock = release;
}

bool has_global_numpy_shapes() { return global_numpy_shapes; }

void set_global_numpy_shapes(bool is_on) {
  global_numpy_shapes = followed_numpy_shapes = modes().numpy_shapes = is_on;
}

}  // namespace glueball::capi

const char* MXGetLastError() { return glueball::capi::last_error.c_str(); }

const char* NNGetLastError() { return MXGetLastError(); }

void NNAPISetLastError(const char* msg) {
  using namespace glueball::capi;
  guarded_unlocked(__func__, [&] { last_error = not_null(msg, "msg"); });
}
