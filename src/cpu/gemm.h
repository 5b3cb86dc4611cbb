// Float32 matrix products on raw memory, for kernels that have some inside them.
//
// A large product uses the thread pool, unless it is called from one of several tasks. Nothing here
// allocates or flushes denormals. Extents must be positive, but the depth may be zero.
#pragma once

#include <cstdint>

#include "cpu/products/problem.h"

namespace glueball::cpu {

// To add a product to `c`, pass `{.residual = c}`.
using FloatEpilogue = BoundEpilogue<float>;

struct MatrixView {
  const float* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  MatrixView transposed() const { return {data, column_stride, row_stride}; }
  MatrixView from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// (rows, depth) times (depth, columns).
struct ProductExtents {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// A right operand that is used many times is packed once, into 64-byte aligned memory. The size is
// a multiple of 64 bytes, and like the format it depends on the SIMD target.
int64_t packed_matrix_floats(int64_t depth, int64_t columns);
void pack_matrix(MatrixView b, int64_t depth, int64_t columns, float* packed);
void multiply_packed(MatrixView a, const float* packed_b, ProductExtents extents, float* c,
                     int64_t c_row_stride, const FloatEpilogue& epilogue = {});

// One that is used once is packed piece by piece, in 64-byte aligned scratch.
int64_t multiply_scratch_floats(ProductExtents extents);
void multiply(MatrixView a, MatrixView b, ProductExtents extents, float* c, int64_t c_row_stride,
              float* scratch, const FloatEpilogue& epilogue = {});

}  // namespace glueball::cpu
