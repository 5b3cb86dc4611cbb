#pragma once

#include <limits>

#include "core/specs/layers.h"

namespace glueball::spec {

// A float32 `BatchNorm` without a residual or ReLU, and then a clip, such as ReLU6.
struct ClippedNorm {
  static constexpr std::string_view kName = "batch_norm +clip";
  BatchNorm norm;
  float low;
  float high;
  GLUEBALL_FIELDS(ClippedNorm, norm, low, high);
};

// So that one kernel serves both: any norm, with the clip that changes none of its results.
inline ClippedNorm as_clipped(const BatchNorm& norm) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  return {norm, norm.has_relu ? 0 : -kInfinity, kInfinity};
}

// Like `BatchNormGradient`. The gradient passes wherever the clip changed nothing.
struct ClippedNormGradient {
  static constexpr std::string_view kName = "batch_norm_gradient +clip";
  ClippedNorm clipped;
  GLUEBALL_FIELDS(ClippedNormGradient, clipped);
};

}  // namespace glueball::spec
