// Lets the user stop work that has no bound, such as a graph's loop.
#pragma once

namespace glueball {

// Call it between steps, where an exception is safe. Now and then it runs the front end's check,
// which may throw, and outside an `UninterruptedScope` may let other threads change arrays.
void check_interrupts();
void set_interrupt_check(void (*check)());

}  // namespace glueball
