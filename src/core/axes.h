// Checks and arithmetic on axes and shapes that many operations share.
#pragma once

#include "glueball/layout.h"

namespace glueball {

constexpr int64_t divide_up(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

// Counts a negative axis from the end. Throws if it is out of range.
int normalize_axis(int64_t axis, int rank);
// The same for several, in their order. Throws if one is repeated.
Ints normalize_axes(const Ints& axes, int rank);
// first, first + 1, ..., last - 1.
Ints axis_range(int first, int last);
// The axes below `rank` that are not in `axes`, which must be normalized.
Ints other_axes(const Ints& axes, int rank);
Ints inverse_permutation(const Ints& permutation);
// The product of the extents of axes [first, last).
int64_t extent_product(const Shape& shape, int first, int last);

// NumPy's rule. Throws if the shapes do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);
// `layout` seen under `shape`, with zero strides on the axes it repeats along. Throws if it cannot.
Layout broadcast_layout(const Layout& layout, const Shape& shape);

}  // namespace glueball
