// Reductions over the given axes, which may be negative. No axes means no reduction.
#pragma once

#include "core/specs/reduce.h"
#include "glueball/array.h"

namespace glueball {

// Each element that ties for a maximum or minimum gets the whole gradient, as in MXNet.
Array reduce(Reduction reduction, const Array& x, const Ints& axes, bool keep_axes = false);
inline Array sum(const Array& x, const Ints& axes, bool keep_axes = false) {
  return reduce(Reduction::kSum, x, axes, keep_axes);
}
Array mean(const Array& x, const Ints& axes, bool keep_axes = false);
// int64 positions.
Array arg_reduce(Reduction reduction, const Array& x, int64_t axis, bool keep_axis = false);
// Undoes the broadcast of `shape` to the shape of `x`.
Array sum_to_shape(const Array& x, const Shape& shape);

}  // namespace glueball
