#include "primitives/indexing.h"

#include "core/axes.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/primitive.h"
#include "primitives/reduce.h"
#include "primitives/views.h"
#include "primitives/write.h"

namespace glueball {
namespace {

// A selection, with its positions as the kernels take them.
class Selected {
 public:
  Selected(const spec::Selection& selection, Arrays inputs)
      : selection_(selection), positions_(inputs.begin(), inputs.begin() + selection.axes) {}

  static Selected of_axes(int rank, Arrays positions, int64_t first_axis, Bounds bounds) {
    const int first = normalize_axis(first_axis, rank);
    const int axes = static_cast<int>(positions.size());
    if (axes == 0 || first + axes > rank) {
      fail(ErrorKind::kIndex, "expected indices for 1 to {} axes, got {}", rank - first, axes);
    }
    Shape shape = positions[0].shape();
    for (const Array& part : positions.subspan(1)) shape = broadcast_shapes(shape, part.shape());
    Selected selected({first, axes, bounds}, positions);
    selected.expand_positions(shape);
    return selected;
  }

  static Selected of_lines(const Shape& shape, const Array& positions, int axis, Bounds bounds) {
    require(positions.rank() == static_cast<int>(shape.size()),
            "expected indices with {} axes, got shape {}", shape.size(), positions.shape());
    Shape result = shape;
    result[axis] = positions.extent(axis);
    Selected selected({axis, 1, bounds, true}, {positions});
    selected.expand_positions(result);
    return selected;
  }

  // The shape of what is selected from an array of `shape`.
  Shape shape_within(const Shape& shape) const {
    const Array& positions = positions_[0];
    const int64_t* indexed = shape.begin() + selection_.first_axis;
    if (positions.size() != 0 && std::count(indexed, indexed + selection_.axes, 0) != 0) {
      fail(ErrorKind::kIndex, "cannot index an empty axis of shape {}", shape);
    }
    if (selection_.is_per_line) return positions.shape();
    Shape result(shape.begin(), indexed);
    result.append(positions.shape().begin(), positions.shape().end());
    result.append(indexed + selection_.axes, shape.end());
    return result;
  }

  Array read(const Array& x) const {
    ArrayList inputs = positions_;
    inputs.push_back(row_major(x));
    return apply_one(spec::Gather{selection_}, inputs);
  }

  Array write(const Array& base, const Array& updates, Combine combine) const {
    ArrayList inputs = scatter_inputs(base.shape(), cast(updates, base.dtype()));
    inputs.push_back(row_major(base));
    return apply_one(spec::Scatter{selection_, combine, base.shape()}, inputs);
  }

  Array write_into_zeros(const Shape& shape, const Array& updates, Combine combine) const {
    return apply_one(spec::Scatter{selection_, combine, shape}, scatter_inputs(shape, updates));
  }

  // Returns false if the target's layout or back end does not allow it.
  bool write_in_place(const Array& target, const Array& values) const {
    // The kernel must not read what it is overwriting.
    const Array source = values.is_alias_of(target)
                             ? copy_as(values, Layout::row_major(values.shape(), target.dtype()))
                             : cast(values, target.dtype());
    ArrayList inputs = scatter_inputs(target.shape(), source);
    const Destination destination(target);
    inputs.push_back(target);
    return destination.layout.is_row_major() &&
           run_into(spec::Scatter{selection_, Combine::kReplace, target.shape()}, inputs,
                    {&destination, 1});
  }

 private:
  void expand_positions(const Shape& shape) {
    for (Array& part : positions_) {
      part = row_major(part.shape() == shape ? part : broadcast_to(part, shape));
    }
  }

  ArrayList scatter_inputs(const Shape& shape, const Array& updates) const {
    ArrayList inputs = positions_;
    inputs.push_back(row_major(broadcast_to(updates, shape_within(shape))));
    return inputs;
  }

  spec::Selection selection_;
  ArrayList positions_;
};

}  // namespace

template <>
struct Rules<spec::Gather> {
  static void infer(const spec::Gather& spec, Arrays inputs, Layouts& outputs) {
    const Array& x = inputs.back();
    const Shape shape = Selected(spec.selection, inputs).shape_within(x.shape());
    outputs.push_back(Layout::row_major(shape, x.dtype()));
  }
  static constexpr Saves kSaves = Saves::kInputs;
  static void gradient(const spec::Gather& spec, Backward& backward) {
    const size_t x = spec.selection.axes;
    if (!backward.needs(x)) return;
    const Selected selected(spec.selection, backward.inputs());
    backward.set(x, selected.write_into_zeros(backward.input(x).shape(), backward.gradient(),
                                              Combine::kAdd));
  }
};

template <>
struct Rules<spec::Scatter> {
  static void infer(const spec::Scatter& spec, Arrays inputs, Layouts& outputs) {
    const DType dtype = inputs.back().dtype();
    require(spec.combine == Combine::kReplace || dtype != DType::kBool, "cannot add bool values");
    outputs.push_back(Layout::row_major(spec.shape, dtype));
  }
  static constexpr Saves kSaves = Saves::kInputs;
  static void gradient(const spec::Scatter& spec, Backward& backward) {
    const size_t updates = spec.selection.axes;
    const size_t base = updates + 1;
    const Selected selected(spec.selection, backward.inputs());
    const Array gradient = backward.gradient();
    if (backward.needs(updates)) backward.set(updates, selected.read(gradient));
    if (!backward.needs(base)) return;
    backward.set(base, spec.combine == Combine::kAdd
                           ? gradient
                           : selected.write(gradient, scalar_like(0, gradient), Combine::kReplace));
  }
};

template <>
struct Rules<spec::NonZero> {
  static void infer(const spec::NonZero& spec, Arrays inputs, Layouts& outputs) {
    outputs.push_back(Layout::row_major({spec.count, inputs[0].rank()}, DType::kInt64));
  }
};

template <>
struct Rules<spec::TopPositions> {
  static void infer(const spec::TopPositions& spec, Arrays inputs, Layouts& outputs) {
    Shape shape = inputs[0].shape();
    require(spec.count >= 0 && spec.count <= shape.back(), "cannot choose {} of {} elements",
            spec.count, shape.back());
    shape.back() = spec.count;
    outputs.push_back(Layout::row_major(shape, DType::kInt64));
  }
};

template <>
struct Rules<spec::CountEdgesBelow> {
  static void infer(const spec::CountEdgesBelow& /*spec*/, Arrays inputs, Layouts& outputs) {
    require(inputs[0].rank() == 1, "expected 1-D edges, got shape {}", inputs[0].shape());
    outputs.push_back(Layout::row_major(inputs[1].shape(), DType::kInt64));
  }
};

template <>
struct Rules<spec::CumulativeSum> {
  static void infer(const spec::CumulativeSum& /*spec*/, Arrays inputs, Layouts& outputs) {
    require(inputs[0].dtype() != DType::kBool, "cannot add bool values");
    outputs.push_back(Layout::row_major(inputs[0].shape(), inputs[0].dtype()));
  }
  static constexpr Saves kSaves = Saves::kNothing;
  static void gradient(const spec::CumulativeSum& spec, Backward& backward) {
    const Array reversed = flip(backward.gradient(), {spec.axis});
    backward.set(0, flip(cumulative_sum(reversed, spec.axis), {spec.axis}));
  }
};

Array gather(const Array& x, Arrays positions, int64_t first_axis, Bounds bounds) {
  return Selected::of_axes(x.rank(), positions, first_axis, bounds).read(x);
}

Array scatter(const Array& base, Arrays positions, int64_t first_axis, const Array& updates,
              Combine combine, Bounds bounds) {
  return Selected::of_axes(base.rank(), positions, first_axis, bounds)
      .write(base, updates, combine);
}

Array scatter_into_zeros(const Shape& shape, Arrays positions, int64_t first_axis,
                         const Array& updates, Combine combine, Bounds bounds) {
  return Selected::of_axes(static_cast<int>(shape.size()), positions, first_axis, bounds)
      .write_into_zeros(shape, updates, combine);
}

void assign_gathered(const Array& target, Arrays positions, int64_t first_axis,
                     const Array& values) {
  check_writable(target);
  const Selected selected = Selected::of_axes(target.rank(), positions, first_axis, Bounds::kRaise);
  const Array source = to_device(values, target.device());
  const bool must_be_seen = is_tracing() || (modes().recording && is_tracked(source));
  if (must_be_seen || !selected.write_in_place(target, source)) {
    assign(target, selected.write(target, source, Combine::kReplace));
  }
}

Array take_along_axis(const Array& x, const Array& positions, int64_t axis, Bounds bounds) {
  const int along = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  if (positions.rank() == x.rank()) {
    for (int i = 0; i < x.rank(); ++i) {
      if (i != along && shape[i] == 1) shape[i] = positions.extent(i);
    }
  }
  return Selected::of_lines(shape, positions, along, bounds)
      .read(shape == x.shape() ? x : broadcast_to(x, shape));
}

Array put_along_axis(const Array& base, const Array& positions, int64_t axis, const Array& updates,
                     Combine combine, Bounds bounds) {
  return Selected::of_lines(base.shape(), positions, normalize_axis(axis, base.rank()), bounds)
      .write(base, updates, combine);
}

Array nonzero(const Array& x) {
  const Array mask = row_major(cast(x, DType::kBool));
  const DType counter = x.size() <= INT32_MAX ? DType::kInt32 : DType::kInt64;
  const Scalar count = sum(cast(mask, counter), axis_range(0, x.rank())).item();
  return apply_one(spec::NonZero{count.integer()}, {mask});
}

Array argsort(const Array& x, int64_t axis, bool descending) {
  return top_positions(x, axis, x.extent(normalize_axis(axis, x.rank())), descending);
}

Array top_positions(const Array& x, int64_t axis, int64_t count, bool descending) {
  const Array rows = row_major(swap_axes(x, axis, -1));
  return swap_axes(apply_one(spec::TopPositions{count, descending}, {rows}), axis, -1);
}

Array count_edges_below(const Array& edges, const Array& x) {
  return apply_one(spec::CountEdgesBelow{},
                   {row_major(cast(edges, DType::kFloat64)), row_major(cast(x, DType::kFloat64))});
}

Array cumulative_sum(const Array& x, int64_t axis) {
  return apply_one(spec::CumulativeSum{normalize_axis(axis, x.rank())}, {row_major(x)});
}

}  // namespace glueball
