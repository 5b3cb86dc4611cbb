// The float32 convolution algorithms. None of the arrays may be empty.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/gaps.h"
#include "core/thread_pool.h"
#include "cpu/products/tiles.h"

namespace glueball::cpu {

// Any problem, as a matrix product over the windows of the image.
std::unique_ptr<Kernel> direct_convolution(const ConvolutionProblem& problem);

// The same without strides, for a pass that makes an image, skipping the padding. The first gives
// the share of the multiplications that would remain, if that is small enough to be worth it.
std::optional<double> tapwise_share(const ConvolutionProblem& problem);
std::unique_ptr<Kernel> tapwise_convolution(const ConvolutionProblem& problem);

// One filter for each channel.
bool is_depthwise(const ConvolutionProblem& problem);
std::unique_ptr<Kernel> depthwise_convolution(const ConvolutionProblem& problem);

bool allows_winograd();  // unless the user has turned it off
// The side of the output tile (2 or 4) with which Winograd's algorithm should be quickest, if it
// applies and should beat the direct one.
std::optional<int> best_winograd_tile(const ConvolutionProblem& problem);
std::unique_ptr<Kernel> winograd_convolution(const ConvolutionProblem& problem, int tile);

// An input gradient with few channels.
bool suits_scattering(const ConvolutionProblem& problem);
std::unique_ptr<Kernel> scattering_convolution(const ConvolutionProblem& problem);

// For the other two passes with few filters: how many pixels of an output line to compute as one.
int64_t best_pixels_to_merge(const ConvolutionProblem& problem);
std::unique_ptr<Kernel> merged_convolution(const ConvolutionProblem& problem, int64_t pixels);

// The taps that link one position of the image being made to the image being read, along one axis.
struct Reach {
  int64_t count = 0;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  int64_t first_source = 0;
  int64_t source_step = 0;

  int64_t tap(int64_t index) const { return first_tap + index * tap_step; }
  int64_t source(int64_t index) const { return first_source + index * source_step; }

  // Sources may lie outside the image.
  static Reach of(const ConvolutionAxis& axis, ConvolutionPass pass, int64_t position);
  // Without the taps whose sources are outside [0, extent).
  Reach within(int64_t extent) const;
};

// Hands out consecutive parts of a kernel's scratch, each aligned to a cache line.
class ScratchLayout {
 public:
  int64_t reserve(int64_t floats) {
    return std::exchange(floats_, floats_ + round_up(floats, kLineFloats));
  }
  size_t bytes() const { return floats_ * sizeof(float); }

 private:
  int64_t floats_ = 0;
};

// A number for each thread, in scratch, that says what its buffers hold. Each starts as -1.
class ThreadNotes {
 public:
  static int64_t floats() { return thread_count() * kLineFloats; }

  explicit ThreadNotes(float* scratch) : notes_(reinterpret_cast<int64_t*>(scratch)) {
    for (int thread = 0; thread < thread_count(); ++thread) notes_[thread * kStride] = -1;
  }
  int64_t exchange(int thread, int64_t note) const {
    return std::exchange(notes_[thread * kStride], note);
  }

 private:
  static constexpr int64_t kStride = kLineFloats * sizeof(float) / sizeof(int64_t);
  int64_t* notes_;
};

// The next odd number of cache lines. Rows that far apart do not compete for the same cache sets.
constexpr int64_t staggered(int64_t floats) { return round_up(floats, kLineFloats) | kLineFloats; }

// A kernel that makes an image, from a weight in a format of its own. The engine keeps that copy if
// the weight is constant; otherwise it is made in scratch on each run.
class ImageKernel : public Kernel, public TakesGaps {
 public:
  void run(const KernelArguments& arguments) const final;
  size_t scratch_bytes() const final { return scratch_.bytes(); }
  bool can_overwrite(size_t input) const final { return is_residual(problem_.epilogue, input); }
  bool reads_gaps(size_t input) const final { return input == 0 && !problem_.is_backward(); }
  bool writes_gaps() const final {
    return !problem_.is_backward() && !problem_.epilogue.has_residual;
  }
  std::span<const Packing> packings() const final {
    return packing_ ? std::span(&*packing_, 1) : std::span<const Packing>();
  }
  void pack(const Packing& packing, const void* input, void* packed) const final;

 protected:
  struct Operands {
    const float* source;
    const float* weight;
    float* target;
    FloatEpilogue epilogue;
    float* scratch;
  };

  explicit ImageKernel(const ConvolutionProblem& problem) : problem_(problem) {}
  // Unless this is called, `compute` gets the weight as it is. The format's name need not mention
  // the pass, the groups or the SIMD target.
  void use_packed_weight(int64_t floats, std::string_view format);
  virtual void pack_weight(const float* weight, float* packed) const = 0;
  virtual void compute(const Operands& operands) const = 0;

  // Packs the weights that lead from `sources` channels to `targets` others, starting with those at
  // `weight`, as packed[source * source_stride + tap_offsets[tap] + target].
  void transpose_weight(const float* weight, int64_t sources, int64_t targets, float* packed,
                        int64_t source_stride, const int64_t* tap_offsets) const;
  // Draws the same weights into the cache, or one of `shares` equal shares of them. They lie in too
  // many short rows for the processor to foresee.
  void prefetch_weight(const float* weight, int64_t sources, int64_t targets, int64_t share = 0,
                       int64_t shares = 1) const;
  // How far apart in the weight the channels of the two images are.
  int64_t source_weight_stride() const;
  int64_t target_weight_stride() const;

  const ConvolutionProblem problem_;
  const TileKernels& kernels_ = tile_kernels();
  ScratchLayout scratch_;

 private:
  std::optional<Packing> packing_;
  std::optional<int64_t> packed_in_scratch_;
};

}  // namespace glueball::cpu
