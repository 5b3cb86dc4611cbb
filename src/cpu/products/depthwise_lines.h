// The inner loops of depthwise convolutions, with channels in the lanes. Weights are
// [tap][channel], and each tap's are read in whole vectors.
#pragma once

#include <span>

#include "cpu/products/tiles.h"

namespace glueball::cpu {

// One line of output from a 3 x 3 window without dilation.
struct Line3x3 {
  const float* sources[3];  // null for lines of padding
  int64_t source_width;
  int64_t source_stride;  // between pixels
  int64_t step;           // 1 or 2
  int64_t padding;
  const float* weights;
  int64_t tap_stride;
  float* target;
  int64_t target_width;
  int64_t target_stride;
  int64_t channels;
};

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
  void (*convolve_3x3)(const Line3x3& line, const FloatEpilogue& epilogue);
  void (*convolve)(const PixelRun& run, const float* source, const float* weights,
                   const FloatEpilogue& epilogue, float* target);
  // Adds the run's share of their gradient to `weights`.
  void (*correlate)(const PixelRun& run, const float* source, const float* target, float* weights);
};

// Those of the current SIMD target.
const DepthwiseLines& depthwise_lines();

// Whether `Line3x3` can compute the problem's forward pass.
bool has_3x3_lines(const ConvolutionProblem& problem);

}  // namespace glueball::cpu
