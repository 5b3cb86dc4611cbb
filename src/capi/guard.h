// What every function of the C API runs in.
//
// Calls hold one lock, which stands in for Python's: the engine lets go of it for long work and
// keeps it for writes, so threads may share any array. Callbacks run without it.
#pragma once

namespace glueball::capi {

// A borrowed function, so that the guard is compiled once.
class Body {
 public:
  template <class Function>
  Body(const Function& function)
      : function_(&function),
        call_([](const void* it) { (*static_cast<const Function*>(it))(); }) {}
  void operator()() const { call_(function_); }

 private:
  const void* function_;
  void (*call_)(const void*);
};

// Runs `body` with the lock. Returns 0, or -1 with what it threw as the thread's last error.
int guarded(const char* function, Body body) noexcept;
// The same without the lock, for objects that share no array that is written.
int guarded_unlocked(const char* function, Body body) noexcept;

// In a process that has Python's lock, that one serves. Both take a state that `acquire` returns.
void use_other_lock(int (*acquire)(), void (*release)(int state));
// Whether all threads have NumPy's shapes. Setting it also sets this thread's mode.
bool has_global_numpy_shapes();
void set_global_numpy_shapes(bool is_on);

}  // namespace glueball::capi
