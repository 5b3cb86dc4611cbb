#include "core/locks.h"

#include <pthread.h>

#include <array>
#include <utility>

namespace glueball {
namespace {

constinit std::array<detail::PaddedMutex*, static_cast<int>(LockLevel::kInner) + 1>
    first_of_level{};

void lock_all() {
  for (detail::PaddedMutex* each : first_of_level) {
    for (; each != nullptr; each = each->next) each->mutex.lock();
  }
}

void unlock_all() {
  for (detail::PaddedMutex* each : first_of_level) {
    for (; each != nullptr; each = each->next) each->mutex.unlock();
  }
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(lock_all, unlock_all, unlock_all);

thread_local int uninterrupted_depth = 0;

}  // namespace

bool detail::hold_during_fork(PaddedMutex& mutex, LockLevel level) noexcept {
  mutex.next = std::exchange(first_of_level[static_cast<int>(level)], &mutex);
  return true;
}

UninterruptedScope::UninterruptedScope() : depth_(++uninterrupted_depth) {}

bool UninterruptedScope::is_open() { return uninterrupted_depth != 0; }

}  // namespace glueball
