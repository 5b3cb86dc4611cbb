#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "glueball/dtype.h"
#include "glueball/small_vector.h"

#pragma GCC visibility push(default)
namespace glueball {

using Ints = SmallVector<int64_t, 6>;
using Shape = Ints;

// Python's spelling: "(2, 3)", "(2,)".
std::string to_string(const Ints& values);

inline int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

// How an array's elements lie in memory. Strides count elements, and may be zero or negative.
// The stride of an axis of extent 1 means nothing, and every predicate here ignores it.
struct Layout {
  Shape shape;
  Ints strides;
  DType dtype = DType::kFloat32;

  // These throw for a negative extent, or for a size in bytes that 63 bits cannot hold.
  static Layout row_major(const Shape& shape, DType dtype);
  // For a shape (batch, channels, spatial...): channels vary fastest.
  static Layout channels_last(const Shape& shape, DType dtype);
  // `order` lists the axes from slowest to fastest.
  static Layout in_order(const Shape& shape, const Ints& order, DType dtype);
  // A dense layout with the shape and axis order of `other`.
  static Layout dense_like(const Layout& other, DType dtype);

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return element_count(shape); }
  // The bytes that a dense array of this shape takes.
  size_t bytes() const { return size() * size_of(dtype); }

  bool is_row_major() const;
  bool is_channels_last() const;
  // Whether the elements fill one block that starts at the first element, in any axis order.
  bool is_dense() const;
  // The axes from slowest to fastest. Broadcast axes and those of extent 1 keep their places.
  Ints axis_order() const;
  // Whether both have one shape and visit memory alike, whatever their dtypes.
  bool has_strides_of(const Layout& other) const;
  // The same elements under another shape of the same size, if strides can express that.
  std::optional<Layout> reshaped(const Shape& new_shape) const;

  bool operator==(const Layout& other) const {
    return dtype == other.dtype && has_strides_of(other);
  }
};

// "float32 (2, 3)".
std::string to_string(const Layout& layout);

}  // namespace glueball
#pragma GCC visibility pop
