// Computes the doubtful pixels of Winograd's algorithm directly: see `winograd_transforms.h`.
// A few are computed one by one, and many by the microkernel.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "cpu/products/convolution.h"
#include "cpu/products/winograd_transforms.h"

namespace glueball::cpu {

// For the forward pass and the input gradient. It runs on the calling thread.
class PixelRepairer {
 public:
  // One panel of the pass. The last three start at its first channel.
  struct Panel {
    const float* source;
    float* sums;
    int64_t channels;
    const float* weight;  // not transformed
    FloatEpilogue epilogue;
    float* target;
  };

  // Either the taps or the target channels of the weight lie side by side. If it is the channels,
  // they are there in whole vectors.
  struct WeightStrides {
    int64_t source;
    int64_t tap;
    int64_t target;
  };

  PixelRepairer(const ConvolutionProblem& problem, WeightStrides strides);

  // Mends the sums, and puts them through the epilogue.
  void repair(std::span<const Doubt> doubts, const Panel& panel) const;

 private:
  using Window = std::array<const float*, WindowSums::kTaps>;  // the pixel for each tap

  Window window_of(const Doubt& doubt, const float* source) const;
  void sum_one(const Window& window, const float* weight, float error, float& sum) const;
  void sum_together(std::span<const Doubt> doubts, const Panel& panel, int64_t first_channel,
                    int64_t channels) const;

  const TileKernels& kernels_ = tile_kernels();
  ConvolutionProblem problem_;
  WeightStrides strides_;
  std::vector<float> padding_;  // a pixel of zeros
};

}  // namespace glueball::cpu
