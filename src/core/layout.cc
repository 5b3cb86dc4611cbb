#include "glueball/layout.h"

#include <cstdlib>

#include "core/axes.h"
#include "core/check.h"
#include "core/limits.h"

namespace glueball {
namespace {

[[noreturn]] void reject_shape(const Shape& shape) {
  require(shape.size() <= kMostAxes, "expected at most {} axes, got {}", kMostAxes, shape.size());
  require(*std::min_element(shape.begin(), shape.end()) >= 0,
          "expected extents of at least 0, got the shape {}", shape);
  fail(ErrorKind::kMemory, "an array of shape {} is too large to address", shape);
}

// `axis_at(i)` is the i-th slowest axis.
template <class AxisAt>
Layout dense_layout(const Shape& shape, DType dtype, AxisAt axis_at) {
  Layout layout{shape, shape, dtype};
  int64_t* strides = layout.strides.data();
  const int64_t* extents = shape.data();
  int64_t stride = 1;
  bool is_valid = layout.rank() <= kMostAxes;
  for (int i = layout.rank() - 1; i >= 0; --i) {
    const auto axis = axis_at(i);
    const int64_t extent = extents[axis];
    strides[axis] = stride;
    if (extent != 0) is_valid &= extent > 0 && !__builtin_mul_overflow(stride, extent, &stride);
  }
  if (!is_valid || __builtin_mul_overflow(stride, size_of(dtype), &stride)) reject_shape(shape);
  return layout;
}

template <class AxisAt>
bool is_dense_in_order(const Layout& layout, AxisAt axis_at) {
  int64_t expected = 1;
  bool matches = true;
  for (int i = layout.rank() - 1; i >= 0; --i) {
    const auto axis = axis_at(i);
    matches &= layout.shape[axis] == 1 || layout.strides[axis] == expected;
    expected *= layout.shape[axis];
  }
  return matches || expected == 0;
}

constexpr auto kSameAxis = [](int position) { return position; };

auto channels_last_order(int rank) {
  return [rank](int position) {
    return position == 0 ? 0 : position == rank - 1 ? 1 : position + 1;
  };
}

}  // namespace

std::string to_string(const Ints& values) {
  std::string result = "(";
  for (const int64_t value : values) {
    result += (result.size() > 1 ? ", " : "") + std::to_string(value);
  }
  return result + (values.size() == 1 ? ",)" : ")");
}

std::string to_string(const Layout& layout) { return text("{} {}", layout.dtype, layout.shape); }

Layout Layout::row_major(const Shape& shape, DType dtype) {
  return dense_layout(shape, dtype, kSameAxis);
}

Layout Layout::channels_last(const Shape& shape, DType dtype) {
  return dense_layout(shape, dtype, channels_last_order(static_cast<int>(shape.size())));
}

Layout Layout::in_order(const Shape& shape, const Ints& order, DType dtype) {
  return dense_layout(shape, dtype, [&](int position) { return order[position]; });
}

Layout Layout::dense_like(const Layout& other, DType dtype) {
  if (other.is_row_major()) return row_major(other.shape, dtype);
  return in_order(other.shape, other.axis_order(), dtype);
}

bool Layout::is_row_major() const { return is_dense_in_order(*this, kSameAxis); }

bool Layout::is_channels_last() const {
  return is_dense_in_order(*this, channels_last_order(rank()));
}

bool Layout::is_dense() const {
  if (is_row_major()) return true;
  const Ints order = axis_order();
  return is_dense_in_order(*this, [&](int position) { return order[position]; });
}

Ints Layout::axis_order() const {
  Ints order = axis_range(0, rank());
  const auto can_move = [&](int position) {
    return shape[position] != 1 && strides[position] != 0;
  };
  // An insertion sort among the positions that can move: ranks are small.
  for (int next = 1; next < rank(); ++next) {
    if (!can_move(next)) continue;
    for (int later = next, earlier = next - 1; earlier >= 0; --earlier) {
      if (!can_move(earlier)) continue;
      if (std::abs(strides[order[earlier]]) >= std::abs(strides[order[later]])) break;
      std::swap(order[earlier], order[later]);
      later = earlier;
    }
  }
  return order;
}

bool Layout::has_strides_of(const Layout& other) const {
  if (rank() != other.rank()) return false;
  bool strides_agree = true;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != other.shape[axis]) return false;
    if (strides[axis] != other.strides[axis] && shape[axis] != 1) strides_agree = false;
  }
  return strides_agree || size() == 0;
}

std::optional<Layout> Layout::reshaped(const Shape& new_shape) const {
  Layout result = row_major(new_shape, dtype);
  if (is_row_major()) return result;

  // From the fastest axis on, new axes are cut from runs of old axes that act as a single one.
  int old_axis = rank() - 1;
  int64_t left_in_run = 1;
  int64_t stride = 0;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    const int64_t extent = new_shape[axis];
    while (left_in_run % extent != 0) {
      while (shape[old_axis] == 1) --old_axis;
      if (left_in_run == 1) {
        stride = strides[old_axis];
      } else if (strides[old_axis] != stride * left_in_run) {
        return std::nullopt;
      }
      left_in_run *= shape[old_axis--];
    }
    result.strides[axis] = stride;
    stride *= extent;
    left_in_run /= extent;
  }
  return result;
}

}  // namespace glueball
