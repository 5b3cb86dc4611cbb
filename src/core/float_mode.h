// The bits of a thread's floating-point mode that flush denormals to zero.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace glueball {

#if defined(__x86_64__)
inline constexpr uint64_t kFlushBits = 0x8040;  // flush to zero, and denormals are zero
inline uint64_t float_mode() { return _mm_getcsr(); }
inline void write_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
inline constexpr uint64_t kFlushBits = uint64_t{1} << 24;
inline uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void write_float_mode(uint64_t mode) {
  asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
inline constexpr uint64_t kFlushBits = 0;
inline uint64_t float_mode() { return 0; }
inline void write_float_mode(uint64_t /*mode*/) {}
#endif

inline uint64_t flush_bits() { return float_mode() & kFlushBits; }

// Writing the mode stalls the processor, so it is written only when it changes.
inline void set_flush_bits(uint64_t bits) {
  const uint64_t mode = float_mode();
  if ((mode & kFlushBits) != bits) write_float_mode((mode & ~kFlushBits) | bits);
}

}  // namespace glueball
