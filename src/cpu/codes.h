#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "glueball/dtype.h"

namespace glueball::cpu {

// The least and greatest of the int8 or uint8 codes to which numbers from `low` to `high` round.
inline std::pair<float, float> range_of_codes(DType codes, float low = -INFINITY,
                                              float high = INFINITY) {
  const float lowest = codes == DType::kInt8 ? -128 : 0;
  const float highest = lowest + 255;
  const auto code_of = [&](float x, float if_nan) {
    return std::isnan(x) ? if_nan : std::nearbyint(std::clamp(x, lowest, highest));
  };
  return {code_of(low, lowest), code_of(high, highest)};
}

}  // namespace glueball::cpu
