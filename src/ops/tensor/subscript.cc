#include "ops/tensor/subscript.h"

#include "core/axes.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/views.h"
#include "primitives/write.h"

namespace glueball {
namespace {

using Kind = Subscript::Kind;

bool is_mask(const Subscript& part) {
  return part.kind == Kind::kArray && part.array.dtype() == DType::kBool;
}

int axes_taken_by(const Subscript& part) {
  if (part.kind == Kind::kNewAxis || part.kind == Kind::kEllipsis) return 0;
  return is_mask(part) ? part.array.rank() : 1;
}

int64_t checked_position(int64_t index, int axis, int64_t extent) {
  if (index < -extent || index >= extent) {
    fail(ErrorKind::kIndex, "index {} is out of bounds for axis {} with size {}", index, axis,
         extent);
  }
  return index < 0 ? index + extent : index;
}

// A key resolved against an array, as two steps: a strided part of it, and then a gather.
class Selection {
 public:
  Selection(const Array& x, Key key) : source_(x.shape()), device_(x.device()) {
    int untaken_axes = count_untaken_axes(key);
    for (const Subscript& part : key) {
      note_adjacency(part);
      switch (part.kind) {
        case Kind::kInteger:
          ranges_.push_back({checked_position(*part.begin, axis(), extent()), 1, 1});
          break;
        case Kind::kSlice:
          if (part.step == 0) fail(ErrorKind::kValue, "the step of a slice cannot be zero");
          keep(Range::from_slice(part.begin, part.end, part.step, extent()));
          break;
        case Kind::kNewAxis:
          shape_.push_back(1);
          break;
        case Kind::kEllipsis:
          for (; untaken_axes > 0; --untaken_axes) keep_whole();
          break;
        case Kind::kArray:
          is_mask(part) ? add_mask(part.array) : add_positions(part.array);
          break;
      }
    }
    for (; untaken_axes > 0; --untaken_axes) keep_whole();
  }

  Array read(const Array& x, bool allows_scalar) const {
    const Shape single = {1};
    if (!positions_.empty()) {
      const Array result = gather(gather_source(x), positions_, first_gathered(), Bounds::kRaise);
      return result.rank() > 0 || allows_scalar ? result : reshape(result, single);
    }
    const Shape& shape = !shape_.empty() || allows_scalar ? shape_ : single;
    if (const std::optional<int64_t> offset = consecutive_offset()) return alias(x, shape, *offset);
    return strided_part(x, shape);
  }

  void write(const Array& target, const Array& value) const {
    if (positions_.empty()) return write_part(target, fitted(value, shape_));
    const Array values = cast(fitted(value, gathered_shape()), target.dtype());
    if (is_whole() && shape_ == source_ && are_arrays_adjacent()) {
      return assign_gathered(target, positions_, first_gathered(), values);
    }
    check_writable(target);
    write_part(target, scattered(target, values));
  }

  Array written(const Array& x, const Array& value) const {
    const Array values = cast(value, x.dtype());
    const Array part = positions_.empty() ? fitted(values, shape_)
                                          : scattered(x, fitted(values, gathered_shape()));
    return with_slice(x, ranges_, over_ranges(part));
  }

 private:
  // The next axis of the source.
  int axis() const { return static_cast<int>(ranges_.size()); }
  int64_t extent() const { return source_[ranges_.size()]; }

  int count_untaken_axes(Key key) const {
    int taken = 0;
    int ellipses = 0;
    for (const Subscript& part : key) {
      taken += axes_taken_by(part);
      ellipses += part.kind == Kind::kEllipsis;
    }
    if (ellipses > 1) fail(ErrorKind::kIndex, "an index can have only one ellipsis");
    if (taken > static_cast<int>(source_.size())) {
      fail(ErrorKind::kIndex, "too many indices: {} for an array of shape {}", taken, source_);
    }
    return static_cast<int>(source_.size()) - taken;
  }

  // Beside arrays, integers count as arrays of positions too.
  void note_adjacency(const Subscript& part) {
    const bool is_positional = part.kind == Kind::kInteger || part.kind == Kind::kArray;
    positional_runs_ += is_positional && !is_in_run_;
    is_in_run_ = is_positional;
  }
  bool are_arrays_adjacent() const { return positional_runs_ <= 1; }

  void keep(const Range& range) {
    ranges_.push_back(range);
    shape_.push_back(range.count);
  }
  void keep_whole() { keep({0, extent(), 1}); }

  void gather_next_axis(const Array& positions) {
    gathered_axes_.push_back(static_cast<int64_t>(shape_.size()));
    positions_.push_back(to_device(positions, device_));
  }
  void add_positions(const Array& positions) {
    gather_next_axis(positions);
    keep_whole();
  }

  void add_mask(const Array& mask) {
    if (mask.rank() == 0) {  // a new axis, which is kept or dropped whole
      gather_next_axis(reshape(nonzero(reshape(mask, {1})), {-1}));
      return shape_.push_back(1);
    }
    const Array found = nonzero(mask);
    for (int i = 0; i < mask.rank(); ++i) {
      if (mask.extent(i) != extent()) {
        fail(ErrorKind::kIndex, "a mask of shape {} does not match axis {} of the shape {}",
             mask.shape(), axis(), source_);
      }
      add_positions(squeeze(slice_axis(found, 1, i, i + 1), {1}));
    }
  }

  bool is_whole(size_t axis) const {
    const Range& range = ranges_[axis];
    return range.count == source_[axis] && (range.step == 1 || range.count <= 1);
  }
  bool is_whole() const {
    for (size_t axis = 0; axis < ranges_.size(); ++axis) {
      if (!is_whole(axis)) return false;
    }
    return true;
  }

  // Where the selected elements start, if they are consecutive in row-major order.
  std::optional<int64_t> consecutive_offset() const {
    int64_t offset = 0;
    int64_t stride = 1;
    bool is_inner_whole = true;
    for (size_t axis = ranges_.size(); axis-- > 0;) {
      const Range& range = ranges_[axis];
      if (range.count != 1 && !(range.count > 1 && is_inner_whole && range.step == 1)) {
        return std::nullopt;
      }
      is_inner_whole = is_inner_whole && is_whole(axis);
      offset += range.start * stride;
      stride *= source_[axis];
    }
    return offset;
  }

  Array strided_part(const Array& x, const Shape& shape) const {
    const Array part = slice(x, ranges_);
    return part.shape() == shape ? part : reshape(part, shape);
  }

  // The gathered axes go to the front unless their parts of the key are adjacent.
  int64_t first_gathered() const { return are_arrays_adjacent() ? gathered_axes_[0] : 0; }
  Ints gather_order() const {
    Ints order = gathered_axes_;
    const Ints others = other_axes(gathered_axes_, static_cast<int>(shape_.size()));
    order.append(others.begin(), others.end());
    return order;
  }
  Array gather_source(const Array& x) const {
    positions_shape();  // for its check
    const Array part = is_whole() && shape_ == source_ ? x : strided_part(x, shape_);
    return are_arrays_adjacent() ? part : transpose(part, gather_order());
  }

  Shape positions_shape() const {
    Shape shape;
    for (const Array& positions : positions_) {
      try {
        shape = broadcast_shapes(shape, positions.shape());
      } catch (const Error&) {
        fail(ErrorKind::kIndex, "index arrays of shapes {} and {} do not broadcast", shape,
             positions.shape());
      }
    }
    return shape;
  }
  Shape gathered_shape() const {
    Shape shape;
    for (const int64_t axis : other_axes(gathered_axes_, static_cast<int>(shape_.size()))) {
      shape.push_back(shape_[axis]);
    }
    int64_t place = first_gathered();
    for (const int64_t extent : positions_shape()) shape.insert(shape.begin() + place++, extent);
    return shape;
  }

  // `value` with the rank of `shape`, to which it must broadcast.
  Array fitted(const Array& value, const Shape& shape) const {
    const auto extent_from_end = [](const Shape& of, size_t i) {
      return i < of.size() ? of[of.size() - 1 - i] : 1;
    };
    Shape fitted_shape(shape.size(), 1);
    for (size_t i = 0; i < value.shape().size(); ++i) {
      const int64_t extent = extent_from_end(value.shape(), i);
      if (extent != 1 && extent != extent_from_end(shape, i)) {
        fail(ErrorKind::kValue, "cannot assign an array of shape {} to a selection of shape {}",
             value.shape(), shape);
      }
      if (i < shape.size()) fitted_shape[shape.size() - 1 - i] = extent;
    }
    return to_device(value.shape() == fitted_shape ? value : reshape(value, fitted_shape), device_);
  }

  // The strided part, with `values` at the positions.
  Array scattered(const Array& target, const Array& values) const {
    const Array part = scatter(gather_source(target), positions_, first_gathered(), values,
                               Combine::kReplace, Bounds::kRaise);
    return are_arrays_adjacent() ? part : transpose(part, inverse_permutation(gather_order()));
  }

  // A value for the strided part, with an axis for each range.
  Array over_ranges(const Array& value) const {
    Shape counts;
    for (const Range& range : ranges_) counts.push_back(range.count);
    return counts == shape_ ? value : reshape(broadcast_to(value, shape_), counts);
  }

  void write_part(const Array& target, const Array& value) const {
    const Array part = over_ranges(value);
    is_whole() ? assign(target, part) : assign_slice(target, ranges_, part);
  }

  Shape source_;
  Device device_;
  Ranges ranges_;  // one for each axis of the source
  Shape shape_;    // of the strided part: without the integers' axes, and with the new ones
  ArrayList positions_;
  Ints gathered_axes_;  // the axis of the strided part that each of `positions_` indexes
  int positional_runs_ = 0;
  bool is_in_run_ = false;
};

// `x[x < 0] = 0` needs no list of positions.
bool fills_mask(const Array& x, Key key, const Array& value) {
  return key.size() == 1 && is_mask(key[0]) && key[0].array.shape() == x.shape() &&
         value.rank() == 0;
}

Array filled_mask(const Array& x, const Array& mask, const Array& value) {
  return select(to_device(mask, x.device()), to_device(cast(value, x.dtype()), x.device()), x);
}

}  // namespace

Array subscript(const Array& x, Key key, bool allows_scalar) {
  return Selection(x, key).read(x, allows_scalar);
}

Array row(const Array& x, int64_t index, bool allows_scalar) {
  if (x.rank() == 0) fail(ErrorKind::kIndex, "too many indices: 1 for an array of shape ()");
  const int64_t position = checked_position(index, 0, x.extent(0));
  Shape shape;
  int64_t offset = position;
  for (const int64_t extent : std::span(x.shape().begin() + 1, x.shape().end())) {
    shape.push_back(extent);
    offset *= extent;
  }
  if (shape.empty() && !allows_scalar) shape.push_back(1);
  return alias(x, shape, offset);
}

Array with_subscript(const Array& x, Key key, const Array& value) {
  if (fills_mask(x, key, value)) return filled_mask(x, key[0].array, value);
  return Selection(x, key).written(x, value);
}

void assign_subscript(const Array& target, Key key, const Array& value) {
  if (fills_mask(target, key, value))
    return assign(target, filled_mask(target, key[0].array, value));
  Selection(target, key).write(target, value);
}

}  // namespace glueball
