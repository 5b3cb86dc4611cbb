#pragma once

#include <memory>

#include "cpu/gemm.h"
#include "cpu/products/walk.h"

namespace glueball::cpu {

// A batch of products without an epilogue. The views give only strides.
struct Float64Product {
  ProductExtents extents;
  MatrixView a;
  MatrixView b;
  Walk a_batch;
  Walk b_batch;
};

std::unique_ptr<Kernel> float64_matmul(Float64Product product);

}  // namespace glueball::cpu
