#include "core/axes.h"

#include "core/check.h"

namespace glueball {

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::kValue, "axis {} is out of range for an array of {} axes", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Ints normalize_axes(const Ints& axes, int rank) {
  Ints result = axes;
  int64_t* next = result.begin();
  int greatest = -1;
  for (const int64_t given : axes) {
    const int axis = normalize_axis(given, rank);
    if (axis <= greatest && std::count(result.begin(), next, axis) != 0) {
      fail(ErrorKind::kValue, "axis {} is repeated in {}", axis, axes);
    }
    greatest = std::max(greatest, axis);
    *next++ = axis;
  }
  return result;
}

Ints axis_range(int first, int last) {
  Ints result;
  for (int axis = first; axis < last; ++axis) result.push_back(axis);
  return result;
}

Ints other_axes(const Ints& axes, int rank) {
  Ints result;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) == 0) result.push_back(axis);
  }
  return result;
}

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse = permutation;
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

int64_t extent_product(const Shape& shape, int first, int last) {
  int64_t product = 1;
  for (int axis = first; axis < last; ++axis) product *= shape[axis];
  return product;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  int64_t* extent = result.end() - shorter.size();
  for (const int64_t other : shorter) {
    if (*extent == 1) {
      *extent = other;
    } else if (other != 1 && other != *extent) {
      fail(ErrorKind::kValue, "operands could not be broadcast together with shapes {} and {}", a,
           b);
    }
    ++extent;
  }
  return result;
}

Layout broadcast_layout(const Layout& layout, const Shape& shape) {
  Layout result = Layout::row_major(shape, layout.dtype);
  const int added = result.rank() - layout.rank();
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < result.rank(); ++axis) {
    const int64_t extent = axis < added ? 1 : layout.shape[axis - added];
    fits = extent == 1 || extent == shape[axis];
    result.strides[axis] = extent == 1 ? 0 : layout.strides[axis - added];
  }
  if (!fits) fail(ErrorKind::kValue, "cannot broadcast the shape {} to {}", layout.shape, shape);
  return result;
}

}  // namespace glueball
