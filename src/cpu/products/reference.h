// Plain kernels for every dtype but the 16-bit floats. They sum in 64 bits, serve what the tuned
// kernels do not, and are the oracle that those are tested against.
#pragma once

#include <memory>

#include "cpu/products/problem.h"

namespace glueball::cpu {

std::unique_ptr<Kernel> reference_matmul(const spec::MatMul& spec, const KernelRequest& request);
std::unique_ptr<Kernel> reference_convolution(const ConvolutionProblem& problem, DType dtype);

// Applies an epilogue to an output that holds bare products.
void finish_float64(const spec::Epilogue& spec, const KernelArguments& arguments, int64_t rows,
                    int64_t channels);

}  // namespace glueball::cpu
