#include "core/locks.h"

#include <pthread.h>

namespace glueball {

constinit detail::PaddedMutex detail::engine_mutexes[static_cast<int>(Lock::kCount)];

namespace {

void lock_all() {
  for (auto& each : detail::engine_mutexes) each.mutex.lock();
}

void unlock_all() {
  for (auto& each : detail::engine_mutexes) each.mutex.unlock();
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(lock_all, unlock_all, unlock_all);

thread_local int uninterrupted_depth = 0;

}  // namespace

UninterruptedScope::UninterruptedScope() : depth_(++uninterrupted_depth) {}

bool UninterruptedScope::is_open() { return uninterrupted_depth != 0; }

}  // namespace glueball
