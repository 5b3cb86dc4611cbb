// Samplers that are functions of a key, which is input 0: see `primitives/random_state.h`. Other
// inputs are row-major.
#pragma once

#include <string_view>

#include "core/specs/fields.h"
#include "glueball/layout.h"

namespace glueball::spec {

// Fills a dense layout in memory order.
struct RandomFill {
  static constexpr std::string_view kName = "random_fill";
  enum class Distribution : uint8_t {
    kUniform,   // float32 or float64 in [first, second)
    kNormal,    // float32 or float64 with mean `first` and deviation `second`
    kMask,      // float32: `second` with probability `first`, and otherwise 0
    kIntegers,  // int64 in [first, second)
  };
  friend constexpr std::string_view names_of(Distribution) {
    return "uniform, normal, mask, integers";
  }
  Distribution distribution;
  Scalar first;
  Scalar second;
  Layout layout;
  GLUEBALL_FIELDS(RandomFill, distribution, first, second, layout);
};

// (key, floating parameters) -> a sample for each. Throws for a negative or infinite one, or NaN.
struct RandomPerElement {
  static constexpr std::string_view kName = "random_per_element";
  enum class Distribution : uint8_t { kGamma, kPoisson };
  friend constexpr std::string_view names_of(Distribution) { return "gamma, poisson"; }
  Distribution distribution;
  GLUEBALL_FIELDS(RandomPerElement, distribution);
};

// (key, floating weights (..., categories)) -> int64 (..., count). Throws unless each row of
// weights is non-negative with a positive, finite sum.
struct RandomCategories {
  static constexpr std::string_view kName = "random_categories";
  int64_t count;
  GLUEBALL_FIELDS(RandomCategories, count);
};

// (key) -> int64 (rows, count) and (rows,). `count` is at most `limit`.
struct RandomUniqueZipfian {
  static constexpr std::string_view kName = "random_unique_zipfian";
  int64_t rows;
  int64_t count;
  int64_t limit;
  GLUEBALL_FIELDS(RandomUniqueZipfian, rows, count, limit);
};

}  // namespace glueball::spec
