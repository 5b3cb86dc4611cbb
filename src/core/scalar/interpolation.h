// The filters with which OpenCV resamples pictures, by the distance from the sample in pixels.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace glueball {

// Up to a distance of 2.
inline double cubic_weight(double distance) {
  constexpr double kSharpness = -0.75;
  const double x = std::abs(distance);
  if (x <= 1) return ((kSharpness + 2) * x - (kSharpness + 3)) * x * x + 1;
  return kSharpness * (((x - 5) * x + 8) * x - 4);
}

// Up to a distance of 4.
inline double lanczos_weight(double distance) {
  const double x = std::numbers::pi * distance;
  return x == 0 ? 1 : 4 * std::sin(x) * std::sin(x / 4) / (x * x);
}

// Rounds and clips. NaN gives 0.
inline uint8_t to_byte(float level) {
  return static_cast<uint8_t>(std::min(std::max(0.0f, level + 0.5f), 255.0f));
}

}  // namespace glueball
