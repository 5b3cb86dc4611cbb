// The int8 and bfloat16 products. Each takes the operands of its spec, whose dtypes the request
// gives. Convolutions are forward passes, unless it is said otherwise.
#pragma once

#include <memory>
#include <optional>

#include "cpu/products/narrow/dot_kernels.h"
#include "cpu/products/problem.h"

namespace glueball::cpu {

std::unique_ptr<Kernel> dot_matmul(const spec::Epilogue& epilogue, const KernelRequest& request,
                                   const DotKernels& kernels);

bool is_pointwise(const ConvolutionProblem& problem);

// Without strides, an input gradient is a convolution of the output gradient, by a weight whose
// taps are reversed and whose filters and channels change places. Its padding may be negative.
ConvolutionProblem as_forward(ConvolutionProblem problem);

// Any problem, as a matrix product over the windows of the image. It also takes an input gradient
// of bfloat16 without strides.
std::unique_ptr<Kernel> dot_convolution(const ConvolutionProblem& problem,
                                        const KernelRequest& request, const DotKernels& kernels);

// For bfloat16, unless a line of windows covers a huge line of the image.
bool suits_dot_weight_gradient(const ConvolutionProblem& problem);
std::unique_ptr<Kernel> dot_weight_gradient(const ConvolutionProblem& problem,
                                            const DotKernels& kernels);
// An input gradient of bfloat16, with strides or without.
bool suits_phases(const ConvolutionProblem& problem);
std::unique_ptr<Kernel> dot_input_gradient(const ConvolutionProblem& problem,
                                           const KernelRequest& request, const DotKernels& kernels);
// For a plain 3 x 3 window, and an even number of channels in the image that is read. A weight
// gradient has one group, and may be dilated.
std::unique_ptr<Kernel> bfloat16_winograd(const ConvolutionProblem& problem,
                                          const KernelRequest& request, const DotKernels& kernels);
std::unique_ptr<Kernel> winograd_weight_gradient(const ConvolutionProblem& problem,
                                                 const DotKernels& kernels);

// One filter for each channel, and a small window. It needs no dot-product instruction.
bool suits_narrow_depthwise(const ConvolutionProblem& problem);
std::unique_ptr<Kernel> narrow_depthwise(const ConvolutionProblem& problem,
                                         const KernelRequest& request);

// Whether the processor has the instruction for these images, and the window suits it too.
bool has_dot_depthwise(DType dtype);
bool suits_dot_depthwise(const ConvolutionProblem& problem, DType dtype);
// For such a problem. Null unless the processor and the window suit it.
std::unique_ptr<Kernel> dot_depthwise(const ConvolutionProblem& problem,
                                      const KernelRequest& request);

// With fewer, most of each panel would be empty, and bfloat16 does better widened.
inline constexpr int64_t kLeastColumns = 16;

// The side of the output tile with which Winograd's algorithm should be quickest, if it is exact
// and should beat `dot_convolution` on the `direct` kernels.
std::optional<int> best_integer_winograd_tile(const ConvolutionProblem& problem,
                                              const KernelRequest& request,
                                              const DotKernels& direct);
std::unique_ptr<Kernel> integer_winograd(const ConvolutionProblem& problem,
                                         const KernelRequest& request, int tile);

// Narrow groups would leave lanes empty, so a few at a time are taken as one, whose weight is zero
// between them. That is for codes only: it would spread a NaN.
struct Bundles {
  Bundles(const ConvolutionProblem& problem, DType dtype);

  int64_t groups_in_each = 1;
  int64_t count;
  int64_t channels;  // of each
  int64_t filters;
};

}  // namespace glueball::cpu
