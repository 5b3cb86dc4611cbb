// NumPy's triangles, and its Kronecker and cross products.
#include <algorithm>

#include "core/axes.h"
#include "core/check.h"
#include "ops/numpy/support.h"
#include "ops/table.h"
#include "ops/tensor/creation.h"
#include "ops/tensor/shapes.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/linalg.h"
#include "primitives/products.h"

namespace glueball {
namespace {

using OptionalInt = std::optional<int64_t>;

Array triangle_of_ones(int64_t rows, OptionalInt columns, int64_t k, std::optional<DType> dtype,
                       Device device) {
  const Array ones =
      full({rows, columns.value_or(rows)}, 1, dtype.value_or(DType::kFloat32), device);
  return keep_triangle(ones, Triangle::kLower, k);
}

ArrayList lower_positions(int64_t rows, int64_t k, OptionalInt columns, Device device) {
  const int64_t height = std::max<int64_t>(rows, 0);
  const int64_t width = std::max<int64_t>(columns.value_or(rows), 0);
  const Array positions = nonzero(triangle_of_ones(height, width, k, DType::kUInt8, device));
  return {squeeze(slice_axis(positions, 1, 0, 1), {1}),
          squeeze(slice_axis(positions, 1, 1, 2), {1})};
}

Array kronecker_product(const Array& a, const Array& b) {
  const ArrayList factors = with_common_dtype({a, b});
  const int rank = std::max(a.rank(), b.rank());
  const Shape outer = with_leading_axes(a, rank).shape();
  const Shape inner = with_leading_axes(b, rank).shape();
  Shape spread_outer;
  Shape spread_inner;
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    for (const int64_t extent : {outer[axis], int64_t{1}}) spread_outer.push_back(extent);
    for (const int64_t extent : {int64_t{1}, inner[axis]}) spread_inner.push_back(extent);
    shape.push_back(outer[axis] * inner[axis]);
  }
  return reshape(reshape(factors[0], spread_outer) * reshape(factors[1], spread_inner), shape);
}

// The three components of vectors along an axis. Plane ones have zeros for the third.
ArrayList components(const Array& vectors, int64_t axis) {
  const Array x = move_axis(vectors, axis, -1);
  require(x.extent(-1) == 2 || x.extent(-1) == 3,
          "expected vectors of 2 or 3 elements along axis {}, got shape {}", axis, vectors.shape());
  ArrayList parts = split(x, -1, Ints(x.extent(-1), 1));
  if (parts.size() == 2) parts.push_back(zeros_like(parts[0]));
  return parts;
}

Array cross_product(const Array& a, const Array& b, int64_t axisa, int64_t axisb, int64_t axisc) {
  const ArrayList factors = with_common_dtype({a, b});
  const ArrayList u = components(factors[0], axisa);
  const ArrayList v = components(factors[1], axisb);
  const auto minor = [&](int i, int j) { return u[i] * v[j] - u[j] * v[i]; };
  const bool is_plane = a.extent(normalize_axis(axisa, a.rank())) == 2 &&
                        b.extent(normalize_axis(axisb, b.rank())) == 2;
  if (is_plane) return squeeze(minor(0, 1), {-1});
  return move_axis(concatenate({minor(1, 2), minor(2, 0), minor(0, 1)}, -1), -1, axisc);
}

// Of a wide matrix, the leading square decides Q.
ArrayList reduced_qr(const Array& a) {
  check_matrices(a);
  const int64_t rows = a.extent(-2);
  if (rows >= a.extent(-1)) return qr(a);
  const ArrayList square = qr(slice_axis(a, -1, 0, rows));
  const Array rest = matmul(transpose_matrices(square[0]), slice_axis(a, -1, rows, a.extent(-1)));
  return {square[0], concatenate({square[1], rest}, -1)};
}

void define_matrices(Table& table) {
  table
      .define("_npi_tri", "N, M=None, k=0, dtype=None, ctx=None",
              "Ones up to `k` places above the diagonal, and zeros beyond.", triangle_of_ones)
      .infer_dtypes(dtype_attribute_or(DType::kFloat32))
      .expose("np.tri");
  table
      .define("_npi_triu", "data, k=0",
              "Zeros what is less than `k` places above the diagonal. A vector fills each row.",
              [](const Array& data, int64_t k) {
                const Array matrices =
                    data.rank() == 1 ? broadcast_to(data, {data.size(), data.size()}) : data;
                return keep_triangle(matrices, Triangle::kUpper, k);
              })
      .expose("np.triu", "m:data, k");
  table
      .define("_npi_tril_indices", "n, k=0, m=None, ctx=None",
              "The rows and the columns of the ones of `tri(n, m, k)`.", lower_positions)
      .outputs(2)
      .infer_dtypes(fixed_dtype(DType::kInt64))
      .expose("np._forms.tril_indices");
  table
      .define("_npi_kron", "a, b", "A block of `b` for each element of `a`, scaled by that.",
              kronecker_product)
      .infer_dtypes(common_dtype_rule())
      .expose("np.kron");
  table
      .define("_npi_cross", "a, b, axisa=-1, axisb=-1, axisc=-1",
              "Cross products of vectors. Two plane vectors give only the third component.",
              cross_product)
      .infer_dtypes(common_dtype_rule())
      .expose("np._forms.cross");
  table.define("_npi_qr", "A", "Q with orthonormal columns, and triangular R.", reduced_qr)
      .outputs(2)
      .casts(CastRule::kFloat32)
      .expose("np._forms.qr");
}

const Family kMatrices(define_matrices);

}  // namespace
}  // namespace glueball
