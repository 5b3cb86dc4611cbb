#include "primitives/views.h"

#include <limits>

#include "autograd/tape.h"
#include "core/axes.h"
#include "core/check.h"
#include "primitives/assemble.h"
#include "primitives/copies.h"
#include "primitives/view_specs.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

using spec::Broadcast;
using spec::Diagonal;
using spec::Reshape;
using spec::Slice;
using spec::Transpose;

// The gradient of a view that reads each element at most once.
template <class Spec>
void place_in_zeros(const Spec& spec, Backward& backward) {
  const Array& input = backward.input(0);
  const Layout layout = Layout::dense_like(input.layout(), input.dtype());
  backward.set(0, overlay(scalar_like(0, input), layout, Rules<Spec>::view(spec, layout),
                          backward.gradient()));
}

Shape resolve_shape(const Array& x, Shape shape) {
  int64_t* unknown = nullptr;
  int64_t known = 1;
  bool is_valid = true;
  for (int64_t& extent : shape) {
    if (extent == -1 && unknown == nullptr) {
      unknown = &extent;
    } else {
      is_valid &= extent >= 0 && !__builtin_mul_overflow(known, extent, &known);
    }
  }
  const int64_t size = x.size();
  if (!is_valid || (unknown != nullptr ? known == 0 || size % known != 0 : known != size)) {
    fail(ErrorKind::kValue, "cannot reshape an array of shape {} to {}", x.shape(), shape);
  }
  if (unknown != nullptr) *unknown = size / known;
  return shape;
}

[[gnu::noinline]] void log_slice(const SliceBounds& bounds, int64_t extent) {
  const auto near = [](int64_t bound) {
    return std::clamp(bound, -kBeyondEveryExtent, kBeyondEveryExtent);
  };
  const auto [start, count] =
      sized_range(near(bounds.begin), near(bounds.end), near(bounds.step), Size::named(0, 0));
  DerivationLog::add({start, {extent}});
  DerivationLog::add({count, {extent}});
}

Ranges whole_axes(const Array& x, int count) {
  Ranges ranges;
  for (int axis = 0; axis < count; ++axis) ranges.push_back({0, x.extent(axis), 1});
  return ranges;
}

}  // namespace

template <>
struct Rules<Reshape> {
  static constexpr Saves kSaves = Saves::kNothing;
  static View view(const Reshape& spec, const Layout& /*input*/) { return {spec.result}; }
  static void gradient(const Reshape& /*spec*/, Backward& backward) {
    backward.set(0, reshape(backward.gradient(), backward.input(0).shape()));
  }
};

template <>
struct Rules<Transpose> {
  static constexpr Saves kSaves = Saves::kNothing;
  static View view(const Transpose& spec, const Layout& input) {
    View result{input};
    for (int axis = 0; axis < input.rank(); ++axis) {
      result.layout.shape[axis] = input.shape[spec.axes[axis]];
      result.layout.strides[axis] = input.strides[spec.axes[axis]];
    }
    return result;
  }
  static void gradient(const Transpose& spec, Backward& backward) {
    backward.set(0, transpose(backward.gradient(), inverse_permutation(spec.axes)));
  }
};

template <>
struct Rules<Broadcast> {
  static constexpr Saves kSaves = Saves::kNothing;
  static View view(const Broadcast& spec, const Layout& input) {
    return {broadcast_layout(input, spec.shape)};
  }
  static void gradient(const Broadcast& /*spec*/, Backward& backward) {
    backward.set(0, backward.gradient());
  }
};

template <>
struct Rules<Slice> {
  static constexpr Saves kSaves = Saves::kNothing;
  static View view(const Slice& spec, const Layout& input) {
    return slice_view(input, spec.ranges);
  }
  static void gradient(const Slice& spec, Backward& backward) { place_in_zeros(spec, backward); }
};

template <>
struct Rules<Diagonal> {
  static constexpr Saves kSaves = Saves::kNothing;
  static View view(const Diagonal& spec, const Layout& input) {
    View result{{{}, {}, input.dtype}};
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (axis == spec.first_axis || axis == spec.second_axis) continue;
      result.layout.shape.push_back(input.shape[axis]);
      result.layout.strides.push_back(input.strides[axis]);
    }
    const int64_t rows = input.shape[spec.first_axis];
    const int64_t columns = input.shape[spec.second_axis];
    const int64_t first_row = -std::clamp<int64_t>(spec.offset, -rows, 0);
    const int64_t first_column = std::clamp<int64_t>(spec.offset, 0, columns);
    const int64_t row_stride = input.strides[spec.first_axis];
    const int64_t column_stride = input.strides[spec.second_axis];
    result.layout.shape.push_back(std::min(rows - first_row, columns - first_column));
    result.layout.strides.push_back(row_stride + column_stride);
    result.offset = first_row * row_stride + first_column * column_stride;
    return result;
  }
  static void gradient(const Diagonal& spec, Backward& backward) { place_in_zeros(spec, backward); }
};

Range Range::from_slice(std::optional<int64_t> begin, std::optional<int64_t> end,
                        std::optional<int64_t> step, int64_t extent) {
  if (step == 0) fail(ErrorKind::kValue, "the step of a slice cannot be zero");
  // Any longer step selects the same, and this one cannot overflow.
  const int64_t stride = std::clamp(step.value_or(1), -extent - 1, extent + 1);
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + extent;
  const auto resolve = [&](std::optional<int64_t> index, int64_t absent) {
    return index ? std::clamp(*index < 0 ? *index + extent : *index, lowest, highest) : absent;
  };
  const int64_t first = resolve(begin, stride > 0 ? lowest : highest);
  const int64_t last = resolve(end, stride > 0 ? highest : lowest);
  const int64_t distance = stride > 0 ? last - first : first - last;
  constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
  const SliceBounds bounds{begin.value_or(stride > 0 ? 0 : -1),
                           end.value_or(stride > 0 ? kFar : -kFar), step.value_or(1)};
  if (DerivationLog::is_open()) [[unlikely]]
    log_slice(bounds, extent);
  if (distance <= 0) return {0, 0, 1, bounds};
  return {first, divide_up(distance, std::abs(stride)), stride, bounds};
}

SizedRange sized_range(const Size& begin, const Size& end, int64_t step, const Size& extent) {
  Size lowest = step > 0 ? 0 : -1;
  Size highest = lowest + extent;
  const auto resolve = [&](const Size& bound) {
    if (bound == kBeyondEveryExtent) return highest;
    if (bound == -kBeyondEveryExtent) return lowest;
    return bound.limits().highest < 0 ? most(bound + extent, lowest) : least(bound, highest);
  };
  const Size first = resolve(begin);
  const Size distance = most(step > 0 ? resolve(end) - first : first - resolve(end), 0);
  return {first, (distance + (std::abs(step) - 1)) / std::abs(step)};
}

View slice_view(const Layout& layout, const Ranges& ranges) {
  if (std::ssize(ranges) > layout.rank()) {
    fail(ErrorKind::kIndex, "cannot slice {} axes of the shape {}", ranges.size(), layout.shape);
  }
  View result{layout};
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    const auto& [start, count, step, bounds] = ranges[axis];
    const int64_t extent = layout.shape[axis];
    const int64_t last = start + (count - 1) * step;
    if (count < 0 ||
        (count > 0 && (std::min(start, last) < 0 || std::max(start, last) >= extent))) {
      fail(ErrorKind::kIndex, "cannot take {} elements from position {} on axis {} of the shape {}",
           count, start, axis, layout.shape);
    }
    result.offset += start * layout.strides[axis];
    result.layout.shape[axis] = count;
    result.layout.strides[axis] *= step;
  }
  return result;
}

Array reshape(const Array& x, const Shape& shape) {
  const Shape resolved = resolve_shape(x, shape);
  if (std::optional<Layout> layout = x.layout().reshaped(resolved)) {
    return apply_one(Reshape{std::move(*layout)}, {&x, 1});
  }
  return apply_one(Reshape{Layout::row_major(resolved, x.dtype())}, {row_major(x)});
}

Array expand_dims(const Array& x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Array squeeze(const Array& x, const Ints& axes) {
  const Ints dropped = normalize_axes(axes, x.rank());
  Reshape spec;
  spec.result.dtype = x.dtype();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::count(dropped.begin(), dropped.end(), axis) == 0) {
      spec.result.shape.push_back(x.shape()[axis]);
      spec.result.strides.push_back(x.layout().strides[axis]);
    } else if (x.shape()[axis] != 1) {
      fail(ErrorKind::kValue, "cannot squeeze axis {} of the shape {}: its extent is not 1", axis,
           x.shape());
    }
  }
  return apply_one(std::move(spec), {&x, 1});
}

Array transpose(const Array& x, const Ints& axes) {
  if (std::ssize(axes) != x.rank()) {
    fail(ErrorKind::kValue, "expected a permutation of {} axes, got {}", x.rank(), axes);
  }
  return apply_one(Transpose{normalize_axes(axes, x.rank())}, {&x, 1});
}

Array swap_axes(const Array& x, int64_t first, int64_t second) {
  Ints axes = axis_range(0, x.rank());
  std::swap(axes[normalize_axis(first, x.rank())], axes[normalize_axis(second, x.rank())]);
  return apply_one(Transpose{std::move(axes)}, {&x, 1});
}

Array move_axis(const Array& x, int64_t source, int64_t destination) {
  const int moved = normalize_axis(source, x.rank());
  Ints axes = other_axes({moved}, x.rank());
  axes.insert(axes.begin() + normalize_axis(destination, x.rank()), moved);
  return apply_one(Transpose{std::move(axes)}, {&x, 1});
}

Array broadcast_to(const Array& x, const Shape& shape) {
  return apply_one(Broadcast{shape}, {&x, 1});
}

Array slice(const Array& x, const Ranges& ranges) { return apply_one(Slice{ranges}, {&x, 1}); }

Array slice_axis(const Array& x, int64_t axis, int64_t begin, int64_t end) {
  Ranges ranges = whole_axes(x, normalize_axis(axis, x.rank()));
  ranges.push_back({begin, end - begin, 1});
  return slice(x, ranges);
}

Array flip(const Array& x, const Ints& axes) {
  Ranges ranges = whole_axes(x, x.rank());
  for (const int64_t axis : normalize_axes(axes, x.rank())) {
    ranges[axis] = {ranges[axis].count - 1, ranges[axis].count, -1};
  }
  return slice(x, ranges);
}

Array diagonal(const Array& x, int64_t offset, int64_t first_axis, int64_t second_axis) {
  const Diagonal spec{offset, normalize_axis(first_axis, x.rank()),
                      normalize_axis(second_axis, x.rank())};
  if (spec.first_axis == spec.second_axis) {
    fail(ErrorKind::kValue, "expected two different axes, got {} and {}", first_axis, second_axis);
  }
  return apply_one(spec, {&x, 1});
}

Array alias(const Array& x, const Shape& shape, int64_t offset) {
  if (x.is_abstract()) {
    const Array flat = reshape(x, {x.size()});
    return reshape(slice_axis(flat, 0, offset, offset + element_count(shape)), shape);
  }
  Array result = x.alias(shape, offset);
  if (is_tracked(x) && modes().recording) {
    const auto rule = [offset](Backward& backward) {
      const Array& input = backward.input(0);
      const Array gradient = backward.gradient();
      if (gradient.size() == input.size()) return backward.set(0, reshape(gradient, input.shape()));
      const View part{backward.output().layout(), offset};
      backward.set(0, overlay(scalar_like(0, input), input.layout(), part, gradient));
    };
    record(rule, {x}, {result}, Saves::kNothing);
  }
  return result;
}

}  // namespace glueball
