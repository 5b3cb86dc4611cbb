// Rearrangements that the classic and the NumPy operators share.
#pragma once

#include "glueball/array.h"

namespace glueball {

// Applies the codes of the classic `Reshape` (0, -2, -3, -4) to `shape`. A -1 is left to `reshape`.
Shape apply_reshape_codes(const Shape& shape, const Ints& codes, bool reverse);

// `x` with leading axes of extent 1, up to `rank`.
Array with_leading_axes(const Array& x, int rank);
Array reverse_axes(const Array& x);
// These follow NumPy.
Array tile(const Array& x, const Ints& repetitions);
Array repeat(const Array& x, int64_t count, int64_t axis);
// A square matrix of zeros with `vector` on a diagonal.
Array diagonal_matrix(const Array& vector, int64_t offset);

}  // namespace glueball
