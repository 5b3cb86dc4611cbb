// Reads and writes at positions that an array or an attribute lists, as MXNet 2.0 has them.
#include <algorithm>
#include <cmath>

#include "core/axes.h"
#include "core/check.h"
#include "ops/numpy/support.h"
#include "ops/table.h"
#include "ops/tensor/shapes.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"

namespace glueball {
namespace {

using enum ElementOp;
using OptionalReal = std::optional<double>;

// One array of positions for each leading axis of `data`, from the rows of `indices`.
ArrayList positions_by_axis(const Array& data, const Array& indices) {
  require(indices.rank() >= 1 && indices.extent(0) >= 1 && indices.extent(0) <= data.rank(),
          "expected a row of positions for each of 1 to {} axes, got shape {}", data.rank(),
          indices.shape());
  ArrayList rows = split(indices, 0, Ints(indices.extent(0), 1));
  for (Array& row : rows) row = squeeze(row, {0});
  return rows;
}

template <Combine kCombine>
Array written_at(const Array& a, const Array& ind, const Array& val) {
  const Array indices = ind.rank() < 2 ? reshape(ind, {ind.size(), 1}) : ind;
  return scatter(a, positions_by_axis(a, indices), 0, cast(val, a.dtype()), kCombine,
                 Bounds::kRaise);
}

Array repeat_each(const Array& data, const Ints& repeats, std::optional<int64_t> axis) {
  const AlongAxis along(data, axis);
  if (repeats.size() == 1) return repeat(along.array, repeats[0], along.axis);
  require(std::ssize(repeats) == along.extent(), "expected 1 or {} counts, got {}", along.extent(),
          repeats.size());
  if (repeats.empty()) return along.array;
  ArrayList pieces = split(along.array, along.axis, Ints(repeats.size(), 1));
  for (size_t i = 0; i < pieces.size(); ++i) pieces[i] = repeat(pieces[i], repeats[i], along.axis);
  return concatenate(pieces, along.axis);
}

Array roll_axis(const Array& data, int64_t axis, int64_t start) {
  const int source = normalize_axis(axis, data.rank());
  const int before = start == data.rank() ? data.rank() : normalize_axis(start, data.rank());
  return move_axis(data, source, before > source ? before - 1 : before);
}

Array element_at(const Array& vector, const Array& positions) {
  return gather(vector, {positions}, 0, Bounds::kStrict);
}

Array interpolate(const Array& xp, const Array& fp, const Array& x, OptionalReal left,
                  OptionalReal right, OptionalReal period, double x_scalar, bool x_is_scalar) {
  require(xp.rank() == 1 && xp.size() > 0 && fp.shape() == xp.shape(),
          "expected two vectors of one length, got the shapes {} and {}", xp.shape(), fp.shape());
  require(x_is_scalar == !x, "expected x as an array or as x_scalar");
  require(period != 0, "expected a period other than 0");
  constexpr DType kReal = DType::kFloat64;
  Array points = x ? cast(x, kReal) : Array::scalar(x_scalar, kReal, xp.device());
  Array knots = cast(xp, kReal);
  Array values = cast(fp, kReal);
  const auto first = [](const Array& v) { return slice_axis(v, 0, 0, 1); };
  const auto last = [](const Array& v) { return slice_axis(v, 0, v.size() - 1, v.size()); };
  if (period) {
    const double length = std::abs(*period);
    points = map(kMod, points, length);
    knots = map(kMod, knots, length);
    const Array order = argsort(knots, 0, false);
    knots = element_at(knots, order);
    values = element_at(values, order);
    knots = concatenate({last(knots) - length, knots, first(knots) + length}, 0);
    values = concatenate({last(values), values, first(values)}, 0);
  }
  const Array count = count_edges_below(knots, points);
  const Array below = maximum(count - 1, 0);
  const Array above = minimum(count, knots.size() - 1);
  const Array start = element_at(knots, below);
  const Array gap = element_at(knots, above) - start;
  const Array share = select(gap, (points - start) / select(gap, gap, 1), 0);
  const Array low = element_at(values, below);
  Array result = multiply_add(element_at(values, above) - low, share, low);
  if (left) result = select(test(kLess, points, reshape(first(knots), {})), *left, result);
  if (right) result = select(test(kGreater, points, reshape(last(knots), {})), *right, result);
  return select(test(kIsNan, {points}), points, result);
}

void define_lookups(Table& table) {
  table
      .define("_npx_index_add", "a, ind, val",
              "A copy of `a` with `val` added at the positions in the columns of `ind`.",
              written_at<Combine::kAdd>)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes(dtype_of_input(0))
      .expose("npx.index_add");
  table
      .define("_npx_index_update", "a, ind, val",
              "A copy of `a` with `val` at the positions in the columns of `ind`.",
              written_at<Combine::kReplace>)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes(dtype_of_input(0))
      .expose("npx.index_update");
  table
      .define("_npi_advanced_indexing_multiple", "data, indices", "`data[tuple(indices)]`.",
              [](const Array& data, const Array& indices) {
                require(indices.dtype() != DType::kBool, "expected positions, got truth values");
                if (indices.rank() > 0 && indices.extent(0) == 0) return data;
                return gather(data, positions_by_axis(data, indices), 0, Bounds::kRaise);
              })
      .infer_dtypes(dtype_of_input(0))
      .expose("np._forms.advanced_indexing_multiple");
  table
      .define("_npi_repeats", "data, repeats, axis=None",
              "Repeats each element along an axis as often as its own count says.", repeat_each)
      .expose("np._forms.repeats");
  table
      .define("_npi_rollaxis", "data, axis=0, start=0", "Moves an axis to just before `start`.",
              roll_axis)
      .expose("np._forms.rollaxis");
  table
      .define("_npi_interp",
              "xp, fp, x=None, left=None, right=None, period=None, x_scalar=0, x_is_scalar=False",
              "The values at `x` of the straight lines through the points (xp, fp).", interpolate)
      .input_if("x", [](const Attributes& a) { return !a.get<bool>("x_is_scalar"); })
      .infer_dtypes(fixed_dtype(DType::kFloat64))
      .expose("np._forms.interp");
}

const Family kLookups(define_lookups);

}  // namespace
}  // namespace glueball
