// Float64 products, and the two routines that they and elimination are made of.
#pragma once

#include <memory>

#include "cpu/gemm.h"
#include "cpu/products/walk.h"

namespace glueball::cpu {

template <class T>
struct Strided {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  operator Strided<const T>() const { return {data, row_stride, column_stride}; }
  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  Strided from(int64_t row, int64_t column) const {
    return {&(*this)(row, column), row_stride, column_stride};
  }
  Strided transposed() const { return {data, column_stride, row_stride}; }
};

// What becomes of the values that a product's target holds.
enum class Merge : uint8_t { kReplace, kAdd, kSubtract };

// A multiple of the columns that these routines take at once, on every target.
inline constexpr int64_t kFloat64Strip = 32;

// Both run on one thread. The rows of `c` are contiguous, and the depth is positive.
void multiply_float64(Strided<const double> a, Strided<const double> b, ProductExtents extents,
                      Strided<double> c, Merge merge);
// Replaces `b` with the x of `lower` x = b. It reads no element above the diagonal, nor the
// diagonal if `has_unit_diagonal`. Scratch has room for `rows` rows of a strip.
void solve_lower_float64(Strided<const double> lower, bool has_unit_diagonal, Strided<double> b,
                         int64_t rows, int64_t columns, double* scratch);

// A batch of products. The views give only strides.
struct Float64Product {
  ProductExtents extents;
  MatrixView a;
  MatrixView b;
  Walk a_batch;
  Walk b_batch;
  spec::Epilogue epilogue;
};

std::unique_ptr<Kernel> float64_matmul(Float64Product product);
// None of the arrays may be empty.
std::unique_ptr<Kernel> float64_convolution(const ConvolutionProblem& problem);

}  // namespace glueball::cpu
