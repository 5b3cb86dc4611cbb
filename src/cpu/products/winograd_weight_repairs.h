// Computes the doubtful weights of Winograd's weight gradient directly: see
// `winograd_transforms.h`.
//
// Behind ReLUs, a tenth of the weights can be doubtful because their two channels are never nonzero
// in the same place. So each channel that is needed gets a *map*, with a bit for each nonzero
// pixel, and a weight is summed only where its two maps overlap.
#pragma once

#include <atomic>

#include "cpu/products/convolution.h"
#include "cpu/products/winograd_transforms.h"

namespace glueball::cpu {

struct MapKernels;

class WeightRepairer {
 public:
  struct Operands {
    const float* input;
    const float* gradient;
    float* weight;  // zero where it is doubtful
    const uint64_t* doubts;
    void* scratch;
  };

  explicit WeightRepairer(const ConvolutionProblem& problem);

  size_t doubt_bytes() const;
  TapDoubts doubts_of(uint64_t* doubts, int64_t filter, int64_t first_channel) const {
    return {doubts + filter * WindowSums::kTaps * channel_words_, channel_words_, first_channel};
  }
  size_t scratch_bytes() const;

  // The images must be finite. It gives up, and returns false, if a direct kernel would be quicker.
  bool repair(const Operands& operands) const;

 private:
  // Both images' pixels are numbered as if their lines were those of the padded input.
  struct Image {
    int64_t channels;
    int64_t height;
    int64_t width;
    int64_t top;
    int64_t left;
  };

  void draw_maps(const float* data, const Image& image, int64_t first_channel,
                 uint64_t* maps) const;
  // Takes the terms that it adds from `budget`.
  void repair_filter(const Operands& operands, int64_t filter, const uint64_t* maps,
                     uint64_t* shifted, std::atomic<int64_t>& budget) const;
  float sum_overlap(const float* input, const float* gradient, const uint64_t* input_map,
                    const uint64_t* shifted, int64_t tap) const;
  int64_t tap_offset(int64_t tap) const;

  const MapKernels& kernels_;
  ConvolutionProblem problem_;
  Image input_;
  Image gradient_;
  int64_t lines_;  // in a padded image
  int64_t line_;   // pixels in each
  int64_t map_words_;
  int64_t channel_words_;
};

}  // namespace glueball::cpu
