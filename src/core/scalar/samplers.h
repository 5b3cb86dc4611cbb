// Samplers that give each element a stream of its own.
#pragma once

#include "core/scalar/functions.h"
#include "core/scalar/philox.h"

namespace glueball {

// Scales 128 random bits to the range, which leaves no bias that could be observed.
inline int64_t draw_integer(RandomStream stream, int64_t low, int64_t high) {
  const __uint128_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const __uint128_t coarse = range * stream.bits();
  const __uint128_t fine = range * stream.bits();
  return static_cast<int64_t>(low + static_cast<uint64_t>((coarse + (fine >> 64)) >> 64));
}

// The method of Marsaglia and Tsang (2000).
inline double draw_gamma(RandomStream& stream, double alpha) {
  if (alpha == 0) return 0;
  const double boost = alpha < 1 ? std::pow(stream.positive_uniform(), 1 / alpha) : 1;
  const double d = (alpha < 1 ? alpha + 1 : alpha) - 1.0 / 3;
  const double c = 1 / std::sqrt(9 * d);
  while (true) {
    const double x = stream.normal();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = stream.positive_uniform();
    if (u < 1 - 0.0331 * x * x * x * x || std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) {
      return d * v * boost;
    }
  }
}

// Inversion for small rates, and otherwise the transformed rejection of Hörmann (1993).
inline double draw_poisson(RandomStream& stream, double rate) {
  if (rate < 10) {
    double count = 0;
    double mass = std::exp(-rate);
    for (double rest = stream.uniform() - mass; rest > 0 && mass > 0; rest -= mass) {
      mass *= rate / ++count;
    }
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = 0.02483 * b - 0.059;
  const double scale = 1.1239 + 1.1328 / (b - 3.4);
  const double squeeze = 0.9277 - 3.6224 / (b - 2);
  while (true) {
    const double u = stream.uniform() - 0.5;
    const double v = stream.positive_uniform();
    const double margin = 0.5 - std::fabs(u);
    const double count = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= squeeze) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    const double log_mass = count * std::log(rate) - rate - scalar::log_gamma(count + 1);
    if (std::log(v * scale / (a / (margin * margin) + b)) <= log_mass) return count;
  }
}

}  // namespace glueball
