// Makes a `Loop` of a function of vectors. It is compiled once for each target: see `simd.h`.
#if defined(GLUEBALL_CPU_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_LOOPS_INL_H
#undef GLUEBALL_CPU_LOOPS_INL_H
#else
#define GLUEBALL_CPU_LOOPS_INL_H
#endif

#include <algorithm>

#include "cpu/loops.h"
#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE::loops {

// Loops take two vectors at a time.
template <class T>
constexpr int64_t kPair = 2 * kLanesOf<T>;

// For a tail, which is less than a pair. Out of line, since all loops share them.
template <class T>
HWY_NOINLINE void read_tail(const T* source, T* pair, int64_t count) {
  constexpr int64_t kHalf = kLanesOf<T>;
  store(load(source, std::min(count, kHalf)), pair);
  store(count > kHalf ? load(source + kHalf, count - kHalf) : load(pair), pair + kHalf);
}
template <class T>
HWY_NOINLINE void write_tail(const T* pair, T* target, int64_t count) {
  for_each_vector<T>(
      count, [&](int64_t i, auto part) HWY_ATTR { store(load(pair + i), target + i, part); });
}

// One operand of a loop. A repeated one is read from a pair of its own and never advances, so that
// one loop serves arrays and scalars.
template <class T>
class Source {
 public:
  HWY_INLINE void open(const void* elements, bool is_repeated, T* pair) {
    next_ = static_cast<const T*>(elements);
    step_ = is_repeated ? 0 : kPair<T>;
    if (is_repeated) {
      const Vec<T> value = splat(*next_);
      store(value, pair);
      store(value, pair + kLanesOf<T>);
      next_ = pair;
    }
  }
  HWY_INLINE void move_tail_to(T* pair, int64_t count) {
    if (step_ != 0) read_tail(next_, pair, count);
    next_ = pair;
  }
  HWY_INLINE Vec<T> half(int64_t which) const { return load(next_ + which * kLanesOf<T>); }
  HWY_INLINE void advance() { next_ += step_; }

 private:
  const T* next_ = nullptr;
  int64_t step_ = 0;
};

template <int kOperands, class Function, class T>
HWY_INLINE Vec<T> evaluate(const Source<T>& a, const Source<T>& b, const Source<T>& c,
                           int64_t which) {
  if constexpr (kOperands == 1) {
    return Function()(a.half(which));
  } else if constexpr (kOperands == 2) {
    return Function()(a.half(which), b.half(which));
  } else {
    return Function()(a.half(which), b.half(which), c.half(which));
  }
}

// The tail goes through the same instructions as the rest, which halves the code.
template <class T, int kOperands, class Function>
void run_loop(const void* const* inputs, void* output, int64_t count, unsigned flags) {
  HWY_ALIGN T pairs[kOperands + 1][kPair<T>];
  Source<T> a, b, c;
  a.open(inputs[0], (flags & 1) != 0, pairs[1]);
  if constexpr (kOperands > 1) b.open(inputs[1], (flags & 2) != 0, pairs[2]);
  if constexpr (kOperands > 2) c.open(inputs[2], (flags & 4) != 0, pairs[3]);

  const int64_t rest = count & (kPair<T> - 1);
  T* target = static_cast<T*>(output);
  T* const tail = target + (count - rest);
  bool streams =
      (flags & kStreamsOutput) != 0 && reinterpret_cast<uintptr_t>(target) % sizeof(Vec<T>) == 0;
  T* end = tail;
  for (bool is_tail = false;; is_tail = true, streams = false) {
    for (; target != end; target += kPair<T>, a.advance(), b.advance(), c.advance()) {
      const Vec<T> first = evaluate<kOperands, Function>(a, b, c, 0);
      const Vec<T> second = evaluate<kOperands, Function>(a, b, c, 1);
      if (HWY_UNLIKELY(streams)) {
        hn::Stream(first, Tag<T>(), target);
        hn::Stream(second, Tag<T>(), target + kLanesOf<T>);
      } else {
        store(first, target);
        store(second, target + kLanesOf<T>);
      }
    }
    if (rest == 0) return;
    if (is_tail) return write_tail(pairs[0], tail, rest);
    a.move_tail_to(pairs[1], rest);
    if constexpr (kOperands > 1) b.move_tail_to(pairs[2], rest);
    if constexpr (kOperands > 2) c.move_tail_to(pairs[3], rest);
    target = pairs[0];
    end = target + kPair<T>;
  }
}

template <class T, class Function>
Loop unary(Function /*function*/) {
  return run_loop<T, 1, Function>;
}
template <class T, class Function>
Loop binary(Function /*function*/) {
  return run_loop<T, 2, Function>;
}
template <class T, class Function>
Loop ternary(Function /*function*/) {
  return run_loop<T, 3, Function>;
}

}  // namespace glueball::cpu::HWY_NAMESPACE::loops
HWY_AFTER_NAMESPACE();

#endif
