// The engine's mutexes, and the scope that makes a write atomic among Python's threads.
//
// - `fork` waits for all the mutexes, so a child finds none held and nothing half changed. That is
//   why there is one for each kind of state, and none inside an object. `src/cuda` has plain ones:
//   a child never uses a GPU that its parent has started.
// - A thread that holds one takes only those of a deeper `LockLevel`. `fork` goes in that order
// too.
// - Whoever holds one neither calls Python nor enters a `BlockingScope` that takes effect, since
//   the thread that has Python's lock may be waiting for the mutex.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>

namespace glueball {

// What the holder of a mutex may do.
enum class LockLevel : uint8_t {
  kOuter,   // apply primitives, and let go of arrays that are on the tape
  kMiddle,  // allocate and free memory, and run kernels
  kInner,   // nothing that takes another mutex
};

namespace detail {
struct alignas(128) PaddedMutex {
  std::mutex mutex;
  PaddedMutex* next = nullptr;  // of its level
};
// While the program loads.
bool hold_during_fork(PaddedMutex& mutex, LockLevel level) noexcept;
}  // namespace detail

// Holds the mutex of one kind of state, which any type can name. Declare it beside that state:
//
//   using PlansLock = Lock<struct Plans, LockLevel::kMiddle>;
template <class State, LockLevel kLevel>
class Lock {
 public:
  Lock() {
    static_cast<void>(&kIsRegistered);  // instantiates it
    padded.mutex.lock();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { padded.mutex.unlock(); }

 private:
  // A constant at first, so that the initialisers of other files can use it.
  static inline constinit detail::PaddedMutex padded;
  static inline const bool kIsRegistered = detail::hold_during_fork(padded, kLevel);
};

// The same for state that many objects each have. They are spread over many mutexes by their
// addresses, so threads seldom meet. A thread holds one of them at a time.
template <class State, LockLevel kLevel>
class ObjectLock {
 public:
  explicit ObjectLock(const void* object)
      : lock_(padded[(reinterpret_cast<uintptr_t>(object) / 32) % padded.size()].mutex) {
    static_cast<void>(&kIsRegistered);
  }

 private:
  static inline constinit std::array<detail::PaddedMutex, 31> padded;
  static inline const bool kIsRegistered = [] {
    for (detail::PaddedMutex& each : padded) detail::hold_during_fork(each, kLevel);
    return true;
  }();

  std::lock_guard<std::mutex> lock_;
};

// Inside it a `BlockingScope` does nothing, so no other Python thread runs. Whatever changes an
// array that others may hold does so inside one: they then see all of the change, or none.
class UninterruptedScope {
 public:
  UninterruptedScope();
  UninterruptedScope(const UninterruptedScope&) = delete;
  UninterruptedScope& operator=(const UninterruptedScope&) = delete;
  ~UninterruptedScope() { --depth_; }

  static bool is_open();

 private:
  int& depth_;
};

}  // namespace glueball
