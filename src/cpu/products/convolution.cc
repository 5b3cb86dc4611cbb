// Chooses the algorithm for each convolution.
#include "cpu/products/problem.h"
#include "cpu/products/reference.h"
#include "cpu/registry.h"

namespace glueball::cpu {

ConvolutionProblem make_problem(Pass pass, const spec::ConvolutionGeometry& geometry,
                                const Shape& input, const Shape& weight) {
  ConvolutionProblem problem{pass, input[0], geometry.groups, input[1], weight[0]};
  const size_t count = geometry.stride.size();
  for (size_t i = 0; i < count; ++i) {
    ConvolutionAxis& axis = problem.axes[problem.axes.size() - count + i];
    axis = {input[i + 2],        0, weight[i + 2], geometry.stride[i], geometry.padding[i],
            geometry.dilation[i]};
    const int64_t span = (axis.window - 1) * axis.dilation + 1;
    axis.output = (axis.input + 2 * axis.padding - span) / axis.stride + 1;
  }
  return problem;
}

namespace {

std::unique_ptr<Kernel> prepare(const ConvolutionProblem& problem, DType dtype) {
  return reference_convolution(problem, dtype);
}

std::unique_ptr<Kernel> prepare_forward(const spec::Convolution& spec,
                                        const KernelRequest& request) {
  ConvolutionProblem problem =
      make_problem(Pass::kForward, spec.geometry, request.input(0).shape, request.input(1).shape);
  problem.epilogue = spec.epilogue;
  problem.has_constant_weight = request.is_constant(1);
  return prepare(problem, request.output().dtype);
}

std::unique_ptr<Kernel> prepare_input_gradient(const spec::ConvolutionInputGradient& spec,
                                               const KernelRequest& request) {
  ConvolutionProblem problem =
      make_problem(Pass::kInputGradient, spec.geometry, spec.input_shape, request.input(1).shape);
  problem.has_constant_weight = request.is_constant(1);
  return prepare(problem, request.output().dtype);
}

std::unique_ptr<Kernel> prepare_weight_gradient(const spec::ConvolutionWeightGradient& spec,
                                                const KernelRequest& request) {
  return prepare(
      make_problem(Pass::kWeightGradient, spec.geometry, request.input(0).shape, spec.weight_shape),
      request.output().dtype);
}

const Registration<spec::Convolution> kForward(prepare_forward, reals_only);
const Registration<spec::ConvolutionInputGradient> kInputGradient(prepare_input_gradient,
                                                                  reals_only);
const Registration<spec::ConvolutionWeightGradient> kWeightGradient(prepare_weight_gradient,
                                                                    reals_only);

}  // namespace
}  // namespace glueball::cpu
