// With twisters, Dropout is two primitives: `spec::RandomBits`, whose result is all that the
// backward pass keeps, and `spec::ScaleByBits`. With keys, it is a product with a floating mask.
#pragma once

#include "glueball/array.h"

namespace glueball {

// Zeroes elements of floating data with the probability `p`, and divides the rest by 1 - p.
// Elements along `shared_axes` share their fate.
Array dropout(const Array& data, double p, const Ints& shared_axes = {});
// The same, with the draws that MXNet makes between the layers of an RNN.
Array dropout_between_layers(const Array& data, double p);

// See `spec::ScaleByBits`. The bits follow the row-major order of `data`, whatever its strides.
Array scale_by_bits(const Array& data, const Array& bits, double scale);

}  // namespace glueball
