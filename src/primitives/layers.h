// Pooling, softmax and normalisation. Operands are floating, share a dtype, and have any strides.
// But beside 16-bit data, the vectors of a norm are float32.
#pragma once

#include "core/specs/layers.h"
#include "glueball/array.h"

namespace glueball {

// (batch, channels, spatial...) -> (batch, channels, taps, windows), with `fill` outside the image.
Array unfold(const Array& image, const spec::Windows& windows, Scalar fill);
// The transpose of `unfold`: adds each tap to its place in an image of `shape`.
Array fold(const Array& taps, const spec::Windows& windows, const Shape& shape);
// The first of equal maxima gets the gradient.
Array pool(const Array& image, spec::Pool::Kind kind, const spec::Windows& windows);

// These are of `scale * x`.
Array softmax(const Array& x, int64_t axis, double scale = 1);
Array log_softmax(const Array& x, int64_t axis, double scale = 1);

// `vector` reshaped to broadcast along one axis of an array of `rank`.
Array along_axis(const Array& vector, int axis, int rank);

struct Moments {
  Array mean;
  Array variance;  // biased
};

struct NormalizedBatch {
  Array output;
  Moments moments;  // vectors, through which no gradient flows
};
// Normalises each index of `axis` over all the other axes.
NormalizedBatch batch_norm(const Array& x, const Array& gamma, const Array& beta, int64_t axis,
                           double epsilon);
Array layer_norm(const Array& x, const Array& gamma, const Array& beta, int64_t axis,
                 double epsilon);

}  // namespace glueball
