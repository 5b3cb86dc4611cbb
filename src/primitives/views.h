// Primitives that only change how elements are addressed. They are O(1) and copy-on-write, so to
// their callers they are copies. Negative axes count from the end.
#pragma once

#include <optional>

#include "core/specs/fields.h"
#include "glueball/array.h"

namespace glueball {

// Python's `begin:end:step`, which means something for any extent. An end that was left out lies
// beyond every extent.
struct SliceBounds {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t step = 0;  // 0 if there are none
  GLUEBALL_FIELDS(SliceBounds, begin, end, step);
};

// `count` elements of an axis, from `start`, `step` apart.
struct Range {
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;
  SliceBounds bounds = {};  // that gave it, so that a trace can be carried to other sizes

  // What Python's `begin:end:step` selects from `extent` elements.
  static Range from_slice(std::optional<int64_t> begin, std::optional<int64_t> end,
                          std::optional<int64_t> step, int64_t extent);
  GLUEBALL_FIELDS(Range, start, count, step, bounds);
};
// For the leading axes; the rest are taken whole.
using Ranges = SmallVector<Range, 4>;

// One extent may be -1. This copies if strides cannot express the new shape.
Array reshape(const Array& x, const Shape& shape);
Array expand_dims(const Array& x, int64_t axis);
Array squeeze(const Array& x, const Ints& axes);
Array transpose(const Array& x, const Ints& axes);
Array swap_axes(const Array& x, int64_t first, int64_t second);
Array move_axis(const Array& x, int64_t source, int64_t destination);
Array broadcast_to(const Array& x, const Shape& shape);
Array slice(const Array& x, const Ranges& ranges);
// Elements [begin, end) of one axis, which must hold them.
Array slice_axis(const Array& x, int64_t axis, int64_t begin, int64_t end);
Array flip(const Array& x, const Ints& axes);
// Drops both axes and appends the diagonal, as NumPy does.
Array diagonal(const Array& x, int64_t offset, int64_t first_axis, int64_t second_axis);

// What MXNet returns as an alias (`x.reshape(...)`, `x[i]`, `x[a:b]`): row-major elements of `x`
// from `offset` on. Gradients flow through it.
Array alias(const Array& x, const Shape& shape, int64_t offset = 0);

}  // namespace glueball
