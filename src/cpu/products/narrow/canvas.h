// A convolution's images with their padding written out, and their elements as an instruction takes
// them. Every window is then the same few *runs* of words from its corner, so none is written out.
// A thread paints only the part that its windows cover. Images that need no change are their own
// canvas.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/operands.h"

namespace glueball::cpu {

class Canvas {
 public:
  // Nothing if it is cheaper to write out windows, `windows` at a time.
  static std::optional<Canvas> choose(const ConvolutionProblem& problem, const Bundles& bundles,
                                      const DotKernels& kernels, DType dtype, int64_t windows);

  std::span<const int64_t> runs() const { return runs_; }  // in bytes from a window's corner
  int64_t run_taps() const { return run_taps_; }
  int64_t run_words() const { return run_words_; }

  // The room that so many consecutive windows need.
  int64_t bytes(int64_t windows) const;
  // Fills `room` for the windows from `first` on. The images start at the bundle's first channel.
  void paint(const std::byte* images, const std::byte* end, int64_t first, int64_t windows,
             std::byte* room) const;
  // Those windows, as the left operand of a block.
  DotRows rows(const std::byte* images, int64_t windows, const std::byte* room) const;

 private:
  Canvas(const ConvolutionProblem& problem, const Bundles& bundles, const DotKernels& kernels,
         DType dtype);

  // Places on the canvas count pixels, through all its images.
  int64_t corner_of(int64_t window) const;
  int64_t most_pixels(int64_t windows) const;
  void paint_line(const Lines& images, int64_t line, int64_t x, int64_t end_x,
                  std::byte* target) const;

  std::array<ConvolutionAxis, 3> axes_;
  WordMaker words_;
  int64_t channels_;  // of a bundle
  int64_t element_bytes_;
  int64_t image_pixel_bytes_;
  int64_t run_taps_;
  int64_t run_words_;
  bool is_the_images_;
  int64_t pixel_bytes_;
  std::array<int64_t, 3> extents_;
  int64_t reach_ = 0;  // from a window's corner to beyond its last pixel
  std::vector<int64_t> runs_;
};

}  // namespace glueball::cpu
