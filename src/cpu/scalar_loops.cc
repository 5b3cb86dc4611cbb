#include <cmath>
#include <numbers>
#include <numeric>

#include "core/element_types.h"
#include "cpu/loops.h"

namespace glueball::cpu {
namespace {

using enum ElementOp;
using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

template <class In, class Out, class Function>
void run_loop(const void* const* inputs, void* output, int64_t count, unsigned flags) {
  constexpr int kOperands = std::is_invocable_v<Function, In>       ? 1
                            : std::is_invocable_v<Function, In, In> ? 2
                                                                    : 3;
  const In* sources[kOperands];
  int64_t masks[kOperands];
#pragma GCC unroll 3
  for (int k = 0; k < kOperands; ++k) {
    sources[k] = static_cast<const In*>(inputs[k]);
    masks[k] = (flags >> k & 1) != 0 ? 0 : -1;
  }
  Out* results = static_cast<Out*>(output);
  for (int64_t i = 0; i < count; ++i) {
    const In first = sources[0][i & masks[0]];
    if constexpr (kOperands == 1) {
      results[i] = static_cast<Out>(Function()(first));
    } else if constexpr (kOperands == 2) {
      results[i] = static_cast<Out>(Function()(first, sources[1][i & masks[1]]));
    } else {
      results[i] =
          static_cast<Out>(Function()(first, sources[1][i & masks[1]], sources[2][i & masks[2]]));
    }
  }
}

template <class T, class Function>
Loop loop(Function /*function*/) {
  return run_loop<T, T, Function>;
}

double normal_cdf(double x) { return 0.5 * std::erfc(-x / sqrt2); }

double gelu(double x) {
  const double weight = normal_cdf(x);
  return weight == 0 ? 0 : x * weight;
}

double gelu_derivative(double x) {
  const double density = std::exp(-0.5 * x * x) * inv_sqrtpi / sqrt2;
  return normal_cdf(x) + (density == 0 ? 0 : x * density);
}

double erfinv(double y) {
  const double magnitude = std::abs(y);
  if (!(magnitude < 1)) return magnitude == 1 ? y * HUGE_VAL : std::nan("");
  // A closed form that is good to three digits. Each of Halley's steps then triples them.
  constexpr double kShape = 0.147;
  const double log_term = std::log1p(-magnitude) + std::log1p(magnitude);
  const double middle = 2 / (pi * kShape) + log_term / 2;
  double x = magnitude < 1e-3 ? magnitude / (2 * inv_sqrtpi)
                              : std::sqrt(std::sqrt(middle * middle - log_term / kShape) - middle);
  for (int step = 0; step < 3; ++step) {
    const double excess = magnitude < 0.5 ? std::erf(x) - magnitude : 1 - magnitude - std::erfc(x);
    const double newton = excess / (2 * inv_sqrtpi * std::exp(-x * x));
    x -= newton / (1 + x * newton);
  }
  return std::copysign(x, y);
}

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // `std::lgamma` writes a global
}

double digamma(double x) {
  if (x == 0) return -1 / x;
  double result = 0;
  if (x < 0) {
    if (x == std::floor(x)) return std::nan("");
    result = -pi / std::tan(pi * (x - std::round(x)));
    x = 1 - x;
  }
  // The recurrence leads to where the asymptotic series has converged.
  while (x < 16) {
    result -= 1 / x;
    x += 1;
  }
  const double t = 1 / (x * x);
  const double series = 1. / 12 - t * (1. / 120 - t * (1. / 252 - t * (1. / 240 - t / 132)));
  return result + std::log(x) - 0.5 / x - t * series;
}

double round_half_down(double x) {
  const double below = std::floor(x);
  return x > below + 0.5 ? std::ceil(x) : below;
}

template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

// From a remainder with the dividend's sign to one with the divisor's.
template <class T>
T with_sign_of_divisor(T remainder, T divisor) {
  return remainder != 0 && is_negative(remainder) != is_negative(divisor) ? remainder + divisor
                                                                          : remainder;
}

// Integer arithmetic is done unsigned, where it wraps.
uint64_t wrapping(uint64_t x) { return x; }

template <class T>
uint64_t magnitude_of(T x) {
  return is_negative(x) ? -wrapping(x) : wrapping(x);
}

// Dividing the lowest integer by -1 traps, as dividing by zero does.
template <class T>
bool is_minus_one(T x) {
  return is_negative(x) && x + 1 == 0;
}
template <class T>
T quotient(T a, T b) {
  return b == 0 ? 0 : is_minus_one(b) ? static_cast<T>(-wrapping(a)) : a / b;
}
template <class T>
T remainder(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}

template <class T>
uint64_t integer_power(T base, T exponent) {
  if (is_negative(exponent) && magnitude_of(base) != 1) return 0;
  uint64_t result = 1;
  uint64_t factor = wrapping(base);
  for (uint64_t bits = magnitude_of(exponent); bits != 0; bits >>= 1, factor *= factor) {
    if ((bits & 1) != 0) result *= factor;
  }
  return result;
}

template <class T>
uint64_t least_common_multiple(T a, T b) {
  if (a == 0 || b == 0) return 0;
  return magnitude_of(a) / std::gcd(magnitude_of(a), magnitude_of(b)) * magnitude_of(b);
}

// What is written alike for reals and integers.
template <class T>
Loop comparing_loop(ElementOp op) {
  switch (op) {
    case kSign:
      return loop<T>([](T x) { return x > 0 ? T{1} : is_negative(x) ? T(-1) : x; });
    case kRelu:
      return loop<T>([](T x) { return is_negative(x) ? 0 : x; });
    case kReluGradient:
      return loop<T>([](T gradient, T y) { return y > 0 ? gradient : std::isnan(y) ? y : 0; });
    case kMaximum:
      return loop<T>([](T a, T b) { return a < b || std::isnan(b) ? b : a; });
    case kMinimum:
      return loop<T>([](T a, T b) { return a > b || std::isnan(b) ? b : a; });
    case kEqual:
      return loop<T>([](T a, T b) { return a == b; });
    case kNotEqual:
      return loop<T>([](T a, T b) { return a != b; });
    case kLess:
      return loop<T>([](T a, T b) { return a < b; });
    case kLessEqual:
      return loop<T>([](T a, T b) { return a <= b; });
    case kGreater:
      return loop<T>([](T a, T b) { return a > b; });
    case kGreaterEqual:
      return loop<T>([](T a, T b) { return a >= b; });
    case kLogicalNot:
      return loop<T>([](T x) { return x == 0; });
    case kLogicalAnd:
      return loop<T>([](T a, T b) { return a != 0 && b != 0; });
    case kLogicalOr:
      return loop<T>([](T a, T b) { return a != 0 || b != 0; });
    case kLogicalXor:
      return loop<T>([](T a, T b) { return (a != 0) != (b != 0); });
    case kIsNan:
      return loop<T>([](T x) { return std::isnan(x); });
    case kIsInf:
      return loop<T>([](T x) { return std::isinf(x); });
    case kIsFinite:
      return loop<T>([](T x) { return std::isfinite(x); });
    case kSelect:
      return loop<T>([](T condition, T a, T b) { return condition != 0 ? a : b; });
    case kClip:
      return loop<T>([](T x, T low, T high) { return std::min(std::max(x, low), high); });
    default:
      return nullptr;
  }
}

template <class T>
Loop integer_loop(ElementOp op) {
  using U = uint64_t;
  switch (op) {
    case kFloor:
    case kCeil:
    case kTrunc:
    case kRoundHalfAway:
    case kRoundHalfDown:
    case kRoundHalfEven:
      return scalar_cast_loop(DType::kInt64, DType::kInt64);
    case kNegative:
      return loop<U>([](U x) { return -x; });
    case kAbs:
      return loop<T>([](T x) { return magnitude_of(x); });
    case kSquare:
      return loop<U>([](U x) { return x * x; });
    case kAdd:
      return loop<U>([](U a, U b) { return a + b; });
    case kSubtract:
      return loop<U>([](U a, U b) { return a - b; });
    case kMultiply:
      return loop<U>([](U a, U b) { return a * b; });
    case kMultiplyAdd:
      return loop<U>([](U a, U b, U c) { return a * b + c; });
    case kDivide:
      return loop<T>([](T a, T b) { return quotient(a, b); });
    case kMod:
      return loop<T>([](T a, T b) { return with_sign_of_divisor(remainder(a, b), b); });
    case kFmod:
      return loop<T>([](T a, T b) { return remainder(a, b); });
    case kPower:
      return loop<T>([](T a, T b) { return integer_power(a, b); });
    case kLcm:
      return loop<T>([](T a, T b) { return least_common_multiple(a, b); });
    case kBitwiseNot:
      return loop<U>([](U x) { return ~x; });
    case kBitwiseAnd:
      return loop<U>([](U a, U b) { return a & b; });
    case kBitwiseOr:
      return loop<U>([](U a, U b) { return a | b; });
    case kBitwiseXor:
      return loop<U>([](U a, U b) { return a ^ b; });
    default:
      return comparing_loop<T>(op);
  }
}

template <double (*kFunction)(double)>
Loop calling() {
  return loop<double>([](double x) { return kFunction(x); });
}

Loop real_loop(ElementOp op) {
  using T = double;
  switch (op) {
    case kNegative:
      return loop<T>([](T x) { return -x; });
    case kAbs:
      return calling<::fabs>();
    case kSquare:
      return loop<T>([](T x) { return x * x; });
    case kFloor:
      return calling<::floor>();
    case kCeil:
      return calling<::ceil>();
    case kTrunc:
      return calling<::trunc>();
    case kRoundHalfAway:
      return calling<::round>();
    case kRoundHalfDown:
      return calling<round_half_down>();
    case kRoundHalfEven:
      return calling<::nearbyint>();
    case kReciprocal:
      return loop<T>([](T x) { return 1 / x; });
    case kSqrt:
      return calling<::sqrt>();
    case kRsqrt:
      return loop<T>([](T x) { return 1 / std::sqrt(x); });
    case kCbrt:
      return calling<::cbrt>();
    case kExp:
      return calling<::exp>();
    case kExpm1:
      return calling<::expm1>();
    case kLog:
      return calling<::log>();
    case kLog2:
      return calling<::log2>();
    case kLog10:
      return calling<::log10>();
    case kLog1p:
      return calling<::log1p>();
    case kSin:
      return calling<::sin>();
    case kCos:
      return calling<::cos>();
    case kTan:
      return calling<::tan>();
    case kArcsin:
      return calling<::asin>();
    case kArccos:
      return calling<::acos>();
    case kArctan:
      return calling<::atan>();
    case kSinh:
      return calling<::sinh>();
    case kCosh:
      return calling<::cosh>();
    case kTanh:
      return calling<::tanh>();
    case kArcsinh:
      return calling<::asinh>();
    case kArccosh:
      return calling<::acosh>();
    case kArctanh:
      return calling<::atanh>();
    case kSigmoid:
      return loop<T>([](T x) { return 1 / (1 + std::exp(-x)); });
    case kSoftplus:
      return loop<T>([](T x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); });
    case kErf:
      return calling<::erf>();
    case kErfinv:
      return calling<erfinv>();
    case kGelu:
      return calling<gelu>();
    case kGamma:
      return calling<::tgamma>();
    case kLogGamma:
      return calling<log_gamma>();
    case kDigamma:
      return calling<digamma>();
    case kAdd:
      return loop<T>([](T a, T b) { return a + b; });
    case kSubtract:
      return loop<T>([](T a, T b) { return a - b; });
    case kMultiply:
      return loop<T>([](T a, T b) { return a * b; });
    case kMultiplyAdd:
      return loop<T>([](T a, T b, T c) { return a * b + c; });
    case kDivide:
      return loop<T>([](T a, T b) { return a / b; });
    case kMod:
      return loop<T>(
          [](T a, T b) { return b == 0 ? 0 : with_sign_of_divisor(std::fmod(a, b), b); });
    case kFmod:
      return loop<T>([](T a, T b) { return std::fmod(a, b); });
    case kPower:
      return loop<T>([](T a, T b) { return std::pow(a, b); });
    case kHypot:
      return loop<T>([](T a, T b) { return std::hypot(a, b); });
    case kArctan2:
      return loop<T>([](T a, T b) { return std::atan2(a, b); });
    case kCopysign:
      return loop<T>([](T a, T b) { return std::copysign(a, b); });
    case kLeakyRelu:
      return loop<T>([](T x, T slope) { return x > 0 ? x : x * slope; });
    case kSigmoidGradient:
      return loop<T>([](T gradient, T y) { return gradient * y * (1 - y); });
    case kTanhGradient:
      return loop<T>([](T gradient, T y) { return gradient * (1 - y * y); });
    case kGeluGradient:
      return loop<T>([](T gradient, T x) { return gradient * gelu_derivative(x); });
    default:
      return comparing_loop<T>(op);
  }
}

template <class From, class To>
struct Convert {
  To operator()(From value) const { return convert<To>(value); }
};

template <class From, class To>
constexpr Loop kCastLoop = run_loop<From, To, Convert<From, To>>;

template <class Wide>
Loop narrowing_loop(DType to) {
  return visit_dtype(to, []<class To>() { return kCastLoop<Wide, To>; });
}

}  // namespace

Loop scalar_loop(ElementOp op, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:  // common, and several times faster than in double
      return op == kPower ? loop<float>([](float a, float b) { return std::pow(a, b); }) : nullptr;
    case DType::kFloat64:
      return real_loop(op);
    case DType::kInt64:
      return integer_loop<int64_t>(op);
    case DType::kUInt64:
      return integer_loop<uint64_t>(op);
    default:
      return nullptr;
  }
}

Loop scalar_cast_loop(DType from, DType to) {
  if (from == DType::kFloat64) return narrowing_loop<double>(to);
  if (from == DType::kInt64) return narrowing_loop<int64_t>(to);
  if (from == DType::kUInt64) return narrowing_loop<uint64_t>(to);
  if (to != widest_of_kind(from)) return nullptr;
  return visit_dtype(from, []<class From>() {
    return kCastLoop<From, std::conditional_t<std::is_integral_v<From>, int64_t, double>>;
  });
}

}  // namespace glueball::cpu
