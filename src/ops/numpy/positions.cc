// NumPy's operators that make positions or ranges, and those that pick, order or count by them.
#include <limits>
#include <numbers>

#include "core/axes.h"
#include "core/check.h"
#include "ops/numpy/support.h"
#include "ops/table.h"
#include "ops/tensor/creation.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/shapes.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "primitives/repeats.h"

namespace glueball {
namespace {

using OptionalInt = std::optional<int64_t>;
using OptionalDType = std::optional<DType>;
constexpr DType kDefault = DType::kFloat32;
constexpr DType kPosition = DType::kInt64;

Array count_to(int64_t count, Device device) { return arange(0, 1, count, kPosition, device); }

Array take(const Array& x, const Array& positions, int64_t axis) {
  return gather(x, {positions}, axis, Bounds::kStrict);
}

Array positions_where(const Array& flags) { return flattened(nonzero(flags)); }

Array is_within(const Array& x, Scalar lowest, Scalar highest) {
  return test(ElementOp::kEqual, clip(x, lowest, highest), x);
}

// The sum of `weights[k] * cos(k * angle)`, as the angle goes once around.
void define_window(Table& table, std::string_view name, const Floats& weights) {
  table
      .define(text("_npi_{}", name), "M, ctx=None, dtype=float32",
              text("The {} window of `M` points.", name),
              [weights](int64_t points, Device ctx, OptionalDType dtype) {
                if (points <= 1) return full({points == 1}, 1, dtype.value_or(kDefault), ctx);
                const Array angles =
                    linspace(0, 2 * std::numbers::pi, points, true, DType::kFloat64, ctx);
                Array window = full_like(angles, weights[0]);
                for (int k = 1; k < std::ssize(weights); ++k) {
                  window = window + weights[k] * map(ElementOp::kCos, {angles * k});
                }
                return cast(window, dtype.value_or(kDefault));
              })
      .expose(text("np.{}", name), "M, dtype, ctx")
      .infer_dtypes(dtype_attribute_or(kDefault));
}

Array grid_positions(const Ints& shape, OptionalDType given_dtype, Device device) {
  const DType dtype = given_dtype.value_or(DType::kInt32);
  if (shape.empty()) return full({0}, 0, dtype, device);
  const Array grid = full(shape, 0, dtype, device);
  ArrayList planes;
  for (int axis = 0; axis < grid.rank(); ++axis) {
    planes.push_back(broadcast_to(cast(positions_along(grid, axis), dtype), shape));
  }
  return stack(planes, 0);
}

Array diagonal_positions(const Array& x) {
  require(x.rank() >= 2 && x.shape() == Shape(x.rank(), x.extent(0)),
          "expected two or more axes of one extent, got shape {}", x.shape());
  return broadcast_to(count_to(x.extent(0), x.device()), {x.rank(), x.extent(0)});
}

Array coordinates(const Array& given, Shape shape, const std::string& order) {
  const Array positions = cast(given, kPosition);
  const int64_t size = Layout::row_major(shape, kPosition).size();
  expect_all(is_within(positions, 0, size - 1), text("positions from 0 to {}", size - 1));
  if (order == "C") return cast(unravel(positions, shape), given.dtype());
  std::reverse(shape.begin(), shape.end());
  return cast(flip(unravel(positions, shape), {0}), given.dtype());
}

void define_ranges(Table& table) {
  const InferenceRule declared = dtype_attribute_or(kDefault);
  table
      .define("_npi_eye", "N, M=None, k=0, ctx=None, dtype=float32",
              "A matrix, by default square, with ones `k` places above the main diagonal.",
              [](int64_t rows, OptionalInt columns, int64_t k, Device ctx, OptionalDType dtype) {
                return eye(rows, columns.value_or(rows), k, dtype.value_or(kDefault), ctx);
              })
      .expose("np.eye", "N, M, k, dtype, ~order, ctx")
      .infer_dtypes(declared);
  table
      .define("_npi_identity", "shape=(), ctx=None, dtype=float32", "An identity matrix.",
              [](const Ints& shape, Device ctx, OptionalDType dtype) {
                require(shape.size() == 2, "expected the shape of a matrix, got {}", shape);
                return eye(shape[0], shape[1], 0, dtype.value_or(kDefault), ctx);
              })
      .expose("np._forms.identity")
      .infer_dtypes(declared);
  table
      .define("_npi_linspace", "start, stop, num, endpoint=True, ctx=None, dtype=float32",
              "`num` evenly spaced values from `start` to `stop`.",
              [](double start, double stop, int64_t num, bool endpoint, Device ctx,
                 OptionalDType dtype) {
                const DType wanted = dtype.value_or(kDefault);
                if (!is_integer(wanted)) return linspace(start, stop, num, endpoint, wanted, ctx);
                // As NumPy does: rounding toward zero would give 0 twice its share.
                const Array exact = linspace(start, stop, num, endpoint, DType::kFloat64, ctx);
                return cast(map(ElementOp::kFloor, {exact}), wanted);
              })
      .expose("np._forms.linspace")
      .infer_dtypes(declared);
  table
      .define("_npi_logspace", "start, stop, num, endpoint=True, base=10, ctx=None, dtype=float32",
              "`base` to the power of `num` evenly spaced values from `start` to `stop`.",
              [](double start, double stop, int64_t num, bool endpoint, double base, Device ctx,
                 OptionalDType dtype) {
                const Array exponents = linspace(start, stop, num, endpoint, DType::kFloat64, ctx);
                return cast(power(base, exponents), dtype.value_or(kDefault));
              })
      .expose("np._forms.logspace")
      .infer_dtypes(declared);
  define_window(table, "hanning", {0.5, -0.5});
  define_window(table, "hamming", {0.54, -0.46});
  define_window(table, "blackman", {0.42, -0.5, 0.08});

  table
      .define("_npi_indices", "dimensions, dtype=int32, ctx=None",
              "For each axis of a grid, the position of every element along it.", grid_positions)
      .expose("np.indices")
      .infer_dtypes(dtype_attribute_or(DType::kInt32));
  table
      .define("_npi_diag_indices_from", "data",
              "A row of positions for each axis, which together select the main diagonal.",
              diagonal_positions)
      .expose("np._forms.diag_indices_from")
      .infer_dtypes(fixed_dtype(kPosition));
  table
      .define("_npi_unravel_index", "indices, shape, order{C|F}=C",
              "Turns flat positions into a row of coordinates for each axis.", coordinates)
      .expose("np._forms.unravel_index");
}

Array slice_positions(const AlongAxis& along, OptionalInt start, OptionalInt stop,
                      OptionalInt step) {
  const Range range = Range::from_slice(start, stop, step, along.extent());
  return arange(range.start, range.step, range.count, kPosition, along.array.device());
}

// From a position in [-extent, last], where negative ones count from the end.
int64_t resolve_position(int64_t position, int64_t extent, int64_t last) {
  if (position < -extent || position > last) {
    fail(ErrorKind::kIndex, "expected a position from {} to {}, got {}", -extent, last, position);
  }
  return position < 0 ? position + extent : position;
}

// Positions that are negative or too large are passed over, as in MXNet.
Array remaining_flags(const Array& removed, int64_t extent) {
  if (removed.dtype() == DType::kBool) {
    require(removed.shape() == Shape{extent}, "expected a mask of shape ({},), got {}", extent,
            removed.shape());
    return test(ElementOp::kLogicalNot, {removed});
  }
  const Array padded = full({extent + 2}, 1, kPosition, removed.device());
  const Array flags = scatter(padded, {cast(removed, kPosition) + 1}, 0, scalar_like(0, padded),
                              Combine::kReplace, Bounds::kClip);
  return slice_axis(flags, 0, 1, extent + 1);
}

Array without(const Array& x, const Array& positions, OptionalInt start, OptionalInt stop,
              OptionalInt step, OptionalInt position, OptionalInt axis) {
  const AlongAxis along(x, axis);
  const int64_t extent = along.extent();
  if (positions) {
    return take(along.array, positions_where(remaining_flags(positions, extent)), along.axis);
  }
  if (position) {
    const int64_t cut = resolve_position(*position, extent, extent - 1);
    const ArrayList parts = split(along.array, along.axis, {cut, 1, extent - cut - 1});
    return concatenate({parts[0], parts[2]}, along.axis);
  }
  const Array removed = slice_positions(along, start, stop, step);
  const Array kept =
      top_positions(remaining_flags(removed, extent), 0, extent - removed.size(), true);
  return take(along.array, kept, along.axis);
}

// Inserts `values` before `positions`. A single position takes as many values as there are.
Array insert_before(const AlongAxis& along, const Array& positions, const Array& given_values) {
  const Array& x = along.array;
  require(positions.rank() <= 1, "expected a list of positions, got shape {}", positions.shape());
  Array values = with_leading_axes(cast(given_values, x.dtype()), x.rank());
  if (positions.rank() == 0) values = move_axis(values, 0, along.axis);
  Shape shape = x.shape();
  shape[along.axis] = positions.size() == 1 ? values.extent(along.axis) : positions.size();

  const Array wanted = cast(positions, kPosition);
  const Array gaps =
      take(count_to(along.extent() + 1, x.device()),
           select(test(ElementOp::kLess, wanted, 0), wanted + along.extent(), wanted), 0);
  // The sort is stable, so each new element comes before the old one with the same number.
  const Array ranks = concatenate(
      {broadcast_to(gaps, {shape[along.axis]}), count_to(along.extent(), x.device())}, 0);
  return take(concatenate({broadcast_to(values, shape), x}, along.axis), argsort(ranks, 0, false),
              along.axis);
}

Array inserted_values(const Array& x, const Array& values, std::optional<Scalar> number) {
  require(!values == number.has_value(), "expected either values or val");
  return number ? scalar_like(*number, x) : values;
}

Definition as_insertion(Definition definition) {
  return definition.expose(text("np._forms.{}", definition.get().name.substr(sizeof("_npi"))))
      .input_if("values", [](const Attributes& a) { return a.is_none("val"); })
      .infer_dtypes(dtype_of_input(0));
}

// `x` with `value` where `mask`, which covers consecutive axes from `first_axis`, is true.
Array with_masked(const Array& x, const Array& mask, const Array& value, int64_t first_axis) {
  require(first_axis >= 0 && first_axis + mask.rank() <= x.rank() &&
              std::equal(mask.shape().begin(), mask.shape().end(), x.shape().begin() + first_axis),
          "a mask of shape {} does not fit the shape {} from axis {}", mask.shape(), x.shape(),
          first_axis);
  Shape merged(x.shape().begin(), x.shape().begin() + first_axis);
  merged.push_back(mask.size());
  merged.append(x.shape().begin() + first_axis + mask.rank(), x.shape().end());
  return reshape(scatter(reshape(x, merged), {positions_where(flattened(mask))}, first_axis,
                         cast(value, x.dtype()), Combine::kReplace, Bounds::kStrict),
                 x.shape());
}

bool shares_memory(const Array& a, const Array& b) {
  const auto* a_first = static_cast<const std::byte*>(a.data());
  const auto* b_first = static_cast<const std::byte*>(b.data());
  // Arrays that only share a buffer part when one is written, and aliases are row-major.
  return a.size() > 0 && b.size() > 0 && a.is_alias_of(b) &&
         a_first < b_first + b.size() * size_of(b.dtype()) &&
         b_first < a_first + a.size() * size_of(a.dtype());
}

void define_selections(Table& table) {
  table
      .define("_npi_take", "a, indices, axis=0, mode{clip|wrap|raise}=clip",
              "Takes the given positions along an axis. `mode` says what those outside it mean.",
              [](const Array& a, const Array& indices, int64_t axis, const std::string& mode) {
                return gather(a, {indices}, axis, bounds_named(mode));
              })
      .expose("np._forms.take")
      .infer_dtypes(dtype_of_input(0));
  table
      .define("_npx_nonzero", "x", "A row of coordinates for each element that is not zero.",
              [](const Array& x) { return nonzero(with_leading_axes(x, 1)); })
      .aliases("_npi_nonzero")
      .expose("npx.nonzero, np._forms.nonzero")
      .infer_dtypes(fixed_dtype(kPosition));
  table
      .define("_npi_delete",
              "arr, obj=None, start=None, stop=None, step=None, int_ind=None, axis=None",
              "Leaves out an array of positions, a slice or one position along an axis.", without)
      .expose("np._forms.delete")
      .input_if("obj",
                [](const Attributes& a) { return a.is_none("step") && a.is_none("int_ind"); })
      .infer_dtypes(dtype_of_input(0));

  as_insertion(table.define(
      "_npi_insert_scalar", "arr, values=None, val=None, int_ind, axis=None, ~start, ~stop, ~step",
      "Inserts values before one position along an axis.",
      [](const Array& x, const Array& values, std::optional<Scalar> number, int64_t position,
         OptionalInt axis) {
        const AlongAxis along(x, axis);
        const int64_t gap = resolve_position(position, along.extent(), along.extent());
        return insert_before(along, Array::scalar(gap, kPosition, x.device()),
                             inserted_values(x, values, number));
      }));
  as_insertion(table.define(
      "_npi_insert_slice",
      "arr, values=None, val=None, start=None, stop=None, step=None, axis=None, ~int_ind",
      "Inserts values before the positions of a slice along an axis.",
      [](const Array& x, const Array& values, std::optional<Scalar> number, OptionalInt start,
         OptionalInt stop, OptionalInt step, OptionalInt axis) {
        const AlongAxis along(x, axis);
        return insert_before(along, slice_positions(along, start, stop, step),
                             inserted_values(x, values, number));
      }));
  as_insertion(table.define(
      "_npi_insert_tensor",
      "arr, values=None, obj, val=None, axis=None, ~start, ~stop, ~step, ~int_ind",
      "Inserts values before the given positions along an axis.",
      [](const Array& x, const Array& values, const Array& positions, std::optional<Scalar> number,
         OptionalInt axis) {
        return insert_before(AlongAxis(x, axis), positions, inserted_values(x, values, number));
      }));

  table
      .define("_npi_boolean_mask_assign_tensor", "data, mask, value, start_axis",
              "A copy with `value` where a mask over the axes from `start_axis` is true.",
              with_masked)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes(dtype_of_input(0));
  table
      .define("_npi_boolean_mask_assign_scalar", "data, mask, value, start_axis",
              "A copy with a number where a mask over the axes from `start_axis` is true.",
              [](const Array& data, const Array& mask, Scalar value, int64_t first_axis) {
                return with_masked(data, mask, scalar_like(value, data), first_axis);
              })
      .infer_shapes(shape_of_first_input)
      .infer_dtypes(dtype_of_input(0));
  table
      .define("_npi_share_memory", "a, b", "Whether writing to one array can change the other.",
              [](const Array& a, const Array& b) {
                return Array::scalar(shares_memory(a, b), DType::kBool, a.device());
              })
      .expose("np._forms.share_memory")
      .infer_dtypes(fixed_dtype(DType::kBool));
}

// The stable order that sorts the rows of a matrix like words.
Array order_rows(const Array& rows) {
  if (rows.extent(1) == 1) return argsort(flattened(rows), 0, false);
  Array order = count_to(rows.extent(0), rows.device());
  for (int64_t column = rows.extent(1); column > 0; --column) {
    const Array keys = flattened(slice_axis(rows, 1, column - 1, column));
    order = take(order, argsort(take(keys, order, 0), 0, false), 0);
  }
  return order;
}

ArrayList unique(const Array& data, bool wants_firsts, bool wants_inverse, bool wants_counts,
                 OptionalInt axis) {
  const AlongAxis along(data, axis);
  const Array leading = move_axis(along.array, along.axis, 0);
  const Array rows =
      reshape(leading, {along.extent(), extent_product(leading.shape(), 1, leading.rank())});
  Array order;
  if (rows.extent(1) == 1 && !wants_inverse && !wants_counts) {  // repeats need no sorting
    const Array kept = positions_where(may_be_new(flattened(rows)));
    order = take(kept, order_rows(take(rows, kept, 0)), 0);
  } else {
    order = order_rows(rows);
  }

  const int64_t count = order.size();
  const Array sorted = take(rows, order, 0);
  const int64_t one = std::min<int64_t>(count, 1);
  const Array changes = test(ElementOp::kNotEqual, slice_axis(sorted, 0, one, count),
                             slice_axis(sorted, 0, 0, count - one));
  const Array is_new = pad(minimum(sum(cast(changes, kPosition), {1}), 1), {one}, {0}, 1);
  const Array starts = positions_where(is_new);
  const Array firsts = take(order, starts, 0);

  ArrayList results = {take(along.array, firsts, along.axis)};
  if (wants_firsts) results.push_back(firsts);
  if (wants_inverse) {
    results.push_back(scatter_into_zeros({count}, {order}, 0, cumulative_sum(is_new, 0) - 1,
                                         Combine::kReplace, Bounds::kStrict));
  }
  if (wants_counts) {
    const Array bounds = pad(starts, {0}, {1}, count);
    results.push_back(slice_axis(bounds, 0, 1, bounds.size()) - starts);
  }
  return results;
}

// MXNet counts in the dtype of the data, even in one so narrow that the counts wrap.
DType count_dtype(DType data) { return data == DType::kInt32 ? data : kPosition; }

Array count_occurrences(const Array& data, const Array& weights, int64_t least_length,
                        bool has_weights) {
  require(data.rank() == 1 && !is_floating(data.dtype()), "expected a vector of integers, got {}",
          data);
  require(least_length >= 0, "expected a minlength of 0 or more, got {}", least_length);
  require(
      has_weights == static_cast<bool>(weights) && (!weights || weights.shape() == data.shape()),
      "expected a weight for each element exactly when has_weights is set");
  const Array values = cast(data, kPosition);
  expect_all(is_within(values, 0, INT64_MAX - 1), "values of 0 or more");
  const int64_t largest =
      values.size() == 0 ? -1 : reduce(Reduction::kMax, values, {0}).item().integer();
  return scatter_into_zeros(
      {std::max(largest + 1, least_length)}, {values}, 0,
      weights ? weights : full({}, 1, count_dtype(data.dtype()), data.device()), Combine::kAdd,
      Bounds::kStrict);
}

constexpr DType percentile_dtype(DType dtype) {
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

// The values at fractional `places` along the first axis of `sorted`.
Array interpolate(const Array& sorted, const Array& places, std::string_view method) {
  const auto at = [&](ElementOp rounding) {
    return cast(take(sorted, map(rounding, {places}), 0), DType::kFloat64);
  };
  if (method == "nearest") return at(ElementOp::kRoundHalfEven);
  if (method == "higher") return at(ElementOp::kCeil);
  Array lower = at(ElementOp::kFloor);
  if (method == "lower") return lower;
  const Array higher = at(ElementOp::kCeil);
  if (method == "midpoint") return (lower + higher) / 2;
  const Array share = expand_dims(places - map(ElementOp::kFloor, {places}), -1);
  return select(share, lower + (higher - lower) * share, lower);  // exact even at an infinity
}

Array percentile(const Array& a, const Array& q, const std::optional<Ints>& given_axes,
                 const std::string& method, bool keepdims, std::optional<double> q_number) {
  require(!q == q_number.has_value(), "expected either q or q_scalar");
  const Array percents =
      q ? cast(q, DType::kFloat64) : Array::scalar(*q_number, DType::kFloat64, a.device());
  expect_all(is_within(percents, 0, 100), "percentiles from 0 to 100, or quantiles from 0 to 1");

  Ints order = given_axes ? normalize_axes(*given_axes, a.rank()) : axis_range(0, a.rank());
  const Ints kept = other_axes(order, a.rank());
  Shape shape = percents.shape();
  int64_t count = 1;
  for (int axis = 0; axis < a.rank(); ++axis) {
    const bool is_kept = std::find(kept.begin(), kept.end(), axis) != kept.end();
    if (is_kept || keepdims) shape.push_back(is_kept ? a.extent(axis) : 1);
    if (!is_kept) count *= a.extent(axis);
  }
  if (count == 0) {
    const double nan = std::numeric_limits<double>::quiet_NaN();
    return full(shape, nan, percentile_dtype(a.dtype()), a.device());
  }
  order.append(kept.begin(), kept.end());
  const Array sorted = sort(reshape(transpose(a, order), {count, a.size() / count}), 0, false);

  const Array values = interpolate(sorted, percents * (count - 1) / 100, method);
  const Array largest = cast(flattened(slice_axis(sorted, 0, count - 1, count)), values.dtype());
  const Array result = select(test(ElementOp::kIsNan, {largest}), largest, values);
  return reshape(cast(result, percentile_dtype(a.dtype())), shape);
}

void define_orderings(Table& table) {
  // Every kind of sort gives the stable one, and no dtype has fields to order by.
  table
      .define("_npi_sort", "data, axis=-1, is_ascend=True",
              "Sorts along an axis, or with None all elements. NaN counts as the largest.",
              [](const Array& data, OptionalInt axis, bool is_ascend) {
                const AlongAxis along(data, axis);
                return sort(along.array, along.axis, !is_ascend);
              })
      .expose("np.sort", "a:data, axis, ~kind, ~order")
      .stored_outputs(2);
  table
      .define("_npi_argsort", "data, axis=-1, is_ascend=True, dtype=float32",
              "The positions that would sort an axis. Equal elements keep their order.",
              [](const Array& data, OptionalInt axis, bool is_ascend, DType dtype) {
                const AlongAxis along(with_leading_axes(data, 1), axis);
                return positions_as(argsort(along.array, along.axis, !is_ascend), along.extent(),
                                    dtype);
              })
      .expose("np.argsort, ndarray.argsort", "a:data, axis, ~kind, ~order, dtype=int64")
      .infer_dtypes(dtype_attribute_or(kDefault));
  table
      .define(
          "_npi_unique",
          "data, return_index=False, return_inverse=False, return_counts=False, axis=None",
          "The different elements or slices, sorted, and on request their positions and counts.",
          unique)
      .expose("np._forms.unique")
      .outputs([](const Attributes& a) {
        return 1 + int{a.get<bool>("return_index")} + int{a.get<bool>("return_inverse")} +
               int{a.get<bool>("return_counts")};
      })
      .infer_dtypes([](Inference& inference) {
        Inference values{inference.attributes, inference.inputs, inference.outputs.first(1)};
        dtype_of_input(0)(values);
        for (PartialArray& output : inference.outputs.subspan(1)) output.refine(kPosition);
      });
  table
      .define("_npi_bincount", "data, weights=None, minlength=0, has_weights=False",
              "How often each number from 0 on occurs, or the sum of its weights.",
              count_occurrences)
      .expose("np._forms.bincount")
      .input_if("weights", [](const Attributes& a) { return a.get<bool>("has_weights"); })
      .infer_dtypes([](Inference& inference) {
        if (inference.inputs.size() > 1) return dtype_of_input(1)(inference);
        const std::optional<DType> data = inference.inputs[0].dtype;
        if (data) inference.outputs[0].refine(count_dtype(*data));
      });
  table
      .define("_npi_percentile",
              "a, q=None, axis=None, interpolation{linear|lower|higher|midpoint|nearest}=linear, "
              "keepdims=False, q_scalar=None",
              "The values below which `q` percent of the elements lie.", percentile)
      .expose("np._forms.percentile")
      .input_if("q", [](const Attributes& a) { return a.is_none("q_scalar"); })
      .infer_dtypes([](Inference& inference) {
        const std::optional<DType> input = inference.inputs[0].dtype;
        if (input) inference.outputs[0].refine(percentile_dtype(*input));
      });
}

const Family kRanges(define_ranges);
const Family kSelections(define_selections);
const Family kOrderings(define_orderings);

}  // namespace
}  // namespace glueball
