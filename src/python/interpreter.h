// Calls into Python during which it may hand its lock to another thread.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>
#include <utility>

namespace glueball::python {

// At exit, Python ends a daemon thread that asks for its lock by unwinding the thread's stack,
// which would abort the process on reaching the engine's frames. Such a thread waits in this
// destructor for the end instead, unless the barrier has been lifted.
class ExitBarrier {
 public:
  ExitBarrier() = default;
  ExitBarrier(const ExitBarrier&) = delete;
  ExitBarrier& operator=(const ExitBarrier&) = delete;
  ~ExitBarrier() {
    while (!is_lifted_) pause();  // NOLINT(bugprone-infinite-loop)
  }

  void lift() { is_lifted_ = true; }

 private:
  bool is_lifted_ = false;
};

// For any function that runs Python code, or releases the lock as NumPy's do.
template <class... Args>
nanobind::object call_python(nanobind::handle function, Args&&... args) {
  ExitBarrier barrier;
  try {
    nanobind::object result = function(std::forward<Args>(args)...);
    barrier.lift();
    return result;
  } catch (const std::exception&) {
    barrier.lift();
    throw;
  }
}

// Fills `kept`, a static variable, on first use. Its initialiser must not do that: a second thread
// would wait for the variable while holding the lock that the first needs to finish the import.
inline void import_once(nanobind::handle& kept, const char* module, const char* name) {
  if (kept.is_valid()) return;
  kept = nanobind::object(nanobind::module_::import_(module).attr(name)).release();
}

}  // namespace glueball::python
