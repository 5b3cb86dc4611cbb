// Reductions that are made of squares. They hold where a square would overflow or vanish.
//
// The input is floating, with any strides. Outputs have its dtype and rank, with extent 1 on
// `axes`, which are normalized and sorted.
#pragma once

#include <string_view>

#include "core/specs/fields.h"
#include "glueball/layout.h"

namespace glueball::spec {

// x -> sqrt(the sum of squares + epsilon).
struct EuclideanNorm {
  static constexpr std::string_view kName = "euclidean_norm";
  Ints axes;
  double epsilon;
  GLUEBALL_FIELDS(EuclideanNorm, axes, epsilon);
};

// x -> (mean, what rounding took from the mean, biased variance, sqrt(variance + epsilon)).
// Equal elements are their own mean, and have a variance of exactly zero.
struct Statistics {
  static constexpr std::string_view kName = "statistics";
  Ints axes;
  double epsilon;
  GLUEBALL_FIELDS(Statistics, axes, epsilon);
};

}  // namespace glueball::spec
