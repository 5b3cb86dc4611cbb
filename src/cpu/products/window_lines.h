// The inner loops of windows that keep to a few neighbouring channels, with channels in the lanes:
// depthwise convolutions, those of narrow groups, and maxima. Most take a line in blocks of
// pixels, and read a source pixel once for all the windows of a block that hold it.
//
// Weights are [vector of channels][window row][channel of the group][window column][lane].
#pragma once

#include "cpu/products/convolution.h"

namespace glueball::cpu {

// One line of the target, and the lines of the source that its windows reach.
struct WindowLine {
  static constexpr int64_t kMostRows = 7;
  struct Row {
    const float* source;
    int64_t weights;  // their offset within those of a vector
  };
  Row rows[kMostRows];
  int64_t row_count = 0;
  int64_t source_width = 0;
  int64_t source_pitch = 0;  // between pixels
  int64_t padding = 0;
  int64_t target_width = 0;
  int64_t target_pitch = 0;
  int64_t channels = 0;
  int64_t group_channels = 1;
  int64_t vector_weights = 0;
};

// For one width and stride of the window. What is not compiled for them is null.
struct WindowLoops {
  void (*convolve)(const WindowLine& line, const float* weights, const FloatEpilogue& epilogue,
                   float* target);
  // Adds the line's share of their gradient to `weights`.
  void (*correlate)(const WindowLine& line, const float* gradient, float* weights);
  void (*maximize)(const WindowLine& line, float* target);
};

// These are of the current SIMD target.
WindowLoops window_loops(int64_t window, int64_t stride, bool has_groups);
// Sets `sums` to the sum of the pixels.
using SumPixels = void (*)(const float* first, int64_t pixels, int64_t pitch, int64_t channels,
                           float* sums);
SumPixels pixel_summer();

// A problem in the terms of these loops.
class SlidingWindow {
 public:
  // Whether there are loops for the problem's pass.
  static bool suits(const ConvolutionProblem& problem);

  explicit SlidingWindow(const ConvolutionProblem& problem);

  const WindowLoops& loops() const { return loops_; }
  int64_t weight_floats() const { return weight_offset(round_up(problem_.channels, lanes_)); }
  // For a channel that starts a vector.
  int64_t weight_offset(int64_t channel) const {
    return channel * problem_.group_channels() * problem_.taps();
  }
  void pack(const float* weight, float* packed) const;
  void unpack(const float* packed, float* weight) const;

  // Line `y` of the target, for so many channels. `source_line` gives the address of a line.
  template <class SourceLine>
  WindowLine line(int64_t y, int64_t channels, const SourceLine& source_line) const {
    const Reach reach =
        Reach::of(problem_.axes[1], problem_.pass, y).within(problem_.source_extent(1));
    WindowLine line = blank_;
    line.channels = channels;
    line.row_count = reach.count;
    for (int64_t i = 0; i < reach.count; ++i) {
      line.rows[i] = {source_line(reach.source(i)), reach.tap(i) * row_weights_};
    }
    return line;
  }

 private:
  // Where `pack` puts each weight, in the order of the weight.
  template <class Visit>
  void for_each_place(const Visit& visit) const;

  ConvolutionProblem problem_;
  int64_t lanes_;
  int64_t row_weights_;
  WindowLoops loops_;
  WindowLine blank_{};
};

std::unique_ptr<Kernel> sliding_convolution(const ConvolutionProblem& problem);

}  // namespace glueball::cpu
