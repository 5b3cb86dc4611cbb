// Arrays made from numbers alone, for the classic and the NumPy operators.
#pragma once

#include "glueball/operator.h"

namespace glueball {

Array linspace(double start, double stop, int64_t count, bool endpoint, DType dtype, Device device);
// Ones on the diagonal `offset` places above the main one.
Array eye(int64_t rows, int64_t columns, int64_t offset, DType dtype, Device device);
// The int64 positions along `axis` of `like`, in a shape that broadcasts against it.
Array positions_along(const Array& like, int64_t axis);

// A rule for `infer_dtypes`: the first output follows the `dtype` attribute, if that is set.
InferenceRule dtype_attribute_or(DType fallback);

}  // namespace glueball
