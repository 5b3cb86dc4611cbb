// Float32 vectors that lie in memory as bfloat16 or as 8-bit codes, compiled once for each target:
// see `simd.h`. Every target gives the same bits.
#if defined(GLUEBALL_CPU_SIMD_NARROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_SIMD_NARROW_INL_H
#undef GLUEBALL_CPU_SIMD_NARROW_INL_H
#else
#define GLUEBALL_CPU_SIMD_NARROW_INL_H
#endif

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/element_types.h"
#include "cpu/products/vectors-inl.h"

#undef GLUEBALL_AVX512
#undef GLUEBALL_AVX
#define GLUEBALL_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
#define GLUEBALL_AVX (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

// For at most `kMost` bytes, where a call would cost more than the copy.
template <size_t kMost>
HWY_INLINE void copy_few_bytes(const void* source, void* target, int64_t count) {
  const auto* from = static_cast<const std::byte*>(source);
  auto* to = static_cast<std::byte*>(target);
  for (; kMost >= 8 && count >= 8; count -= 8, from += 8, to += 8) std::memcpy(to, from, 8);
  if (kMost >= 4 && (count & 4) != 0) std::memcpy(to, from, 4);
  if (kMost >= 2 && (count & 2) != 0) std::memcpy(to + (count & 4), from + (count & 4), 2);
  if ((count & 1) != 0) to[count - 1] = from[count - 1];
}

// Like `load` and `store`, for vectors of any size.
template <class D>
HWY_INLINE hn::Vec<D> load_lanes(D tag, const hn::TFromD<D>* source, Whole /*part*/ = {}) {
  return hn::LoadU(tag, source);
}
template <class D>
HWY_INLINE hn::Vec<D> load_lanes(D tag, const hn::TFromD<D>* source, int64_t count) {
#if GLUEBALL_AVX512
  return hn::MaskedLoad(hn::FirstN(tag, count), tag, source);
#else
  hn::TFromD<D> lanes[hn::MaxLanes(D())] = {};
  copy_few_bytes<sizeof(lanes)>(source, lanes, count * sizeof(*source));
  return hn::LoadU(tag, lanes);
#endif
}
template <class D>
HWY_INLINE void store_lanes(hn::Vec<D> values, D tag, hn::TFromD<D>* target, Whole /*part*/ = {}) {
  hn::StoreU(values, tag, target);
}
template <class D>
HWY_INLINE void store_lanes(hn::Vec<D> values, D tag, hn::TFromD<D>* target, int64_t count) {
#if GLUEBALL_AVX512
  hn::BlendedStore(values, hn::FirstN(tag, count), tag, target);
#else
  hn::TFromD<D> lanes[hn::MaxLanes(D())];
  hn::StoreU(values, tag, lanes);
  copy_few_bytes<sizeof(lanes)>(lanes, target, count * sizeof(*target));
#endif
}

// The share of a part of several vectors that falls to one of them.
HWY_INLINE Whole part_of_vector(Whole /*part*/, int64_t /*vector*/) { return {}; }
HWY_INLINE int64_t part_of_vector(int64_t count, int64_t vector) {
  return std::clamp<int64_t>(count - vector * kLanes, 0, kLanes);
}

// Calls `body(offset, part)` like `for_each_vector`, for four vectors at a time.
template <class Body>
HWY_INLINE void for_each_four(int64_t begin, int64_t end, const Body& body) {
  for (; begin + 4 * kLanes <= end; begin += 4 * kLanes) body(begin, Whole());
  if (begin < end) body(begin, end - begin);
}

// Rounds once, even where that is slow.
HWY_INLINE FloatVec fused_multiply_add(FloatVec a, FloatVec b, FloatVec c) {
#if GLUEBALL_AVX || (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)
  return hn::MulAdd(a, b, c);
#else
  float lanes[3][kLanes];
  store(a, lanes[0]);
  store(b, lanes[1]);
  store(c, lanes[2]);
  for (int64_t i = 0; i < kLanes; ++i)
    lanes[0][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return load(lanes[0]);
#endif
}

// `kLanes` elements of any of these types, as float32.
template <class T, class Part = Whole>
HWY_INLINE FloatVec load_real(const T* source, Part part = {}) {
  const Tag<float> floats;
  if constexpr (std::is_same_v<T, float>) {
    return load(source, part);
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return hn::ConvertTo(floats, load(source, part));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = load_lanes(hn::Rebind<uint16_t, Tag<float>>(),
                                 reinterpret_cast<const uint16_t*>(source), part);
    return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(Tag<uint32_t>(), bits)));
  } else {
    const auto codes = load_lanes(hn::Rebind<T, Tag<float>>(), source, part);
    return hn::ConvertTo(floats, hn::PromoteTo(Tag<int32_t>(), codes));
  }
}

template <class Part = Whole>
HWY_INLINE void store_real(FloatVec values, float* target, Part part = {}) {
  if constexpr (std::is_same_v<Part, Whole>) {
    store(values, target);
  } else if (part > 0) {
    put(values, target, part);
  }
}

// Words that hold two bfloat16 each.
using WordVec = Vec<uint32_t>;

HWY_INLINE FloatVec lower_half(WordVec words) {
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(words));
}
HWY_INLINE FloatVec upper_half(WordVec words) {
  return hn::BitCast(Tag<float>(), hn::And(words, splat(0xffff0000u)));
}
HWY_INLINE WordVec join_upper_halves(WordVec low, WordVec high) {
  return hn::OrAnd(hn::ShiftRight<16>(low), high, splat(0xffff0000u));
}
// Half to even. A NaN survives if its lower half is zero, as in all arithmetic on bfloat16.
HWY_INLINE WordVec round_upper_half(FloatVec values) {
  const WordVec bits = hn::BitCast(Tag<uint32_t>(), values);
#if GLUEBALL_AVX512
  const __mmask16 is_odd = _mm512_test_epi32_mask(bits.raw, splat(0x10000u).raw);
  return {_mm512_mask_add_epi32((bits + splat(0x7fffu)).raw, is_odd, bits.raw, splat(0x8000u).raw)};
#else
  return bits + splat(0x7fffu) + hn::And(hn::ShiftRight<16>(bits), splat(1u));
#endif
}

// Rounds as `BFloat16` does.
template <class Part = Whole>
HWY_INLINE void store_real(FloatVec values, BFloat16* target, Part part = {}) {
  const Tag<uint32_t> words;
  const hn::Rebind<uint16_t, Tag<float>> halves;
  const WordVec quiet = hn::Or(hn::BitCast(words, values), splat(0x400000u));
  const WordVec rounded = hn::ShiftRight<16>(
      hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), quiet, round_upper_half(values)));
#if GLUEBALL_AVX512
  const hn::Vec<decltype(halves)> narrow{_mm512_cvtepi32_epi16(rounded.raw)};
#else
  const auto narrow = hn::DemoteTo(halves, hn::BitCast(Tag<int32_t>(), rounded));
#endif
  store_lanes(narrow, halves, reinterpret_cast<uint16_t*>(target), part);
}

// For whole numbers that fit.
HWY_INLINE Vec<int32_t> to_small_integers(FloatVec x) {
#if HWY_TARGET == HWY_AVX2
  return {_mm256_cvttps_epi32(x.raw)};  // without Highway's care for overflow
#else
  return hn::ConvertTo(Tag<int32_t>(), x);
#endif
}

// Rounds half to even, and keeps within a range of codes. It takes two pairs of vectors at a time,
// since they pack into one.
template <class Code>
class CodeWriter {
 public:
  // See `range_of_codes`.
  HWY_INLINE CodeWriter(float low, float high) : low_(low), high_(high) {
#if GLUEBALL_AVX
    low_codes_ = splat(static_cast<Code>(low_));
    high_codes_ = splat(static_cast<Code>(high_));
#endif
  }

  // Makes any number fit for `write`. NaN becomes 0.
  HWY_INLINE FloatVec tame(FloatVec x) const {
    return clamp(hn::IfThenZeroElse(hn::IsNaN(x), x), splat(kLowest), splat(kHighest));
  }

  // Magnitudes are below 2^31. The part is of a pair.
  template <class Part>
  HWY_INLINE void write(const FloatVec (&values)[4], Code* first_pair, Code* second_pair,
                        Part part) const {
#if GLUEBALL_AVX
    const hn::Half<Tag<Code>> half;
    const Vec<Code> codes = hn::Min(hn::Max(pack(values), low_codes_), high_codes_);
    store_lanes(hn::LowerHalf(half, codes), half, first_pair, part);
    store_lanes(hn::UpperHalf(half, codes), half, second_pair, part);
#else
    const hn::Rebind<Code, Tag<float>> codes;
    const FloatVec rounder = splat(0x1.8p23f);  // adding it leaves an integer in the low bits
    GLUEBALL_UNROLL for (int64_t i = 0; i < 4; ++i) {
      const FloatVec shifted = clamp(values[i], splat(low_), splat(high_)) + rounder;
      const auto whole =
          hn::BitCast(Tag<int32_t>(), shifted) - hn::BitCast(Tag<int32_t>(), rounder);
      store_lanes(hn::DemoteTo(codes, whole), codes,
                  (i < 2 ? first_pair : second_pair) + i % 2 * kLanes, part_of_vector(part, i % 2));
    }
#endif
  }

  // The same for four vectors side by side, and a part of them all.
  HWY_INLINE void write_row(const FloatVec (&values)[4], Code* target, Whole part) const {
    write(values, target, target + 2 * kLanes, part);
  }
  HWY_INLINE void write_row(const FloatVec (&values)[4], Code* target, int64_t count) const {
#if GLUEBALL_AVX512
    store(hn::Min(hn::Max(pack(values), low_codes_), high_codes_), target, count);
#else
    Code codes[4 * kLanes];
    write_row(values, codes, Whole());
    copy_few_bytes<sizeof(codes)>(codes, target, count);
#endif
  }

  // Rounds and saturates.
#if GLUEBALL_AVX512
  static HWY_INLINE Vec<Code> pack(const FloatVec (&x)[4]) {
    const __m512i a =
        _mm512_packs_epi32(_mm512_cvtps_epi32(x[0].raw), _mm512_cvtps_epi32(x[1].raw));
    const __m512i b =
        _mm512_packs_epi32(_mm512_cvtps_epi32(x[2].raw), _mm512_cvtps_epi32(x[3].raw));
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return {_mm512_permutexvar_epi32(
        order, std::is_signed_v<Code> ? _mm512_packs_epi16(a, b) : _mm512_packus_epi16(a, b))};
  }
#elif GLUEBALL_AVX
  static HWY_INLINE Vec<Code> pack(const FloatVec (&x)[4]) {
    const __m256i a =
        _mm256_packs_epi32(_mm256_cvtps_epi32(x[0].raw), _mm256_cvtps_epi32(x[1].raw));
    const __m256i b =
        _mm256_packs_epi32(_mm256_cvtps_epi32(x[2].raw), _mm256_cvtps_epi32(x[3].raw));
    return {_mm256_permutevar8x32_epi32(
        std::is_signed_v<Code> ? _mm256_packs_epi16(a, b) : _mm256_packus_epi16(a, b),
        _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
  }
#endif

 private:
  static constexpr float kLowest = std::numeric_limits<Code>::min();
  static constexpr float kHighest = std::numeric_limits<Code>::max();

  float low_;
  float high_;
#if GLUEBALL_AVX
  Vec<Code> low_codes_;
  Vec<Code> high_codes_;
#endif
};

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
