// The arithmetic of exchanging gradients between workers. A *bucket* is the elements of several
// arrays, row-major and one array after another.
#pragma once

#include "glueball/array.h"

namespace glueball {

inline constexpr int64_t kSignsPerByte = 4;

// One array that is already row-major is not copied.
Array pack_bucket(Arrays arrays);
// Views of the bucket, one for each shape. Any elements after the last are padding.
ArrayList unpack_bucket(const Array& bucket, std::span<const Shape> shapes);
// Writes a sum to the elements of `bucket` from `begin` on. It adds from the left, and 16-bit
// floats in float32, so the result does not depend on how arrays were divided among buckets.
void add_in_order(Arrays terms, const Array& bucket, int64_t begin);

// 2-bit compression. Gives what is sent of `gradient + residual`, which is `threshold` where that
// reaches it, its negative likewise, and otherwise 0; and the rest, which is the next residual.
ArrayList quantize(const Array& gradient, const Array& residual, double threshold);
// The signs of a bucket's elements, in bytes.
Array pack_signs(const Array& bucket);
// A bucket of the signs, with those that pad the last byte, times `magnitude`.
Array unpack_signs(const Array& codes, double magnitude, DType dtype);

}  // namespace glueball
