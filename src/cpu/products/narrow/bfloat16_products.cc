// Chooses the products of bfloat16 that do better without widening.
#include <algorithm>

#include "cpu/bfloat16.h"
#include "cpu/products/convolution.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/finish.h"

namespace glueball::cpu {
namespace {

// With fewer columns, most of each panel would be empty.
constexpr int64_t kLeastColumns = 16;

std::unique_ptr<Kernel> prepare_matmul(const spec::MatMul& spec, const KernelRequest& request) {
  const DotKernels* kernels = bfloat16_dot_kernels();
  if (kernels == nullptr || request.output().shape.back() < kLeastColumns ||
      !Finisher::supports(spec.epilogue)) {
    return nullptr;
  }
  return dot_matmul(spec.epilogue, request, *kernels);
}

// Null if float32 does better. The instruction doubles its speed, and Winograd does more.
const DotKernels* kernels_for(const ConvolutionProblem& problem, int64_t columns) {
  const DotKernels* kernels = bfloat16_dot_kernels();
  return kernels == nullptr || columns < kLeastColumns || best_winograd_tile(problem) ? nullptr
                                                                                      : kernels;
}

std::unique_ptr<Kernel> prepare_convolution(const spec::Convolution& spec,
                                            const KernelRequest& request) {
  ConvolutionProblem problem = make_problem(ConvolutionPass::kForward, spec.geometry,
                                            request.input(0).shape, request.input(1).shape);
  problem.epilogue = spec.epilogue;
  problem.has_constant_weight = request.is_constant(1);
  if (!Finisher::supports(spec.epilogue)) return nullptr;
  if (suits_narrow_depthwise(problem)) return narrow_depthwise(problem, request);
  const DotKernels* kernels = kernels_for(problem, problem.group_filters());
  return kernels == nullptr ? nullptr : dot_convolution(problem, request, *kernels);
}

// With strides, most of each window would be zeros, which the float32 kernels skip.
std::unique_ptr<Kernel> prepare_input_gradient(const spec::ConvolutionInputGradient& spec,
                                               const KernelRequest& request) {
  ConvolutionProblem problem = make_problem(ConvolutionPass::kInputGradient, spec.geometry,
                                            spec.input_shape, request.input(1).shape);
  problem.has_constant_weight = request.is_constant(1);
  const bool has_strides = std::any_of(problem.axes.begin(), problem.axes.end(),
                                       [](const ConvolutionAxis& axis) { return axis.stride > 1; });
  const DotKernels* kernels = kernels_for(problem, problem.group_channels());
  return kernels == nullptr || has_strides ? nullptr : dot_convolution(problem, request, *kernels);
}

std::unique_ptr<Kernel> prepare_weight_gradient(const spec::ConvolutionWeightGradient& spec,
                                                const KernelRequest& request) {
  const ConvolutionProblem problem = make_problem(ConvolutionPass::kWeightGradient, spec.geometry,
                                                  request.input(0).shape, spec.weight_shape);
  // Few filters would not repay writing the windows out.
  const DotKernels* kernels = kernels_for(
      problem, std::min(problem.group_filters(), problem.taps() * problem.group_channels()));
  return kernels == nullptr ? nullptr : dot_weight_gradient(problem, *kernels);
}

}  // namespace

std::unique_ptr<Kernel> bfloat16_product(int number, const void* spec,
                                         const KernelRequest& request) {
  const auto is_empty = [](const Layout* input) { return input->size() == 0; };
  if (std::any_of(request.inputs.begin(), request.inputs.end(), is_empty)) return nullptr;
  if (number == spec_number<spec::MatMul>()) {
    return prepare_matmul(*static_cast<const spec::MatMul*>(spec), request);
  }
  if (number == spec_number<spec::Convolution>()) {
    return prepare_convolution(*static_cast<const spec::Convolution*>(spec), request);
  }
  if (number == spec_number<spec::ConvolutionInputGradient>()) {
    return prepare_input_gradient(*static_cast<const spec::ConvolutionInputGradient*>(spec),
                                  request);
  }
  if (number == spec_number<spec::ConvolutionWeightGradient>()) {
    return prepare_weight_gradient(*static_cast<const spec::ConvolutionWeightGradient*>(spec),
                                   request);
  }
  return nullptr;
}

}  // namespace glueball::cpu
