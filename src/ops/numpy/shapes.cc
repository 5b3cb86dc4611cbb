// NumPy's ways to rearrange, join, split and extend arrays.
#include <charconv>
#include <functional>

#include "core/axes.h"
#include "core/check.h"
#include "ops/numpy/support.h"
#include "ops/promotion.h"
#include "ops/table.h"
#include "ops/tensor/shapes.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/linalg.h"
#include "primitives/reduce.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

using OptionalInt = std::optional<int64_t>;
using OptionalAxes = std::optional<Ints>;

int64_t modulo(int64_t value, int64_t period) {
  const int64_t rest = value % period;
  return rest < 0 ? rest + period : rest;
}

Array broadcast_keeping(const Array& x, const Ints& shape) {
  constexpr int64_t kKeep = -2;
  Shape target = shape;
  for (int i = 1; i <= std::min<int>(x.rank(), std::ssize(target)); ++i) {
    if (target.end()[-i] == kKeep) target.end()[-i] = x.extent(-i);
  }
  return broadcast_to(x, target);
}

Array move_axes(const Array& x, const Ints& source, const Ints& destination) {
  require(source.size() == destination.size(), "expected a destination for each of {}, got {}",
          source, destination);
  const Ints from = normalize_axes(source, x.rank());
  const Ints to = normalize_axes(destination, x.rank());
  const Ints staying = other_axes(from, x.rank());
  const Ints vacant = other_axes(to, x.rank());
  Ints order(x.rank());
  for (size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  for (size_t i = 0; i < staying.size(); ++i) order[vacant[i]] = staying[i];
  return transpose(x, order);
}

Array rotate(const Array& x, int64_t turns, const OptionalAxes& axes) {
  const Ints plane = normalize_axes(axes.value_or(Ints{0, 1}), x.rank());
  require(plane.size() == 2, "expected two axes, got {}", plane);
  const int64_t quarters = modulo(turns, 4);
  if (quarters % 2 == 0) return quarters == 0 ? x : flip(x, plane);
  return swap_axes(flip(x, {plane[quarters == 1 ? 1 : 0]}), plane[0], plane[1]);
}

Array roll_axis(const Array& x, int64_t shift, int64_t axis) {
  const int64_t extent = x.extent(normalize_axis(axis, x.rank()));
  if (extent == 0 || shift == 0) return x;
  const int64_t moved =
      shift > 0 ? derived_size([=](auto n) { return shift % n; }, extent)
                : derived_size([=](auto n) { return n - 1 - -(shift + 1) % n; }, extent);
  const ArrayList parts = split(x, axis, {derived_size(std::minus(), extent, moved), moved});
  return concatenate({parts[1], parts[0]}, axis);
}

Array roll(const Array& x, const Ints& shifts, const OptionalAxes& axes) {
  if (!axes) return reshape(roll(flattened(x), shifts, Ints{0}), x.shape());
  const size_t count = broadcast_shapes({std::ssize(shifts)}, {std::ssize(*axes)})[0];
  Array rolled = x;
  for (size_t i = 0; i < count; ++i) {
    rolled = roll_axis(rolled, shifts[i % shifts.size()], (*axes)[i % axes->size()]);
  }
  return rolled;
}

Array resize(const Array& x, const Shape& shape) {
  const int64_t size = Layout::row_major(shape, x.dtype()).size();
  if (x.size() == 0) return full(shape, 0, x.dtype(), x.device());
  return reshape(slice_axis(tile(flattened(x), {derived_quotient_up(size, x.size())}), 0, 0, size),
                 shape);
}

void define_arrangements(Table& table) {
  table
      .define("_npi_broadcast_to", "array, shape=()",
              "Repeats an array to reach `shape`, in which -2 keeps an axis as it is.",
              broadcast_keeping)
      .expose("np._forms.broadcast_to");
  table.define("_npi_swapaxes", "data, dim1=0, dim2=0", "Exchanges two axes.", swap_axes)
      .expose("np.swapaxes, ndarray.swapaxes", "a:data, axis1:dim1, axis2:dim2");
  table
      .define("_np_moveaxis", "a, source, destination",
              "Moves axes to new places. The others keep their order.", move_axes)
      .expose("np.moveaxis");
  table
      .define("_npi_flip", "data, axis=None", "Reverses the order along axes, by default all.",
              [](const Array& data, const OptionalAxes& axes) {
                return flip(data, axes.value_or(axis_range(0, data.rank())));
              })
      .expose("np.flip", "m:data, axis=None, out")
      .infer_shapes(same_shapes);
  table
      .define("_npi_rot90", "data, k=1, axes=None",
              "Turns `k` quarters, from the first of two axes towards the second.", rotate)
      .expose("np.rot90", "m:data, k, axes=(0, 1)");
  table
      .define("_np_roll", "data, shift, axis=None",
              "Shifts elements in a ring along axes, or else through the flattened array.", roll)
      .expose("np.roll", "a:data, shift, axis")
      .infer_shapes(same_shapes);
  table
      .define("_np_repeat", "data, repeats, axis=None",
              "Repeats each element along an axis, or else in the flattened array.",
              [](const Array& data, int64_t repeats, OptionalInt axis) {
                const AlongAxis along(data, axis);
                return repeat(along.array, repeats, along.axis);
              })
      .expose("np.repeat, ndarray.repeat", "a:data, repeats, axis");
  table
      .define("_npi_resize", "a, new_shape",
              "Fills a new shape with the elements, starting over as often as needed.", resize)
      .expose("np.resize");

  table
      .define("_np_diag", "data, k=0",
              "Takes the diagonal `k` places above the main one, or builds a matrix from a vector.",
              [](const Array& data, int64_t k) {
                require(data.rank() == 1 || data.rank() == 2,
                        "expected a vector or a matrix, got shape {}", data.shape());
                return data.rank() == 1 ? diagonal_matrix(data, k) : diagonal(data, k, 0, 1);
              })
      .expose("np.diag", "array:data, k");
  table
      .define("_np_diagflat", "data, k=0", "A matrix with all the elements on a diagonal.",
              [](const Array& data, int64_t k) { return diagonal_matrix(flattened(data), k); })
      .expose("np.diagflat", "array:data, k");
  table
      .define("_np_diagonal", "data, offset=0, axis1=0, axis2=1",
              "Drops two axes, and appends their diagonal.", diagonal)
      .expose("np.diagonal, ndarray.diagonal", "a:data, offset, axis1, axis2");
  table
      .define("_npi_tril", "data, k=0",
              "Zeros what is more than `k` places above the diagonal. A vector fills each row.",
              [](const Array& data, int64_t k) {
                const Array matrices =
                    data.rank() == 1 ? broadcast_to(data, {data.size(), data.size()}) : data;
                return keep_triangle(matrices, Triangle::kLower, k);
              })
      .expose("np.tril", "m:data, k");
}

Array at_least_1d(const Array& x) { return with_leading_axes(x, 1); }
Array at_least_2d(const Array& x) { return with_leading_axes(x, 2); }
Array at_least_3d(const Array& x) { return x.rank() < 3 ? expand_dims(at_least_2d(x), 2) : x; }
Array as_columns(const Array& x) { return x.rank() < 2 ? reshape(x, {x.size(), 1}) : x; }

using Widen = Array (*)(const Array&);

ArrayList widen_each(Widen widen, Arrays arrays) {
  ArrayList results;
  for (const Array& array : arrays) results.push_back(widen(array));
  return results;
}

int count_outputs(int64_t count) {
  constexpr int64_t kMost = 1 << 20;
  require(count > 0 && count <= kMost, "expected from 1 to {} results, got {}", kMost, count);
  return static_cast<int>(count);
}

void define_widening(Table& table, int rank, Widen widen) {
  table
      .define(text("_np_atleast_{}d", rank), "*arys, num_args",
              text("Adds axes of extent 1 to each array that has fewer than {}.", rank),
              [widen](Arrays arrays, int64_t /*count*/) { return widen_each(widen, arrays); })
      .expose(text("np.atleast_{}d", rank), "*arys")
      .outputs([](const Attributes& a) { return count_outputs(a.get<int64_t>("num_args")); })
      .infer_dtypes([](Inference& inference) {
        const size_t count = std::min(inference.inputs.size(), inference.outputs.size());
        for (size_t i = 0; i < count; ++i) {
          Inference pair{inference.attributes, inference.inputs.subspan(i, 1),
                         inference.outputs.subspan(i, 1)};
          dtype_of_input(0)(pair);
        }
      });
}

// Arrays that lack `axis` even when widened are joined along their last.
Definition define_join(Table& table, std::string_view name, std::string_view doc, Widen widen,
                       int axis) {
  return table
      .define(name, "*data, ~num_args, ~dim", doc,
              [widen, axis](Arrays data) {
                const ArrayList parts = widen_each(widen, with_common_dtype(data));
                return concatenate(parts, std::min(axis, parts[0].rank() - 1));
              })
      .infer_dtypes(common_dtype_rule());
}

void define_split(Table& table, std::string_view name, int64_t (*choose)(int64_t axis, int rank)) {
  table
      .define(text("_npi_{}", name), "data, indices, axis=1, squeeze_axis=False, sections=0",
              "Splits an axis into `sections` pieces, or else into those that start at `indices`.",
              [choose](const Array& data, const Ints& starts, int64_t given_axis, bool squeezes,
                       int64_t sections) {
                const int64_t axis = choose(given_axis, data.rank());
                ArrayList pieces = split_along(data, starts, axis, sections);
                for (Array& piece : pieces) piece = squeezes ? squeeze(piece, {axis}) : piece;
                return pieces;
              })
      .expose(text("np._forms.{}", name))
      .returns_list()
      .outputs([](const Attributes& a) {
        const int64_t sections = a.get<int64_t>("sections");
        return count_outputs(sections != 0 ? sections : std::ssize(a.get<Ints>("indices")));
      });
}

void define_joins_and_splits(Table& table) {
  define_widening(table, 1, at_least_1d);
  define_widening(table, 2, at_least_2d);
  define_widening(table, 3, at_least_3d);

  define_join(table, "_npi_vstack", "Joins along the first axis. A vector is a row.", at_least_2d,
              0)
      .expose("np.vstack, np.row_stack", "arrays:data, out");
  define_join(table, "_npi_hstack", "Joins along the second axis, or vectors end to end.",
              at_least_1d, 1)
      .expose("np.hstack", "arrays:data");
  define_join(table, "_npi_dstack", "Joins along the third axis. A vector is a row.", at_least_3d,
              2)
      .expose("np.dstack", "arrays:data");
  define_join(table, "_npi_column_stack", "Joins along the second axis. A vector is a column.",
              as_columns, 1)
      .expose("np.column_stack", "tup:data");

  define_split(table, "split", [](int64_t axis, int /*rank*/) { return axis; });
  define_split(table, "hsplit", [](int64_t /*axis*/, int rank) -> int64_t { return rank > 1; });
  define_split(table, "dsplit", [](int64_t /*axis*/, int /*rank*/) -> int64_t { return 2; });
}

// The numbers in nested tuples, such as "((1, 2), (0, 3))".
Ints parse_widths(std::string_view spelling) {
  constexpr std::string_view kPunctuation = "()[], L";
  Ints widths;
  size_t position = 0;
  while ((position = spelling.find_first_not_of(kPunctuation, position)) != spelling.npos) {
    int32_t width = -1;
    const char* end = spelling.data() + spelling.size();
    position = std::from_chars(spelling.data() + position, end, width).ptr - spelling.data();
    require(width >= 0, "expected widths of 0 or more, got {}", spelling);
    widths.push_back(width);
  }
  return widths;
}

// The element that a position beyond an axis repeats.
int64_t source_position(int64_t position, int64_t extent, std::string_view mode) {
  if (mode == "edge" || extent == 1) return std::clamp<int64_t>(position, 0, extent - 1);
  if (mode == "wrap") return modulo(position, extent);
  const int64_t doubled_edge = mode == "symmetric" ? 1 : 0;
  const int64_t period = 2 * (extent - 1 + doubled_edge);
  const int64_t phase = modulo(position, period);
  return phase < extent ? phase : period - phase - doubled_edge;
}

Array padding(const Array& x, int axis, int64_t first, int64_t count, std::string_view mode) {
  if (mode == "minimum" || mode == "maximum") {
    Shape shape = x.shape();
    shape[axis] = count;
    const Reduction extreme = mode == "minimum" ? Reduction::kMin : Reduction::kMax;
    return broadcast_to(reduce(extreme, x, {axis}, true), shape);
  }
  std::vector<int64_t> sources(count);
  for (int64_t i = 0; i < count; ++i) sources[i] = source_position(first + i, x.extent(axis), mode);
  return gather(x, {Array::from_vector(sources, {count}, x.device())}, axis, Bounds::kStrict);
}

Array pad_axes(const Array& data, const std::string& pad_width, const std::string& mode,
               Scalar constant, const std::string& /*reflect_type*/) {
  const Ints widths = parse_widths(pad_width);
  require(widths.size() == 2 || std::ssize(widths) == int64_t{2} * data.rank(),
          "expected a pair of widths, or one for each of {} axes, got {}", data.rank(), pad_width);
  Ints before;
  Ints after;
  for (size_t axis = 0; axis < data.shape().size(); ++axis) {
    before.push_back(widths[2 * axis % widths.size()]);
    after.push_back(widths[(2 * axis + 1) % widths.size()]);
  }
  if (mode == "constant") return pad(data, before, after, constant);
  Array x = data;
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    require(x.extent(axis) > 0, "only a constant can extend the empty axis {}", axis);
    x = concatenate({padding(x, axis, -before[axis], before[axis], mode), x,
                     padding(x, axis, x.extent(axis), after[axis], mode)},
                    axis);
  }
  return x;
}

Array differences(const Array& a, int64_t order, int64_t axis) {
  require(order >= 0, "expected an order of 0 or more, got {}", order);
  const int along = normalize_axis(axis, a.rank());
  Array x = a;
  const auto part = [&](OptionalInt begin, OptionalInt end) {
    Ranges ranges;
    for (int before = 0; before < along; ++before) ranges.push_back({0, x.extent(before)});
    ranges.push_back(Range::from_slice(begin, end, 1, x.extent(along)));
    return slice(x, ranges);
  };
  // Further passes would find nothing left. Usual orders take the same steps for every extent.
  constexpr int64_t kUsualOrder = 16;
  for (int64_t i = 0; i < std::min(order, std::max(a.extent(along), kUsualOrder)); ++i) {
    const Array later = part(1, {});
    const Array earlier = part({}, -1);
    x = x.dtype() == DType::kBool ? test(ElementOp::kNotEqual, later, earlier) : later - earlier;
  }
  return x;
}

// The optional inputs are filled in order, so the second may be what goes at the end.
Array flat_differences(const Array& x, const Array& second, const Array& third,
                       bool has_begin_array, bool has_end_array, std::optional<Scalar> begin_number,
                       std::optional<Scalar> end_number) {
  ArrayList parts;
  const auto add = [&](bool is_array, const Array& array, std::optional<Scalar> number) {
    require(!is_array || static_cast<bool>(array), "expected an array to put at an end");
    if (is_array) parts.push_back(cast(flattened(array), x.dtype()));
    if (number) parts.push_back(full({1}, *number, x.dtype(), x.device()));
  };
  add(has_begin_array, second, begin_number);
  parts.push_back(differences(flattened(x), 1, 0));
  add(has_end_array, has_begin_array ? third : second, end_number);
  return concatenate(parts, 0);
}

void define_extensions(Table& table) {
  table
      .define("_npi_pad",
              "data, pad_width, mode{constant|edge|reflect|symmetric|wrap|minimum|maximum}=constant"
              ", constant_value=0, reflect_type{even}=even",
              "Extends each axis at both ends.", pad_axes)
      .expose("np._forms.pad");
  table
      .define("_npi_diff", "a, n=1, axis=-1",
              "Subtracts each element from the next along an axis, `n` times over.", differences)
      .expose("np._forms.diff");

  const auto count_ends = [](const Attributes& a) {
    return int{a.get<bool>("to_begin_arr_given")} + int{a.get<bool>("to_end_arr_given")};
  };
  table
      .define("_npi_ediff1d",
              "input1, input2=None, input3=None, to_begin_arr_given=False, to_end_arr_given=False, "
              "to_begin_scalar=None, to_end_scalar=None",
              "The differences of consecutive elements, with optional values at the ends.",
              flat_differences)
      .expose("np._forms.ediff1d")
      .input_if("input2", [count_ends](const Attributes& a) { return count_ends(a) > 0; })
      .input_if("input3", [count_ends](const Attributes& a) { return count_ends(a) > 1; })
      .infer_dtypes(dtype_of_input(0));
}

const Family kArrangements(define_arrangements);
const Family kJoinsAndSplits(define_joins_and_splits);
const Family kExtensions(define_extensions);

}  // namespace

ArrayList split_along(const Array& x, const Ints& starts, int64_t axis, int64_t sections) {
  const int along = normalize_axis(axis, x.rank());
  const int64_t extent = x.extent(along);
  Ints begins;
  Ints extents;
  for (int64_t i = 0; i < count_outputs(sections != 0 ? sections : std::ssize(starts)); ++i) {
    if (sections != 0) {
      extents.push_back(
          derived_size([=](auto n) { return (n + (sections - 1 - i)) / sections; }, extent));
      continue;
    }
    const OptionalInt end = i + 1 < std::ssize(starts) ? OptionalInt(starts[i + 1]) : std::nullopt;
    const Range range = Range::from_slice(starts[i], end, 1, extent);
    begins.push_back(std::clamp<int64_t>(range.start, 0, extent - range.count));
    extents.push_back(range.count);
  }
  if (sections != 0 || (starts[0] == 0 && std::is_sorted(starts.begin(), starts.end()))) {
    return split(x, along, extents);
  }
  ArrayList pieces;  // which may overlap
  for (size_t i = 0; i < begins.size(); ++i) {
    pieces.push_back(slice_axis(x, along, begins[i], begins[i] + extents[i]));
  }
  return pieces;
}

Array flattened(const Array& x) { return reshape(x, {x.size()}); }

int AlongAxis::checked(int64_t axis, const Array& x) { return normalize_axis(axis, x.rank()); }

ArrayList with_common_dtype(Arrays arrays) {
  if (arrays.empty()) fail(ErrorKind::kValue, "expected at least one array");
  DType dtype = arrays[0].dtype();
  for (const Array& array : arrays) dtype = promoted(dtype, array.dtype());
  ArrayList results;
  for (const Array& array : arrays) results.push_back(cast(array, dtype));
  return results;
}

InferenceRule common_dtype_rule() {
  return promoting([](DType dtype, const Attributes& /*attributes*/) { return dtype; });
}

void expect_all(const Array& holds, std::string_view expectation) {
  if (holds.is_abstract() || holds.size() == 0) return;
  const Array all = reduce(Reduction::kMin, cast(flattened(holds), DType::kUInt8), {0});
  if (!all.is_abstract() && all.item().real() == 0) {
    fail(ErrorKind::kValue, "expected {}", expectation);
  }
}

}  // namespace glueball
