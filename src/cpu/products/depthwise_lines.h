// The inner loops of depthwise convolutions of any geometry, with channels in the lanes. Weights
// are [tap][channel], and each tap's are read in whole vectors.
#pragma once

#include <span>

#include "cpu/products/tiles.h"

namespace glueball::cpu {

// Evenly spaced target pixels, each of which has all of the same taps inside the source.
struct PixelRun {
  struct Link {
    int64_t source;  // for the first pixel
    int64_t weight;
  };
  std::span<const Link> links;
  int64_t pixels;
  int64_t source_step;
  int64_t target_step;
  int64_t channels;
};

struct DepthwiseLines {
  void (*convolve)(const PixelRun& run, const float* source, const float* weights,
                   const FloatEpilogue& epilogue, float* target);
  // Adds the run's share of their gradient to `weights`.
  void (*correlate)(const PixelRun& run, const float* source, const float* target, float* weights);
};

// Those of the current SIMD target.
const DepthwiseLines& depthwise_lines();

}  // namespace glueball::cpu
