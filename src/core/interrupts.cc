#include "core/interrupts.h"

#include <chrono>

namespace glueball {
namespace {

void (*interrupt_check)() = nullptr;

}  // namespace

void check_interrupts() {
  // Well above the 5 ms that it may take to get Python's lock back.
  constexpr std::chrono::milliseconds kInterval(50);
  thread_local std::chrono::steady_clock::time_point next_check;
  if (interrupt_check == nullptr || std::chrono::steady_clock::now() < next_check) return;
  interrupt_check();
  next_check = std::chrono::steady_clock::now() + kInterval;
}

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

}  // namespace glueball
