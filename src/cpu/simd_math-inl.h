// Float32 functions of vectors, compiled once for each target: see `simd.h`. They hold for every
// input, infinities and NaN included, to a few units in the last place unless they say otherwise.
// The polynomials are minimax fits over the intervals named beside them.
#if defined(GLUEBALL_CPU_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_SIMD_MATH_INL_H
#undef GLUEBALL_CPU_SIMD_MATH_INL_H
#else
#define GLUEBALL_CPU_SIMD_MATH_INL_H
#endif

#include <limits>
#include <numbers>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE::simd {
namespace detail {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
// The first part is short enough for its products with exponents to be exact.
inline constexpr float kLn2High = 0x1.62e4p-1f;
inline constexpr float kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
// Beyond this many deviations, the normal distribution's tail is below 1e-9.
inline constexpr float kTailEnd = 6.0f;

// Coefficients go from the constant term up.
template <class... Rest>
HWY_INLINE FloatVec polynomial([[maybe_unused]] FloatVec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

// exp(x) = 2^exponent * (1 + fraction). Only the low bits of the exponent mean anything.
struct SplitExp {
  Vec<int32_t> exponent;
  FloatVec fraction;
};

// Adding this leaves the nearest integer in the low bits.
inline constexpr float kRounder = 0x1.8p23f;

HWY_INLINE SplitExp split_exp(FloatVec x) {
  const FloatVec shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder));
  const FloatVec n = shifted - splat(kRounder);
  const FloatVec r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  // (expm1(r) - r) / r^2, for |r| <= log(2) / 2.
  const FloatVec curve =
      polynomial(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366272f, 0.0013870696f);
  return {hn::BitCast(Tag<int32_t>(), shifted), hn::MulAdd(r * r, curve, r)};
}

// For exponents from -126 to 127.
HWY_INLINE FloatVec power_of_two(Vec<int32_t> exponent) {
  const auto biased = hn::BitCast(Tag<uint32_t>(), exponent) + splat(uint32_t{127});
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(biased));
}

// For x from -87 to 88.
HWY_INLINE FloatVec bounded_exp(FloatVec x) {
  const SplitExp parts = split_exp(x);
  const FloatVec scale = power_of_two(parts.exponent);
  return hn::MulAdd(parts.fraction, scale, scale);
}
HWY_INLINE FloatVec bounded_expm1(FloatVec x) {
  const SplitExp parts = split_exp(x);
  const FloatVec scale = power_of_two(parts.exponent);
  return hn::MulAdd(parts.fraction, scale, scale - splat(1.0f));
}

// log(2 P(X > a)) for a standard normal X, and a from 0 to kTailEnd.
HWY_INLINE FloatVec log_of_tails(FloatVec a) {
  return a * polynomial(a, -0.79788464f, -0.31830537f, -0.03637215f, 0.0048879823f, -0.00010470018f,
                        -0.00011694848f, 2.2881868e-05f, -1.4386435e-06f);
}

}  // namespace detail

HWY_INLINE FloatVec exp(FloatVec x) {
  const detail::SplitExp parts = detail::split_exp(clamp(x, splat(-105.0f), splat(89.0f)));
  // Scaling in two steps reaches both the denormals and infinity.
  const auto half = hn::ShiftRight<1>(parts.exponent);
  const FloatVec scale = detail::power_of_two(half);
  return hn::MulAdd(parts.fraction, scale, scale) * detail::power_of_two(parts.exponent - half);
}

// A faster `exp` for x <= 0, as in softmax. It gives 0 in place of denormals.
HWY_INLINE FloatVec exp_of_nonpositive(FloatVec x) {
  return hn::IfThenZeroElse(x < splat(-87.0f), detail::bounded_exp(x));
}

HWY_INLINE FloatVec expm1(FloatVec x) {
  const FloatVec limit = splat(80.0f);
  const FloatVec result = detail::bounded_expm1(clamp(x, splat(-20.0f), limit));
  const auto is_large = x > limit;
  if (HWY_LIKELY(hn::AllFalse(Tag<float>(), is_large))) return hn::CopySign(result, x);
  return hn::IfThenElse(is_large, exp(x), result);
}

HWY_INLINE FloatVec log(FloatVec x) {
  const Tag<float> floats;
  const Tag<int32_t> ints;
  const auto is_tiny = x < splat(std::numeric_limits<float>::min());
  const FloatVec normal = hn::IfThenElse(is_tiny, x * splat(0x1p23f), x);
  // normal = 2^exponent * (1 + f), where 1 + f is between sqrt(1/2) and sqrt(2).
  const auto lowest = hn::BitCast(ints, splat(std::numbers::sqrt2_v<float> / 2));
  const auto distance = hn::BitCast(ints, normal) - lowest;
  const FloatVec f = hn::BitCast(floats, hn::And(distance, splat(0x7fffff)) + lowest) - splat(1.0f);
  const FloatVec exponent = hn::ConvertTo(floats, hn::ShiftRight<23>(distance)) -
                            hn::IfThenElseZero(is_tiny, splat(23.0f));
  // (log1p(f) - f) / f^2.
  const FloatVec curve =
      detail::polynomial(f, -0.49999988f, 0.33333325f, -0.250016f, 0.20001999f, -0.16608757f,
                         0.14181265f, -0.13244839f, 0.12908173f, -0.076219074f);
  const FloatVec small = hn::MulAdd(f * f, curve, exponent * splat(detail::kLn2Low)) + f;
  const FloatVec result = hn::MulAdd(exponent, splat(detail::kLn2High), small);

  const FloatVec zero = splat(0.0f);
  const FloatVec infinity = splat(detail::kInfinity);
  const auto is_ordinary = hn::And(x > zero, x < infinity);
  if (HWY_LIKELY(hn::AllTrue(floats, is_ordinary))) return result;
  const FloatVec special = hn::IfThenElse(x == zero, splat(-detail::kInfinity),
                                          hn::IfThenElse(x < zero, hn::NaN(floats), x));
  return hn::IfThenElse(is_ordinary, result, special);
}

HWY_INLINE FloatVec log1p(FloatVec x) {
  const FloatVec sum = x + splat(1.0f);
  // What rounding the sum lost, which is NaN at -1 and infinity.
  const FloatVec lost = (x - (sum - splat(1.0f))) / sum;
  return log(sum) + hn::IfThenZeroElse(hn::IsNaN(lost), lost);
}

HWY_INLINE FloatVec tanh(FloatVec x) {
  const FloatVec t = detail::bounded_expm1(at_most(hn::Abs(x), splat(10.0f)) * splat(2.0f));
  return hn::CopySign(t / (t + splat(2.0f)), x);
}

HWY_INLINE FloatVec sigmoid(FloatVec x) {
  const FloatVec one = splat(1.0f);
  const FloatVec e = exp_of_nonpositive(hn::Or(x, splat(-0.0f)));
  return hn::IfThenElse(x < splat(0.0f), e, one) / (one + e);
}

// log(1 + exp(x)).
HWY_INLINE FloatVec softplus(FloatVec x) {
  return at_least(x, splat(0.0f)) + log1p(exp_of_nonpositive(hn::Or(x, splat(-0.0f))));
}

HWY_INLINE FloatVec erf(FloatVec x) {
  const FloatVec a =
      at_most(hn::Abs(x) * splat(std::numbers::sqrt2_v<float>), splat(detail::kTailEnd));
  return hn::CopySign(detail::bounded_expm1(detail::log_of_tails(a)), x);
}

// x P(X < x), for a standard normal X. For negative x its error is absolute: under 3e-7.
HWY_INLINE FloatVec gelu(FloatVec x) {
  const FloatVec magnitude = hn::Abs(x);
  const FloatVec a = hn::IfThenElseZero(magnitude < splat(detail::kTailEnd), magnitude);
  return hn::MulAdd(a * splat(-0.5f), detail::bounded_exp(detail::log_of_tails(a)),
                    at_least(x, splat(0.0f)));
}

// Its error is absolute: under 3e-7.
HWY_INLINE FloatVec gelu_derivative(FloatVec x) {
  constexpr float kPeakDensity = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const FloatVec a = at_most(hn::Abs(x), splat(detail::kTailEnd));
  const FloatVec density = detail::bounded_exp(a * a * splat(-0.5f)) * splat(kPeakDensity);
  const FloatVec tails = detail::bounded_exp(detail::log_of_tails(a));
  const FloatVec at_minus_a = hn::IfThenZeroElse(a == splat(detail::kTailEnd),
                                                 hn::NegMulAdd(a, density, tails * splat(0.5f)));
  return hn::IfThenElse(x < splat(0.0f), at_minus_a, splat(1.0f) - at_minus_a);
}

}  // namespace glueball::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#endif
