// Lets the user stop work that has no bound, such as a graph's loop.
#pragma once

namespace glueball {

// For a loop whose steps may be so short that reading the clock in each would show.
inline constexpr int kStepsBetweenInterruptChecks = 256;

// Call it between steps, where an exception is safe. Now and then it runs the front end's check,
// which may throw, and outside an `UninterruptedScope` may let other threads change arrays.
void check_interrupts();
void set_interrupt_check(void (*check)());

}  // namespace glueball
