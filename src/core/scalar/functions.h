// What each `ElementOp` does to one element, under the name that `to_string` gives it.
//
// The headers of this folder serve the CPU and, as text, the GPU's compiler. So they may use only
// those parts of the standard library that `cuda/generated/device/standard.cuh` stands in for.
//
// T is float, double, int64_t or uint64_t; other dtypes are widened to those.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

namespace glueball::scalar {

// Integer arithmetic is done unsigned, where it wraps.
template <class T>
auto wrapping(T x) {
  return static_cast<std::conditional_t<std::is_integral_v<T>, uint64_t, T>>(x);
}

// clang-format off
template <class T> bool is_negative(T x) { return std::is_signed_v<T> && T{0} > x; }
template <class T> bool is_nan(T x) { return x != x; }  // NOLINT(misc-redundant-expression)
template <class T> bool is_finite(T x) { return !is_nan(x * 0); }
template <class T> bool is_inf(T x) { return !is_finite(x) && !is_nan(x); }

template <class T> bool equal(T a, T b) { return a == b; }
template <class T> bool not_equal(T a, T b) { return a != b; }
template <class T> bool less(T a, T b) { return a < b; }
template <class T> bool less_equal(T a, T b) { return a <= b; }
template <class T> bool greater(T a, T b) { return a > b; }
template <class T> bool greater_equal(T a, T b) { return a >= b; }
template <class T> bool logical_not(T x) { return x == 0; }
template <class T> bool logical_and(T a, T b) { return a != 0 && b != 0; }
template <class T> bool logical_or(T a, T b) { return a != 0 || b != 0; }
template <class T> bool logical_xor(T a, T b) { return (a != 0) != (b != 0); }

template <class T> T sign(T x) { return x > 0 ? T{1} : is_negative(x) ? T(-1) : T{0}; }
template <class T> T relu(T x) { return is_negative(x) ? 0 : x; }
template <class T> T maximum(T a, T b) { return a < b || is_nan(b) ? b : a; }
template <class T> T minimum(T a, T b) { return a > b || is_nan(b) ? b : a; }
template <class T> T select(T condition, T a, T b) { return condition != 0 ? a : b; }

template <class T> T negative(T x) { return -wrapping(x); }
template <class T> T square(T x) { return wrapping(x) * wrapping(x); }
template <class T> T add(T a, T b) { return wrapping(a) + wrapping(b); }
template <class T> T subtract(T a, T b) { return wrapping(a) - wrapping(b); }
template <class T> T multiply(T a, T b) { return wrapping(a) * wrapping(b); }

// For integers only.
template <class T> T bitwise_not(T x) { return ~x; }
template <class T> T bitwise_and(T a, T b) { return a & b; }
template <class T> T bitwise_or(T a, T b) { return a | b; }
template <class T> T bitwise_xor(T a, T b) { return a ^ b; }
template <class T> uint64_t magnitude(T x) { return is_negative(x) ? -wrapping(x) : wrapping(x); }
// Dividing the lowest integer by -1 traps, as dividing by zero does.
template <class T> bool is_minus_one(T x) { return is_negative(x) && x + 1 == 0; }

// For reals only.
template <class T> T floor(T x) { return std::floor(x); }
template <class T> T ceil(T x) { return std::ceil(x); }
template <class T> T trunc(T x) { return std::trunc(x); }
template <class T> T round_half_away(T x) { return std::round(x); }
template <class T> T round_half_down(T x) { return x > floor(x) + T{0.5} ? ceil(x) : floor(x); }
template <class T> T round_half_even(T x) { return std::nearbyint(x); }
template <class T> T reciprocal(T x) { return 1 / x; }
template <class T> T sqrt(T x) { return std::sqrt(x); }
template <class T> T rsqrt(T x) { return 1 / std::sqrt(x); }
template <class T> T cbrt(T x) { return std::cbrt(x); }
template <class T> T exp(T x) { return std::exp(x); }
template <class T> T expm1(T x) { return std::expm1(x); }
template <class T> T log(T x) { return std::log(x); }
template <class T> T log2(T x) { return std::log2(x); }
template <class T> T log10(T x) { return std::log10(x); }
template <class T> T log1p(T x) { return std::log1p(x); }
template <class T> T sin(T x) { return std::sin(x); }
template <class T> T cos(T x) { return std::cos(x); }
template <class T> T tan(T x) { return std::tan(x); }
template <class T> T arcsin(T x) { return std::asin(x); }
template <class T> T arccos(T x) { return std::acos(x); }
template <class T> T arctan(T x) { return std::atan(x); }
template <class T> T sinh(T x) { return std::sinh(x); }
template <class T> T cosh(T x) { return std::cosh(x); }
template <class T> T tanh(T x) { return std::tanh(x); }
template <class T> T arcsinh(T x) { return std::asinh(x); }
template <class T> T arccosh(T x) { return std::acosh(x); }
template <class T> T arctanh(T x) { return std::atanh(x); }
template <class T> T erf(T x) { return std::erf(x); }
template <class T> T gamma(T x) { return std::tgamma(x); }
template <class T> T hypot(T a, T b) { return std::hypot(a, b); }
template <class T> T arctan2(T a, T b) { return std::atan2(a, b); }
template <class T> T copysign(T a, T b) { return std::copysign(a, b); }
template <class T> T sigmoid(T x) { return 1 / (1 + exp(-x)); }
template <class T> T softplus(T x) { return relu(x) + log1p(exp(-std::fabs(x))); }
template <class T> T leaky_relu(T x, T slope) { return x > 0 ? x : x * slope; }
template <class T> T sigmoid_gradient(T gradient, T y) { return gradient * y * (1 - y); }
template <class T> T tanh_gradient(T gradient, T y) { return gradient * (1 - y * y); }
// clang-format on

template <class T>
T relu_gradient(T gradient, T y) {
  return y > 0 ? gradient : is_nan(y) ? y : 0;
}

template <class T>
T clip(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return high < raised ? high : raised;
}

template <class T>
T abs(T x) {
  if constexpr (std::is_integral_v<T>) {
    return magnitude(x);
  } else {
    return std::fabs(x);
  }
}

// Float32 rounds once, as the CPU's vector loop does.
template <class T>
T multiply_add(T a, T b, T c) {
  if constexpr (std::is_same_v<T, float>) {
    return std::fma(a, b, c);
  } else {
    return add(multiply(a, b), c);
  }
}

template <class T>
T divide(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 ? 0 : is_minus_one(b) ? negative(a) : a / b;
  } else {
    return a / b;
  }
}

template <class T>
T fmod(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || is_minus_one(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T mod(T a, T b) {
  const T remainder = b == 0 ? 0 : fmod(a, b);
  return remainder != 0 && is_negative(remainder) != is_negative(b) ? remainder + b : remainder;
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (is_negative(exponent) && magnitude(base) != 1) return 0;
    uint64_t result = 1;
    uint64_t factor = wrapping(base);
    for (uint64_t bits = magnitude(exponent); bits != 0; bits >>= 1, factor *= factor) {
      if ((bits & 1) != 0) result *= factor;
    }
    return result;
  } else {
    return std::pow(base, exponent);
  }
}

template <class T>
T lcm(T a, T b) {
  if (a == 0 || b == 0) return 0;
  uint64_t divisor = magnitude(a);
  for (uint64_t rest = magnitude(b); rest != 0;) {
    const uint64_t next = divisor % rest;
    divisor = rest;
    rest = next;
  }
  return magnitude(a) / divisor * magnitude(b);
}

template <class T>
T normal_cdf(T x) {
  return std::erfc(x * static_cast<T>(-std::numbers::sqrt2 / 2)) / 2;
}

template <class T>
T gelu(T x) {
  const T weight = normal_cdf(x);
  return weight == 0 ? 0 : x * weight;
}

template <class T>
T gelu_gradient(T gradient, T x) {
  const T density =
      exp(-x * x / 2) * static_cast<T>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return gradient * (normal_cdf(x) + (density == 0 ? 0 : x * density));
}

inline double erfinv(double y) {
  using std::numbers::inv_sqrtpi;
  using Limits = std::numeric_limits<double>;
  const double size = abs(y);
  if (!(size < 1)) return size == 1 ? y * Limits::infinity() : Limits::quiet_NaN();
  // A closed form that is good to three digits. Each of Halley's steps then triples them.
  constexpr double kShape = 0.147;
  const double log_term = log1p(-size) + log1p(size);
  const double middle = 2 / (std::numbers::pi * kShape) + log_term / 2;
  double x = size < 1e-3 ? size / (2 * inv_sqrtpi)
                         : sqrt(sqrt(middle * middle - log_term / kShape) - middle);
  for (int step = 0; step < 3; ++step) {
    const double excess = size < 0.5 ? erf(x) - size : 1 - size - std::erfc(x);
    const double newton = excess / (2 * inv_sqrtpi * exp(-x * x));
    x -= newton / (1 + x * newton);
  }
  return copysign(x, y);
}

inline double log_gamma(double x) {
  int gamma_sign = 0;
  return lgamma_r(x, &gamma_sign);  // `std::lgamma` writes a global
}

inline double digamma(double x) {
  using std::numbers::pi;
  if (x == 0) return -1 / x;
  double result = 0;
  if (x < 0) {
    if (x == floor(x)) return std::numeric_limits<double>::quiet_NaN();
    result = -pi / tan(pi * (x - round_half_away(x)));
    x = 1 - x;
  }
  // The recurrence leads to where the asymptotic series has converged.
  while (x < 16) {
    result -= 1 / x;
    x += 1;
  }
  const double t = 1 / (x * x);
  const double series = 1. / 12 - t * (1. / 120 - t * (1. / 252 - t * (1. / 240 - t / 132)));
  return result + log(x) - 0.5 / x - t * series;
}

}  // namespace glueball::scalar
