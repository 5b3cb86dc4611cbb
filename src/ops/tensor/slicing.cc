// Operators that cut arrays apart and join them.
#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/numpy/support.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/views.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

constexpr int64_t kUnknown = PartialArray::kUnknown;

Ranges to_ranges(const Shape& shape, const OptionalInts& begin, const OptionalInts& end,
                 const OptionalInts& step) {
  require(begin.size() == end.size() && (step.empty() || step.size() == begin.size()),
          "expected begin, end and step of one length, got {}, {} and {}", begin.size(), end.size(),
          step.size());
  require(begin.size() <= shape.size(), "cannot slice {} axes of the shape {}", begin.size(),
          shape);
  Ranges ranges;
  for (size_t i = 0; i < begin.size(); ++i) {
    ranges.push_back(
        Range::from_slice(begin[i], end[i], step.empty() ? std::nullopt : step[i], shape[i]));
  }
  return ranges;
}

// Unlike `slice`, this refuses bounds beyond the axis.
Range range_within(int64_t extent, int64_t begin, std::optional<int64_t> end) {
  const int64_t first = begin < 0 ? begin + extent : begin;
  const int64_t last = !end ? extent : *end < 0 ? *end + extent : *end;
  const bool may_be_empty = modes().numpy_shapes || extent == 0;
  require(first >= 0 && last <= extent && (first < last || (first == last && may_be_empty)),
          "expected begin < end within an axis of extent {}, got {} and {}", extent, first, last);
  return {first, last - first, 1};
}

void infer_slice_axis(Inference& inference) {
  if (!inference.inputs[0].shape) return;
  const Attributes& attributes = inference.attributes;
  Shape shape = *inference.inputs[0].shape;
  int64_t& extent = shape[normalize_axis(attributes.get<int64_t>("axis"), std::ssize(shape))];
  const auto* end = std::get_if<int64_t>(&attributes["end"]);
  if (extent != kUnknown) {
    extent = range_within(extent, attributes.get<int64_t>("begin"),
                          end != nullptr ? std::optional(*end) : std::nullopt)
                 .count;
  }
  inference.outputs[0].refine(shape);
}

Array slice_like(const Array& data, const Array& like, const Ints& axes) {
  require(!axes.empty() || data.rank() == like.rank(),
          "expected `axes`, or shapes of one rank, got {} and {}", data.shape(), like.shape());
  Ranges ranges;
  for (const int64_t extent : data.shape()) ranges.push_back({0, extent, 1});
  for (const int64_t given : axes.empty() ? axis_range(0, data.rank()) : axes) {
    const int axis = normalize_axis(given, data.rank());
    require(axis < like.rank() && like.extent(axis) <= data.extent(axis),
            "cannot cut axis {} of the shape {} to that of {}", axis, data.shape(), like.shape());
    ranges[axis].count = like.extent(axis);
  }
  return slice(data, ranges);
}

// All values have the same extents off `axis`. Returns those, if any rank is known.
std::optional<Shape> share_other_extents(std::span<PartialArray> parts, PartialArray& whole,
                                         int64_t axis) {
  PartialArray common;
  const auto add = [&](const PartialArray& value) {
    if (!value.shape) return;
    Shape shape = *value.shape;
    shape[normalize_axis(axis, std::ssize(shape))] = kUnknown;
    common.refine(shape);
  };
  add(whole);
  std::for_each(parts.begin(), parts.end(), add);
  if (!common.shape) return std::nullopt;
  whole.refine(*common.shape);
  for (PartialArray& part : parts) part.refine(*common.shape);
  return common.shape;
}

void infer_concatenation(Inference& inference, int64_t given_axis) {
  PartialArray& whole = inference.outputs[0];
  std::optional<Shape> shape = share_other_extents(inference.inputs, whole, given_axis);
  if (!shape) return;
  const int axis = normalize_axis(given_axis, std::ssize(*shape));
  int64_t known = 0;
  SmallVector<PartialArray*, 4> open;
  for (PartialArray& part : inference.inputs) {
    const int64_t extent = (*part.shape)[axis];
    if (extent == kUnknown) open.push_back(&part);
    known += std::max<int64_t>(extent, 0);
  }
  const int64_t total = (*whole.shape)[axis];
  if (open.empty()) {
    (*shape)[axis] = known;
    whole.refine(*shape);
  } else if (open.size() == 1 && total >= known) {
    (*shape)[axis] = total - known;
    open[0]->refine(*shape);
  }
}

void infer_stack(Inference& inference) {
  const int64_t axis = inference.attributes.get<int64_t>("axis");
  if (std::optional<Shape> shape = inference.outputs[0].shape; shape && !inference.inputs.empty()) {
    shape->erase(shape->begin() + normalize_axis(axis, std::ssize(*shape)));
    inference.inputs[0].refine(*shape);
  }
  Inference parts{inference.attributes, inference.inputs, {}};
  same_shapes(parts);
}

void infer_equal_split(Inference& inference) {
  const Attributes& attributes = inference.attributes;
  const int64_t count = attributes.get<int64_t>("num_outputs");
  const bool squeezes = attributes.get<bool>("squeeze_axis");
  Inference pieces{attributes, {}, inference.outputs};
  same_shapes(pieces);
  PartialArray& whole = inference.inputs[0];
  if (std::optional<Shape> shape = inference.outputs[0].shape) {
    // A squeezed vector gives pieces of shape (1,), which could also come from a matrix.
    if (squeezes && *shape == Shape{1} && !modes().numpy_shapes) return;
    const int axis = normalize_axis(attributes.get<int64_t>("axis"), std::ssize(*shape) + squeezes);
    if (squeezes) shape->insert(shape->begin() + axis, 1);
    if ((*shape)[axis] != kUnknown) (*shape)[axis] *= count;
    whole.refine(*shape);
  }
  if (std::optional<Shape> shape = whole.shape; shape && shape->size() > 1) {
    const int axis = normalize_axis(attributes.get<int64_t>("axis"), std::ssize(*shape));
    if ((*shape)[axis] != kUnknown) (*shape)[axis] /= count;
    if (squeezes) shape->erase(shape->begin() + axis);
    for (PartialArray& piece : inference.outputs) piece.refine(*shape);
  }
}

ArrayList split_and_squeeze(const Array& x, int64_t axis, const Ints& extents, bool squeezes) {
  ArrayList pieces = split(x, axis, extents);
  if (squeezes) {
    for (Array& piece : pieces) piece = squeeze(piece, {axis});
  }
  return pieces;
}

int count_pieces(int64_t count) {
  constexpr int64_t kMost = 1 << 20;
  require(count > 0 && count <= kMost, "expected from 1 to {} pieces, got {}", kMost, count);
  return static_cast<int>(count);
}

ArrayList split_equally(const Array& data, int64_t count, int64_t axis, bool squeezes) {
  const int64_t extent = data.extent(normalize_axis(axis, data.rank()));
  require(extent % count_pieces(count) == 0, "cannot split an extent of {} into {} equal pieces",
          extent, count);
  return split_and_squeeze(data, axis, Ints(count, derived_quotient(extent, count)), squeezes);
}

ArrayList split_at(const Array& data, const Ints& starts, int64_t axis, bool squeezes,
                   int64_t sections) {
  // MXNet saves NumPy's splits under this operator's name.
  if (modes().numpy_shapes && !squeezes) return split_along(data, starts, axis, sections);
  if (sections != 0) return split_equally(data, sections, axis, squeezes);
  const int64_t extent = data.extent(normalize_axis(axis, data.rank()));
  require(!starts.empty() && starts[0] >= 0 && starts.back() <= extent &&
              std::is_sorted(starts.begin(), starts.end()),
          "expected ascending indices from 0 to {}, got {}", extent, starts);
  Ints extents;
  for (size_t i = 0; i < starts.size(); ++i) {
    extents.push_back((i + 1 < starts.size() ? starts[i + 1] : extent) - starts[i]);
  }
  const Array covered = starts[0] == 0 ? data : slice_axis(data, axis, starts[0], extent);
  return split_and_squeeze(covered, axis, extents, squeezes);
}

void define_slices(Table& table) {
  table.casts(CastRule::kFollowsAll);
  table
      .define("slice", "data, begin, end, step=()",
              "Takes `begin[i]:end[i]:step[i]` of each leading axis. Any entry may be None.",
              [](const Array& data, const OptionalInts& begin, const OptionalInts& end,
                 const OptionalInts& step) {
                return slice(data, to_ranges(data.shape(), begin, end, step));
              })
      .aliases("crop, _npi_slice, _npx_slice")
      .expose("npx.slice")
      .method();
  table
      .define("slice_axis", "data, axis, begin, end", "Takes `begin:end` of one axis.",
              [](const Array& data, int64_t axis, int64_t begin, std::optional<int64_t> end) {
                const Range range =
                    range_within(data.extent(normalize_axis(axis, data.rank())), begin, end);
                return slice_axis(data, axis, range.start, range.start + range.count);
              })
      .method()
      .infer_shapes(infer_slice_axis);
  table
      .define("slice_like", "data, shape_like, axes=()",
              "Cuts the given axes, by default all, to the extents that `shape_like` has there.",
              slice_like)
      .method()
      .infer_dtypes(dtype_of_input(0))
      .casts(CastRule::kFollowsData);
  table
      .define("_slice_assign", "lhs, rhs, begin, end, step=()",
              "A copy of `lhs` with `rhs` in place of a slice.",
              [](const Array& lhs, const Array& rhs, const OptionalInts& begin,
                 const OptionalInts& end, const OptionalInts& step) {
                return with_slice(lhs, to_ranges(lhs.shape(), begin, end, step),
                                  cast(rhs, lhs.dtype()));
              })
      .aliases("_crop_assign, _npi_slice_assign")
      .infer_shapes(shape_of_first_input);
  table
      .define("_slice_assign_scalar", "data, scalar=0, begin, end, step=()",
              "A copy of `data` with a slice set to a number.",
              [](const Array& data, Scalar scalar, const OptionalInts& begin,
                 const OptionalInts& end, const OptionalInts& step) {
                return with_slice(data, to_ranges(data.shape(), begin, end, step),
                                  scalar_like(scalar, data));
              })
      .aliases("_crop_assign_scalar, _npi_slice_assign_scalar")
      .infer_shapes(same_shapes);

  table
      .define("SliceChannel", "data, num_outputs, axis=1, squeeze_axis=False",
              "Splits an axis into equal pieces. `squeeze_axis` drops it from pieces of extent 1.",
              split_equally)
      .aliases("split")
      .expose("NDArray.split")
      .outputs([](const Attributes& a) { return count_pieces(a.get<int64_t>("num_outputs")); })
      .output_names("output0")
      .infer_shapes(infer_equal_split);
  table
      .define("_split_v2", "data, indices, axis=1, squeeze_axis=False, sections=0",
              "Splits an axis into `sections` equal pieces, or else into those that start at "
              "`indices`.",
              split_at)
      .outputs([](const Attributes& a) {
        const int64_t sections = a.get<int64_t>("sections");
        return count_pieces(sections != 0 ? sections : std::ssize(a.get<Ints>("indices")));
      });
}

void define_joins(Table& table) {
  table.casts(CastRule::kFollowsAll);
  table.define("Concat", "*data, dim=1, ~num_args", "Joins arrays along an axis.", concatenate)
      .aliases("concat")
      .infer_shapes([](Inference& inference) {
        infer_concatenation(inference, inference.attributes.get<int64_t>("dim"));
      });
  table.define("stack", "*data, axis=0, ~num_args", "Joins arrays along a new axis.", stack)
      .infer_shapes(infer_stack);

  table
      .define("_npi_concatenate", "*data, axis=0, ~num_args",
              "Joins arrays along an axis. With an axis of None, it flattens them first.",
              [](Arrays data, std::optional<int64_t> axis) {
                if (axis) return concatenate(data, *axis);
                ArrayList flat;
                for (const Array& part : data) flat.push_back(reshape(part, {part.size()}));
                return concatenate(flat, 0);
              })
      .expose("np.concatenate", "seq:data, axis, out")
      .output_names("out")
      .infer_shapes([](Inference& inference) {
        const auto* axis = std::get_if<int64_t>(&inference.attributes["axis"]);
        if (axis != nullptr) infer_concatenation(inference, *axis);
      });
  table.define("_npi_stack", "*data, axis=0, ~num_args", "Joins arrays along a new axis.", stack)
      .expose("np.stack", "arrays:data, axis, out")
      .infer_shapes(infer_stack);
}

const Family kSlices(define_slices);
const Family kJoins(define_joins);

}  // namespace
}  // namespace glueball
