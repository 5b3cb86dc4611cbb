// Chooses the products of bfloat16 that do better without widening.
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

std::unique_ptr<Kernel> prepare_convolution(const spec::Convolution& spec,
                                            const KernelRequest& request) {
  ConvolutionProblem problem = make_problem(ConvolutionPass::kForward, spec.geometry,
                                            request.input(0).shape, request.input(1).shape);
  problem.epilogue = spec.epilogue;
  problem.has_constant_weight = request.is_constant(1);
  if (!Finisher::supports(spec.epilogue)) return nullptr;
  if (suits_narrow_depthwise(problem)) return narrow_depthwise(problem, request);
  // The instruction doubles the speed of float32, and Winograd does more.
  const DotKernels* kernels = bfloat16_dot_kernels();
  if (kernels == nullptr || problem.group_filters() < kLeastColumns ||
      best_winograd_tile(problem)) {
    return nullptr;
  }
  return dot_convolution(problem, request, *kernels);
}

// That of a pointwise convolution is a matrix product with a row for each pixel.
std::unique_ptr<Kernel> prepare_input_gradient(const spec::ConvolutionInputGradient& spec,
                                               const KernelRequest& request) {
  const ConvolutionProblem problem = make_problem(ConvolutionPass::kInputGradient, spec.geometry,
                                                  spec.input_shape, request.input(1).shape);
  if (problem.groups > 1 || !is_pointwise(problem)) return nullptr;
  const int64_t pixels = problem.batch * problem.input_pixels();
  const Layout gradient = Layout::row_major({pixels, problem.filters}, DType::kBFloat16);
  const Layout weight = Layout::row_major({problem.filters, problem.channels}, DType::kBFloat16);
  const Layout output = Layout::row_major({pixels, problem.channels}, DType::kBFloat16);
  const Layout* inputs[] = {&gradient, &weight};
  return prepare_matmul({}, {inputs, {&output, 1}});
}

}  // namespace

std::unique_ptr<Kernel> bfloat16_product(int number, const void* spec,
                                         const KernelRequest& request) {
  if (request.input(0).size() == 0) return nullptr;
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
  return nullptr;
}

}  // namespace glueball::cpu
