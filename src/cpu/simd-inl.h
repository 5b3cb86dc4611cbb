// Vector loads, stores and loops, compiled once for each target: see `simd.h`. Nothing here touches
// memory beyond the elements that it is asked for, or needs alignment.
#if defined(GLUEBALL_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_SIMD_INL_H
#undef GLUEBALL_CPU_SIMD_INL_H
#else
#define GLUEBALL_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int64_t kLanesOf = sizeof(Vec<T>) / sizeof(T);

using FloatVec = Vec<float>;
inline constexpr int64_t kLanes = kLanesOf<float>;
inline constexpr int kVectorRegisters = HWY_ARCH_ARM_A64 || sizeof(FloatVec) == 64 ? 32 : 16;

// In place of a count of lanes: all of them.
struct Whole {};

template <class T>
HWY_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class T>
HWY_INLINE Vec<T> load(const T* source, Whole /*part*/ = {}) {
  return hn::LoadU(Tag<T>(), source);
}

template <class T>
HWY_INLINE void store(Vec<T> values, T* target, Whole /*part*/ = {}) {
  hn::StoreU(values, Tag<T>(), target);
}

// Whether a masked access is safe. With AVX2, lanes that are off may still fault on another page.
template <class T>
HWY_INLINE bool can_mask([[maybe_unused]] const T* address) {
#if !HWY_MEM_OPS_MIGHT_FAULT
  return true;
#elif HWY_TARGET == HWY_AVX2 && !HWY_IS_ASAN && !HWY_IS_MSAN
  constexpr uintptr_t kPageBytes = 4096;
  return sizeof(T) >= 4 &&
         (reinterpret_cast<uintptr_t>(address) - 1) % kPageBytes < kPageBytes - sizeof(Vec<T>);
#else
  return false;
#endif
}

// The first `count` lanes, from none to all. The others are zero.
template <class T>
HWY_INLINE Vec<T> load(const T* source, int64_t count) {
  const Tag<T> tag;
  if (HWY_LIKELY(can_mask(source))) return hn::MaskedLoad(hn::FirstN(tag, count), tag, source);
  T lanes[kLanesOf<T>] = {};
  for (int64_t i = 0; i < count && i < kLanesOf<T>; ++i) lanes[i] = source[i];
  return hn::LoadU(tag, lanes);
}

template <class T>
HWY_INLINE void store(Vec<T> values, T* target, int64_t count) {
  const Tag<T> tag;
  if (HWY_LIKELY(can_mask(target))) {
    return hn::BlendedStore(values, hn::FirstN(tag, count), tag, target);
  }
  T lanes[kLanesOf<T>];
  hn::StoreU(values, tag, lanes);
  for (int64_t i = 0; i < count && i < kLanesOf<T>; ++i) target[i] = lanes[i];
}

// `values` in the lanes of the part, and `others` in the rest: for the tail of a reduction.
template <class V>
HWY_INLINE V first_lanes(V values, Whole /*part*/, V /*others*/) {
  return values;
}
template <class V>
HWY_INLINE V first_lanes(V values, int64_t count, V others) {
  return hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), count), values, others);
}

// Calls `body(i, Whole())` for each whole vector of `count` elements, and `body(i, rest)` for any
// that are left. The second argument is the `part` that `load` and `store` take.
template <class T = float, class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanesOf<T> <= count; i += kLanesOf<T>) body(i, Whole());
  if constexpr (kLanesOf<T> != 1) {
    if (i < count) body(i, count - i);
  }
}

template <class V>
HWY_INLINE hn::TFromV<V> sum_of_lanes(V values) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), values));
}
// What a NaN does to this, or to `hn::Max` and `hn::Min`, depends on the target.
template <class V>
HWY_INLINE hn::TFromV<V> max_of_lanes(V values) {
  return hn::GetLane(hn::MaxOfLanes(hn::DFromV<V>(), values));
}

// These keep a NaN in `x`. The bound must be a number. On x86 the second operand wins over NaN, and
// on Arm that takes a comparison.
template <class V>
HWY_INLINE V at_least(V x, V low) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  return hn::Max(low, x);
#else
  return hn::IfThenElse(x < low, low, x);
#endif
}
template <class V>
HWY_INLINE V at_most(V x, V high) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  return hn::Min(high, x);
#else
  return hn::IfThenElse(x > high, high, x);
#endif
}
template <class V>
HWY_INLINE V clamp(V x, V low, V high) {
  return at_most(at_least(x, low), high);
}

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
