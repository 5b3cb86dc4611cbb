// Vector loops for the less common functions. Each formula gives NaN outside the range that it
// serves, and those lanes are then computed by the scalar function.
#include <numbers>

#include "core/scalar/functions.h"
#include "cpu/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/function_loops.cc"
#include <hwy/foreach_target.h>
// Each target includes these again.
#include <hwy/contrib/math/math-inl.h>

#include "cpu/loops-inl.h"
#include "cpu/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || !HWY_HAVE_FLOAT64

Loop choose_function_loop(ElementOp /*op*/, DType /*dtype*/) { return nullptr; }
Loop choose_widened_loop(ElementOp /*op*/) { return nullptr; }

#else

namespace {

using enum ElementOp;
using Doubles = Vec<double>;
using Unary = double (*)(double);
using Binary = double (*)(double, double);

template <class Mask, class V>
HWY_INLINE V only_if(Mask is_served, V result) {
  return hn::IfThenElse(is_served, result, hn::NaN(hn::DFromV<V>()));
}
template <class V>
HWY_INLINE auto is_within(V x, double bound) {
  return hn::Abs(x) < splat(static_cast<hn::TFromV<V>>(bound));
}
// Finite, and above zero.
template <class V>
HWY_INLINE auto is_positive(V x) {
  return hn::And(x > hn::Zero(hn::DFromV<V>()), hn::IsFinite(x));
}

// The results come first, and then each operand.
template <class T>
HWY_NOINLINE void mend(Unary exact, T (&lanes)[2][kLanesOf<T>]) {
  for (int64_t i = 0; i < kLanesOf<T>; ++i) {
    if (std::isnan(lanes[0][i])) lanes[0][i] = static_cast<T>(exact(lanes[1][i]));
  }
}
template <class T>
HWY_NOINLINE void mend(Binary exact, T (&lanes)[3][kLanesOf<T>]) {
  for (int64_t i = 0; i < kLanesOf<T>; ++i) {
    if (std::isnan(lanes[0][i])) lanes[0][i] = static_cast<T>(exact(lanes[1][i], lanes[2][i]));
  }
}

template <class T, auto kExact, class Formula>
struct Mended {
  template <class... Operands>
  HWY_INLINE Vec<T> operator()(Operands... operands) const {
    const Vec<T> result = Formula()(operands...);
    if (HWY_LIKELY(hn::AllFalse(Tag<T>(), hn::IsNaN(result)))) return result;
    T lanes[1 + sizeof...(operands)][kLanesOf<T>];
    int row = 0;
    store(result, lanes[0]);
    (store(operands, lanes[++row]), ...);
    mend<T>(kExact, lanes);
    return load(lanes[0]);
  }
};

template <class T, Unary kExact, class Formula>
Loop unary(Formula /*formula*/) {
  return loops::unary<T>(Mended<T, kExact, Formula>());
}
template <Binary kExact, class Formula>
Loop binary(Formula /*formula*/) {
  return loops::binary<double>(Mended<double, kExact, Formula>());
}

template <class T>
Loop inverse_function_loop(ElementOp op) {
  using V = Vec<T>;
  switch (op) {
    case kArcsin:
      return unary<T, scalar::arcsin>(
          [](V x) HWY_ATTR { return only_if(is_within(x, 1), hn::Asin(Tag<T>(), x)); });
    case kArccos:
      return unary<T, scalar::arccos>(
          [](V x) HWY_ATTR { return only_if(is_within(x, 1), hn::Acos(Tag<T>(), x)); });
    case kArctan:
      return unary<T, scalar::arctan>(
          [](V x) HWY_ATTR { return only_if(hn::IsFinite(x), hn::Atan(Tag<T>(), x)); });
    case kArcsinh:
      return unary<T, scalar::arcsinh>(
          [](V x) HWY_ATTR { return only_if(is_within(x, 1e8), hn::Asinh(Tag<T>(), x)); });
    case kArccosh:
      return unary<T, scalar::arccosh>([](V x) HWY_ATTR {
        return only_if(hn::And(x >= splat(T{1}), is_within(x, 1e8)), hn::Acosh(Tag<T>(), x));
      });
    case kArctanh:
      return unary<T, scalar::arctanh>(
          [](V x) HWY_ATTR { return only_if(is_within(x, 1), hn::Atanh(Tag<T>(), x)); });
    default:
      return nullptr;
  }
}

constexpr double kLargestExponent = 700;

HWY_INLINE Doubles exp(Doubles x) {
  return only_if(is_within(x, kLargestExponent), hn::Exp(Tag<double>(), x));
}
HWY_INLINE Doubles expm1(Doubles x) {
  return only_if(is_within(x, kLargestExponent), hn::CopySign(hn::Expm1(Tag<double>(), x), x));
}
HWY_INLINE Doubles log(Doubles x) { return only_if(is_positive(x), hn::Log(Tag<double>(), x)); }

// From exp(|x|) - 1, which keeps the digits of a small x.
template <class V>
HWY_INLINE V sinh_from(V grown, V x) {
  using T = hn::TFromV<V>;
  return hn::CopySign((grown + grown / (grown + splat(T{1}))) * splat(T{0.5}), x);
}

Loop float64_loop(ElementOp op) {
  using T = double;
  using V = Doubles;
  switch (op) {
    case kExp:
      return unary<T, scalar::exp>([](V x) HWY_ATTR { return exp(x); });
    case kExpm1:
      return unary<T, scalar::expm1>([](V x) HWY_ATTR { return expm1(x); });
    case kLog:
      return unary<T, scalar::log>([](V x) HWY_ATTR { return log(x); });
    case kLog1p:
      return unary<T, scalar::log1p>([](V x) HWY_ATTR {
        return only_if(hn::And(x > splat(-1.0), x < splat(1e300)), hn::Log1p(Tag<T>(), x));
      });
    case kSin:
      return unary<T, scalar::sin>(
          [](V x) HWY_ATTR { return only_if(is_within(x, 1e4), hn::Sin(Tag<T>(), x)); });
    case kCos:
      return unary<T, scalar::cos>(
          [](V x) HWY_ATTR { return only_if(is_within(x, 1e4), hn::Cos(Tag<T>(), x)); });
    case kSinh:
      return unary<T, scalar::sinh>([](V x) HWY_ATTR { return sinh_from(expm1(hn::Abs(x)), x); });
    case kCosh:
      return unary<T, scalar::cosh>([](V x) HWY_ATTR {
        const V power = exp(hn::Abs(x));
        return hn::MulAdd(power, splat(0.5), splat(0.5) / power);
      });
    case kTanh:
      return unary<T, scalar::tanh>(
          [](V x) HWY_ATTR { return only_if(hn::IsFinite(x), hn::Tanh(Tag<T>(), x)); });
    case kSigmoid:
      return unary<T, scalar::sigmoid>(
          [](V x) HWY_ATTR { return splat(1.0) / (splat(1.0) + exp(hn::Neg(x))); });
    case kSoftplus:
      return unary<T, scalar::softplus>([](V x) HWY_ATTR {
        const V tail = hn::Log1p(Tag<T>(), hn::Exp(Tag<T>(), hn::Neg(hn::Abs(x))));
        return only_if(is_within(x, kLargestExponent), hn::Max(x, splat(0.0)) + tail);
      });
    default:
      return inverse_function_loop<T>(op);
  }
}

Loop float32_loop(ElementOp op) {
  using T = float;
  using V = FloatVec;
  switch (op) {
    case kSinh:
      return unary<T, scalar::sinh>([](V x) HWY_ATTR {
        return only_if(is_within(x, 80), sinh_from(simd::detail::bounded_expm1(hn::Abs(x)), x));
      });
    case kCosh:
      return unary<T, scalar::cosh>([](V x) HWY_ATTR {
        const V power = simd::detail::bounded_exp(hn::Abs(x));
        return only_if(is_within(x, 80), hn::MulAdd(power, splat(0.5f), splat(0.5f) / power));
      });
    case kErfinv:
      return unary<T, scalar::erfinv>([](V x) HWY_ATTR {
        // A least-squares fit of erfinv(x) / x, for -log(1 - x^2) from 0 to 5.
        const V w = splat(-2.5f) - simd::log((splat(1.0f) - x) * (splat(1.0f) + x));
        const V ratio = simd::detail::polynomial(
            w, 1.5014094f, 0.24664028f, -0.0041773883f, -0.0012527253f, 0.00021834589f,
            -4.9730697e-06f, -3.463093e-06f, 4.6826696e-07f, 2.32648e-08f, -8.941414e-09f);
        return only_if(w <= splat(2.5f), x * ratio);
      });
    default:
      return inverse_function_loop<T>(op);
  }
}

// Gamma(x) = Gamma(x + 8) / product, and at x + 8 Stirling's series has converged.
struct Shifted {
  HWY_INLINE explicit Shifted(Doubles x) : z(x + splat(8.0)), inverse(splat(1.0) / z) {
    // (x + i)(x + 7 - i) = x(x + 7) + i(7 - i).
    const Doubles a = x * (x + splat(7.0));
    const Doubles b = a + splat(6.0);
    const Doubles c = a + splat(10.0);
    const Doubles d = a + splat(12.0);
    product = a * b * (c * d);
    derivative = (x + x + splat(7.0)) * hn::MulAdd(a + b, c * d, a * b * (c + d));
  }

  // In powers of 1 / z^2, from the constant term up.
  template <class... Rest>
  HWY_INLINE Doubles series(double first, Rest... rest) const {
    if constexpr (sizeof...(rest) == 0) {
      return splat(first);
    } else {
      return hn::MulAdd(series(rest...), inverse * inverse, splat(first));
    }
  }

  Doubles z;
  Doubles inverse;
  Doubles product;
  Doubles derivative;  // of the product
};

// Its error is absolute near the zeros: about 1e-14.
HWY_INLINE Doubles positive_log_gamma(Doubles x) {
  constexpr double kHalfLogOfTwoPi = 0.9189385332046728;
  const Shifted s(x);
  const Doubles series =
      s.series(1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360);
  const Doubles stirling = hn::MulSub(s.z - splat(0.5), log(s.z), s.z) +
                           hn::MulAdd(series, s.inverse, splat(kHalfLogOfTwoPi));
  const auto is_zero = hn::Or(x == splat(1.0), x == splat(2.0));
  return only_if(is_positive(x), hn::IfThenZeroElse(is_zero, stirling - log(s.product)));
}

HWY_INLINE Doubles positive_digamma(Doubles x) {
  const Shifted s(x);
  const Doubles series =
      s.series(1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132, -691. / 32760, 1. / 12);
  const Doubles small = hn::MulAdd(series, s.inverse, splat(0.5)) * s.inverse;
  return only_if(is_positive(x), log(s.z) - small - s.derivative / s.product);
}

// Gamma(x) Gamma(1 - x) = pi / sin(pi x), which serves negative x.
struct Reflected {
  HWY_INLINE explicit Reflected(Doubles x)
      : is_negative(x < splat(0.0)),
        is_needed(!hn::AllFalse(Tag<double>(), is_negative)),
        positive(hn::IfThenElse(is_negative, splat(1.0) - x, x)),
        angle((x - hn::Round(x)) * splat(std::numbers::pi)) {}

  hn::Mask<Tag<double>> is_negative;
  bool is_needed;
  Doubles positive;
  Doubles angle;  // pi x, less whole half turns
};

HWY_INLINE Doubles log_gamma(Doubles x) {
  const Reflected r(x);
  const Doubles result = positive_log_gamma(r.positive);
  if (!r.is_needed) return result;
  const Doubles sine = hn::Abs(hn::Sin(Tag<double>(), r.angle));
  return hn::IfThenElse(r.is_negative, hn::Neg(log(sine * splat(std::numbers::inv_pi)) + result),
                        result);
}

HWY_INLINE Doubles gamma(Doubles x) {
  const Doubles half = hn::Floor(hn::Min(x, splat(0.0))) * splat(0.5);
  const Doubles size = exp(log_gamma(x));
  return hn::IfThenElse(hn::Floor(half) < half, hn::Neg(size), size);
}

HWY_INLINE Doubles digamma(Doubles x) {
  const Reflected r(x);
  const Doubles result = positive_digamma(r.positive);
  if (!r.is_needed) return result;
  const Doubles cotangent = hn::Cos(Tag<double>(), r.angle) / hn::Sin(Tag<double>(), r.angle);
  const Doubles reflected = hn::NegMulAdd(cotangent, splat(std::numbers::pi), result);
  return hn::IfThenElse(r.is_negative, only_if(is_within(cotangent, 1e300), reflected), result);
}

// The product of a float32 and so short a quotient is exact.
HWY_INLINE Doubles remainder(Doubles a, Doubles b) {
  const Doubles quotient = hn::Trunc(a / b);
  return only_if(is_within(quotient, 0x1p24), hn::CopySign(hn::NegMulAdd(quotient, b, a), a));
}

HWY_INLINE Doubles power(Doubles base, Doubles exponent) {
  const Doubles zero = splat(0.0);
  const Doubles size = hn::IfThenZeroElse(hn::And(base == zero, exponent > zero),
                                          exp(exponent * log(hn::Abs(base))));
  const Doubles half = exponent * splat(0.5);
  const auto is_whole = hn::Trunc(exponent) == exponent;
  const auto is_odd = hn::AndNot(hn::Trunc(half) == half, is_whole);
  return only_if(hn::Or(base >= zero, is_whole),
                 hn::IfThenElse(is_odd, hn::CopySign(size, base), size));
}

}  // namespace

Loop choose_function_loop(ElementOp op, DType dtype) {
  if (dtype == DType::kFloat32) return float32_loop(op);
  return dtype == DType::kFloat64 ? float64_loop(op) : nullptr;
}

// Rounding to float32 makes these exact wherever float32 holds the result, as for log2(8).
Loop choose_widened_loop(ElementOp op) {
  using T = double;
  using V = Doubles;
  using namespace std::numbers;
  switch (op) {
    case kLog2:
      return unary<T, scalar::log2>([](V x) HWY_ATTR { return log(x) * splat(log2e); });
    case kLog10:
      return unary<T, scalar::log10>([](V x) HWY_ATTR { return log(x) * splat(log10e); });
    case kCbrt:
      return unary<T, scalar::cbrt>(
          [](V x) HWY_ATTR { return hn::CopySign(exp(log(hn::Abs(x)) * splat(1. / 3)), x); });
    case kTan:
      return unary<T, scalar::tan>([](V x) HWY_ATTR {
        return only_if(is_within(x, 1e4), hn::Sin(Tag<T>(), x) / hn::Cos(Tag<T>(), x));
      });
    case kGamma:
      return unary<T, scalar::gamma>([](V x) HWY_ATTR { return gamma(x); });
    case kLogGamma:
      return unary<T, scalar::log_gamma>([](V x) HWY_ATTR { return log_gamma(x); });
    case kDigamma:
      return unary<T, scalar::digamma>([](V x) HWY_ATTR { return digamma(x); });
    case kPower:
      return binary<scalar::power>([](V a, V b) HWY_ATTR { return power(a, b); });
    case kFmod:
      return binary<scalar::fmod>([](V a, V b) HWY_ATTR { return remainder(a, b); });
    case kMod:
      return binary<scalar::mod>([](V a, V b) HWY_ATTR {
        const V rest = remainder(a, b);
        return hn::IfThenElse(rest * b < splat(0.0), rest + b, rest);
      });
    case kHypot:
      return binary<scalar::hypot>([](V a, V b)
                                       HWY_ATTR { return hn::Sqrt(hn::MulAdd(a, a, b * b)); });
    case kArctan2:
      return binary<scalar::arctan2>([](V a, V b) HWY_ATTR {
        const V slope = a / b;
        const V turn = hn::IfThenElseZero(hn::CopySign(splat(1.0), b) < splat(0.0), splat(pi));
        return only_if(hn::IsFinite(slope), hn::Atan(Tag<T>(), slope) + hn::CopySign(turn, a));
      });
    default:
      return nullptr;
  }
}

#endif

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(choose_function_loop);
HWY_EXPORT(choose_widened_loop);

Loop function_loop(ElementOp op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(choose_function_loop)(op, dtype);
}

Loop widened_loop(ElementOp op) { return HWY_DYNAMIC_DISPATCH(choose_widened_loop)(op); }

}  // namespace glueball::cpu
#endif
