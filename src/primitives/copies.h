// Primitives that make arrays, or move elements without arithmetic.
#pragma once

#include "glueball/array.h"
#include "primitives/views.h"

namespace glueball {

// A 0-d array of the dtype and on the device of `like`.
Array scalar_like(Scalar value, const Array& like);
// These are broadcast views of one element, which take memory only once they are written.
Array full(const Shape& shape, Scalar value, DType dtype, Device device);
Array full_like(const Array& like, Scalar value);
inline Array zeros_like(const Array& like) { return full_like(like, 0); }
inline Array ones_like(const Array& like) { return full_like(like, 1); }
// start, start + step, ...: computed in int64 if both are integers, and otherwise in double.
Array arange(Scalar start, Scalar step, int64_t count, DType dtype, Device device);

// Always new memory. `x` broadcasts to the dense `layout`, and is cast to its dtype.
Array copy_as(const Array& x, const Layout& layout);
// These return `x` itself if it is already as asked.
Array cast(const Array& x, DType dtype);
Array row_major(const Array& x);
Array channels_last(const Array& x);
Array dense(const Array& x);
Array with_strides_of(const Array& x, const Layout& dense_layout);
Array to_device(const Array& x, Device device);

Array concatenate(Arrays parts, int64_t axis);
Array stack(Arrays parts, int64_t axis);
// Consecutive pieces of the given extents, as views. Their gradient is one concatenation.
ArrayList split(const Array& x, int64_t axis, const Ints& extents);
// `base` with `update` broadcast into the part that `ranges` select.
Array with_slice(const Array& base, const Ranges& ranges, const Array& update);
// Adds `before[i]` and `after[i]` copies of `value` on each axis.
Array pad(const Array& x, const Ints& before, const Ints& after, Scalar value);

}  // namespace glueball
