// Positions as data, for the classic and the NumPy operators.
#pragma once

#include <string_view>

#include "core/specs/indexing.h"
#include "glueball/array.h"

namespace glueball {

// For the `mode` of an operator: "clip", "wrap" or "raise".
Bounds bounds_named(std::string_view mode);
// int64 `positions` below `extent`, in a dtype that must be able to hold them all.
Array positions_as(const Array& positions, int64_t extent, DType dtype);
// The parts of `x` along its first axis.
ArrayList unstack(const Array& x);

// A new last axis of `depth`. A position outside it gives only `off`.
Array one_hot(const Array& positions, int64_t depth, Scalar on, Scalar off, DType dtype);
// (rank, ...) coordinates from row-major positions. The first extent may be -1.
Array unravel(const Array& positions, const Shape& shape);
Array sort(const Array& x, int64_t axis, bool descending);
// int64 counts between ascending edges. The last bin includes its upper edge.
Array histogram(const Array& x, const Array& edges);

}  // namespace glueball
