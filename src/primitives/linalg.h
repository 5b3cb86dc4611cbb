// Linear algebra on the last two axes. `core/specs/linalg.h` gives the shapes of the results.
#pragma once

#include "glueball/array.h"

namespace glueball {

enum class Triangle : uint8_t { kLower, kUpper };

// Throw unless `a` is a batch of matrices, or of square ones.
void check_matrices(const Array& a);
void check_square(const Array& a);

Array transpose_matrices(const Array& a);
// Zeros outside the triangle that ends `offset` diagonals above the main one.
Array keep_triangle(const Array& a, Triangle triangle, int64_t offset = 0);
// Square matrices with `values` on one diagonal.
Array diagonal_matrices(const Array& values, int64_t offset = 0);
Array identity_like(const Array& a);

Array cholesky(const Array& a);
// x with a x = b. Their batch axes must be equal.
Array solve_triangular(const Array& a, const Array& b, Triangle triangle);
Array solve(const Array& a, const Array& b);
// The gradient at a singular matrix is zero.
ArrayList sign_and_log_determinant(const Array& a);
// Of matrices with at least as many rows as columns.
ArrayList qr(const Array& a);
ArrayList symmetric_eigen(const Array& a);
ArrayList eigen(const Array& a);
ArrayList svd(const Array& a);

}  // namespace glueball
