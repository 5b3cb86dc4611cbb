// One sample of each distribution, from a twister. They are written out, since those of <random>
// differ between libraries. A seed gives MXNet's numbers only as long as each takes the same words
// and rounds in the same places, so mind the types.
#pragma once

#include <cmath>
#include <cstdint>
#include <utility>

#include "core/scalar/functions.h"
#include "cpu/random/twister.h"

namespace glueball::cpu {

// Two independent samples, by Marsaglia's polar method.
template <class Real>
std::pair<Real, Real> normal_pair(Twister& twister) {
  while (true) {
    const Real x = 2 * twister.uniform<Real>() - 1;
    const Real y = 2 * twister.uniform<Real>() - 1;
    const Real square = x * x + y * y;
    if (square == 0 || square > 1) continue;
    const Real stretch = std::sqrt(-2 * std::log(square) / square);
    return {y * stretch, x * stretch};
  }
}

// From two words, which overlap in one bit unless the range needs all 64. MXNet keeps the few draws
// that would favour low numbers.
inline uint64_t wide_integer_below(Twister& twister, uint64_t range) {
  const int shift = range > uint64_t{1} << 63 ? 32 : 31;
  const uint64_t last = UINT64_MAX >> (32 - shift);
  while (true) {
    const uint64_t high = twister.word();
    const uint64_t bits = ((high << shift) + twister.word()) & last;
    const uint64_t rest = bits % range;
    if (bits - rest <= last - (range - 1)) return rest;
  }
}

// One word's remainder, as long as that favours no number by more than a part in 256.
inline uint64_t remainder_below(Twister& twister, uint64_t range) {
  return range <= 1 << 24 ? twister.word() % range : wide_integer_below(twister, range);
}

// One word's quotient.
inline uint64_t quotient_below(Twister& twister, uint64_t range) {
  if (range > UINT32_MAX) return wide_integer_below(twister, range);
  const uint32_t share = UINT32_MAX / static_cast<uint32_t>(range);
  while (true) {
    if (const uint32_t quotient = twister.word() / share; quotient < range) return quotient;
  }
}

// Marsaglia and Tsang's method (2000), with a scale of 1. A shape below 1 is raised by 1, and its
// samples shrunk afterwards.
template <class Real>
class Gamma {
 public:
  explicit Gamma(Real shape)
      : shape_(shape),
        centre_(static_cast<Real>(shape + (is_raised() ? 2.0 / 3 : -1.0 / 3))),
        slope_(1 / static_cast<Real>(std::sqrt(9.0 * centre_))) {}

  bool is_raised() const { return shape_ < 1; }
  // A normal sample's candidate, as a multiple of the centre. Only a positive one can be accepted.
  Real candidate(Real normal) const {
    const Real root = 1 + slope_ * normal;
    return root * root * root;
  }
  bool accepts(Real normal, double chance) const {
    const double cube = candidate(normal);
    return std::log(chance) < 0.5 * normal * normal + centre_ * (1 - cube + std::log(cube));
  }
  Real sample(Real normal, Real shrinking_chance) const {
    const Real raised = centre_ * candidate(normal);
    return is_raised() ? raised * std::pow(shrinking_chance, 1 / shape_) : raised;
  }

  Real draw(Twister& twister) const {
    while (true) {
      const Real normal = normal_pair<Real>(twister).first;
      if (candidate(normal) > 0 && accepts(normal, 1.0 - twister.uniform<Real>())) {
        return sample(normal, is_raised() ? twister.uniform<Real>() : 1);
      }
    }
  }

 private:
  Real shape_;
  Real centre_;
  Real slope_;
};

// By rejection under a Cauchy density.
template <class Real>
Real large_poisson(Twister& twister, Real rate) {
  constexpr auto kHalfTurn =
      static_cast<Real>(std::is_same_v<Real, float> ? 3.1415926 : std::numbers::pi);
  const auto log_weight = [log_rate = std::log(rate)](Real count) {
    return count * log_rate - static_cast<Real>(scalar::log_gamma(count + 1));
  };
  const Real peak = log_weight(rate);
  const Real width = std::sqrt(2 * rate);
  while (true) {
    const Real cauchy = std::tan(kHalfTurn * twister.uniform<Real>());
    const Real count = std::floor(width * cauchy + rate);
    if (count < 0) continue;
    const double chance = 0.9 * (1.0 + cauchy * cauchy) * std::exp(log_weight(count) - peak);
    if (twister.uniform<Real>() <= static_cast<Real>(chance)) return count;
  }
}

inline double poisson(Twister& twister, double rate) {
  // The logarithms of the masses cancel. Where a type has too few digits for that, the next method
  // takes over; by the last, the distribution is normal to a part in a million.
  if (rate > 1e12) {
    return std::round(rate * (1 + normal_pair<double>(twister).first / std::sqrt(rate)));
  }
  if (rate > 3e4) return large_poisson(twister, rate);
  if (rate >= 12) return large_poisson(twister, static_cast<float>(rate));
  // Counts the arrivals in a unit of time.
  const float deadline = std::exp(-static_cast<float>(rate));
  int count = -1;
  float product = 1;
  do {
    product *= twister.uniform<float>();
    ++count;
  } while (product > deadline);
  return count;
}

}  // namespace glueball::cpu
