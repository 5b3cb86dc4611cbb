// Operators that take positions as input, or give them: lookups, orderings and sequences.
#include "ops/tensor/indexing.h"

#include "core/axes.h"
#include "core/check.h"
#include "ops/table.h"
#include "ops/tensor/creation.h"
#include "ops/traits.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "primitives/sparse.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

using OptionalAxis = std::optional<int64_t>;

Array to_int64(const Array& x) { return cast(x, DType::kInt64); }

Array pick(const Array& data, const Array& index, int64_t axis, bool keepdims,
           const std::string& mode) {
  const int along = normalize_axis(axis, data.rank());
  Shape kept = data.shape();
  kept[along] = 1;
  Shape dropped = kept;
  dropped.erase(dropped.begin() + along);
  require(index.shape() == dropped || index.shape() == kept,
          "expected an index of shape {} or {}, got {}", dropped, kept, index.shape());
  const Array picked = take_along_axis(data, reshape(index, kept), along, bounds_named(mode));
  return keepdims ? picked : reshape(picked, dropped);
}

void infer_pick_index(Inference& inference) {
  std::optional<Shape> shape = inference.inputs[0].shape;
  if (!shape || shape->size() < 2 || inference.inputs[1].shape) return;
  const int64_t axis = inference.attributes.get<int64_t>("axis");
  shape->erase(shape->begin() + normalize_axis(axis, std::ssize(*shape)));
  inference.inputs[1].refine(*shape);
}

Array embedding(const Array& data, const Array& weight, int64_t input_dim, int64_t output_dim,
                DType /*of a weight that a graph makes*/, bool sparse_grad) {
  require(weight.shape() == Shape{input_dim, output_dim}, "expected a weight of shape {}, got {}",
          Shape{input_dim, output_dim}, weight.shape());
  if (sparse_grad || is_sparse(weight)) return gather_rows(weight, data);
  return gather(weight, {data}, 0, Bounds::kClip);
}

void infer_table_shape(Inference& inference) {
  inference.inputs[1].refine(Shape{inference.attributes.get<int64_t>("input_dim"),
                                   inference.attributes.get<int64_t>("output_dim")});
}

void infer_table_dtype(Inference& inference) {
  std::optional<DType>& weight = inference.inputs[1].dtype;
  if (!weight) weight = inference.outputs[0].dtype;
  if (!weight) weight = inference.attributes.get<DType>("dtype");
  inference.outputs[0].refine(*weight);
}

Array ravel(const Array& coordinates, const Ints& shape) {
  const ArrayList parts = unstack(to_int64(coordinates));
  require(parts.size() == shape.size() && !shape.empty(),
          "expected a row of coordinates for each axis of {}, got shape {}", shape,
          coordinates.shape());
  Array flat = parts[0];
  for (size_t axis = 1; axis < shape.size(); ++axis) flat = flat * shape[axis] + parts[axis];
  return cast(flat, coordinates.dtype());
}

void define_lookups(Table& table) {
  table
      .define("take", "a, indices, axis=0, mode{clip|wrap|raise}=clip",
              "Takes the given positions along an axis. `mode` says what those outside it mean.",
              [](const Array& a, const Array& indices, int64_t axis, const std::string& mode) {
                return gather(a, {indices}, axis,
                              mode == "raise" ? Bounds::kStrict : bounds_named(mode));
              })
      .method()
      .infer_dtypes(dtype_of_input(0));
  table
      .define("pick", "data, index, axis=-1, keepdims=False, mode{clip|wrap}=clip",
              "Takes one element from each line along an axis.", pick)
      .aliases("choose_element_0index, _npx_pick")
      .expose("npx.pick")
      .method()
      .infer_shapes(infer_pick_index)
      .infer_dtypes(dtype_of_input(0));
  table
      .define(
          "batch_take", "a, indices", "Takes one element from each row.",
          [](const Array& a, const Array& indices) { return pick(a, indices, -1, false, "clip"); })
      .infer_dtypes(dtype_of_input(0));
  table.define("fill_element_0index", "lhs, mhs, rhs",
               "A copy of the matrix `lhs` with `mhs[i]` in row i, column `rhs[i]`.",
               [](const Array& lhs, const Array& mhs, const Array& rhs) {
                 return put_along_axis(lhs, expand_dims(rhs, -1), -1, expand_dims(mhs, -1),
                                       Combine::kReplace, Bounds::kStrict);
               });
  table
      .define("Embedding", "data, weight, input_dim, output_dim, dtype=float32, sparse_grad=False",
              "Looks up rows of `weight`. Positions outside it are clipped.", embedding)
      .aliases("_npx_embedding")
      .expose("npx.embedding")
      .infer_shapes(infer_table_shape)
      .infer_dtypes(infer_table_dtype)
      .sparse_gradient([](const Attributes& a, std::span<const StorageKind>) {
        return a.get<bool>("sparse_grad") ? std::optional<size_t>(1) : std::nullopt;
      });
  table
      .define("_contrib_SparseEmbedding",
              "data, weight, input_dim, output_dim, dtype=float32, ~deterministic",
              "`Embedding` with a row-sparse gradient.",
              [](const Array& data, const Array& weight, int64_t rows, int64_t width, DType dtype) {
                return embedding(data, weight, rows, width, dtype, true);
              })
      .infer_shapes(infer_table_shape)
      .infer_dtypes(infer_table_dtype)
      .sparse_gradient([](const Attributes&, std::span<const StorageKind>) { return size_t{1}; });
  table
      .define("gather_nd", "data, indices",
              "Indexes the leading axes of `data` by `indices[0]`, `indices[1]` and so on.",
              [](const Array& data, const Array& indices) {
                return gather(data, unstack(indices), 0, Bounds::kRaise);
              })
      .aliases("_npi_gather_nd, _npx_gather_nd")
      .expose("npx.gather_nd")
      .infer_dtypes(dtype_of_input(0));
  table
      .define("scatter_nd", "data, indices, shape",
              "Zeros of the given shape, with `data` where `gather_nd` would read.",
              [](const Array& data, const Array& indices, const Ints& shape) {
                return scatter_into_zeros(shape, unstack(indices), 0, data, Combine::kReplace,
                                          Bounds::kRaise);
              })
      .infer_dtypes(dtype_of_input(0));
  table
      .define("_scatter_set_nd", "lhs, rhs, indices, shape",
              "A copy of `lhs` with `rhs` where `gather_nd` would read.",
              [](const Array& lhs, const Array& rhs, const Array& indices, const Ints& shape) {
                require(lhs.shape() == shape, "expected the shape {}, got {}", shape, lhs.shape());
                return scatter(lhs, unstack(indices), 0, rhs, Combine::kReplace, Bounds::kRaise);
              })
      .aliases("_npi_scatter_set_nd")
      .infer_dtypes(dtype_of_input(0));

  table
      .define("one_hot", "indices, depth, on_value=1, off_value=0, dtype=float32",
              "Appends an axis with `on_value` at each position and `off_value` elsewhere.",
              one_hot)
      .aliases("_npx_one_hot")
      .expose("npx.one_hot", "data:indices, depth, on_value, off_value, dtype, out")
      .method();
  table.define("_onehot_encode", "lhs, rhs", "`one_hot` of `lhs`, as wide as the matrix `rhs`.",
               [](const Array& lhs, const Array& rhs) {
                 require(rhs.rank() == 2, "expected a matrix, got shape {}", rhs.shape());
                 return one_hot(lhs, rhs.extent(1), 1, 0, rhs.dtype());
               });
  table
      .define("_ravel_multi_index", "data, shape",
              "Turns a row of coordinates for each axis into row-major positions.", ravel)
      .aliases("ravel_multi_index");
  table
      .define("_unravel_index", "data, shape",
              "Turns row-major positions into a row of coordinates for each axis.", unravel)
      .aliases("unravel_index");
}

// No axis means all of the elements.
Array flat_unless(const Array& x, OptionalAxis axis) { return axis ? x : reshape(x, {x.size()}); }

ArrayList top_k(const Array& data, OptionalAxis axis, int64_t k, const std::string& wanted,
                bool is_ascend, DType dtype) {
  const Array x = flat_unless(data, axis);
  const int along = normalize_axis(axis.value_or(0), x.rank());
  const Array positions = top_positions(x, along, k > 0 ? k : x.extent(along), !is_ascend);
  if (wanted == "mask") {
    const Array mask = put_along_axis(zeros_like(x), positions, along, scalar_like(1, x),
                                      Combine::kReplace, Bounds::kStrict);
    return {reshape(mask, data.shape())};
  }
  ArrayList results;
  if (wanted != "indices") results.push_back(take_along_axis(x, positions, along, Bounds::kStrict));
  if (wanted != "value") results.push_back(positions_as(positions, x.extent(along), dtype));
  return results;
}

void infer_top_k_dtypes(Inference& inference) {
  const auto& wanted = inference.attributes.get<std::string>("ret_typ");
  if (wanted == "indices" || wanted == "both") {
    inference.outputs.back().refine(inference.attributes.get<DType>("dtype"));
  }
  Inference values{inference.attributes, inference.inputs, inference.outputs.first(1)};
  if (wanted != "indices") dtype_of_input(0)(values);
}

// float64 edges of `count` equal bins, over `range` or else over the values.
Array equal_bins(const Array& data, int64_t count, const Floats& range) {
  require(count > 0, "expected at least one bin, got {}", count);
  require(range.empty() || (range.size() == 2 && range[0] <= range[1]),
          "expected a range of (low, high), with low <= high");
  const auto bound = [&](Reduction extreme, size_t side) {
    if (!range.empty()) return Array::scalar(range[side], DType::kFloat64, data.device());
    return cast(reduce(extreme, data, axis_range(0, data.rank())), DType::kFloat64);
  };
  const Array lowest = bound(Reduction::kMin, 0);
  const Array highest = bound(Reduction::kMax, 1);
  const Array margin = map(ElementOp::kEqual, lowest, highest) * 0.5;
  const Array low = lowest - margin;
  const Array high = highest + margin;
  const Array steps = arange(0, 1, count, DType::kFloat64, data.device());
  return concatenate({steps * ((high - low) / count) + low, reshape(high, {1})}, 0);
}

DType summed_dtype(DType dtype) { return dtype == DType::kBool ? DType::kInt64 : dtype; }

void define_orderings(Table& table) {
  table
      .define("sort", "data, axis=-1, is_ascend=True",
              "Sorts along an axis, or with None all elements. NaN counts as the largest.",
              [](const Array& data, OptionalAxis axis, bool is_ascend) {
                return sort(flat_unless(data, axis), axis.value_or(0), !is_ascend);
              })
      .method()
      .output_names("output0")
      .stored_outputs(2);
  table
      .define("argsort", "data, axis=-1, is_ascend=True, dtype=float32",
              "The positions that would sort an axis. Equal elements keep their order.",
              [](const Array& data, OptionalAxis axis, bool is_ascend, DType dtype) {
                return top_k(data, axis, 0, "indices", is_ascend, dtype);
              })
      .method()
      .trait(Trait::kIgnoresHeadGradient)
      .casts(CastRule::kFloat32);
  table
      .define("topk",
              "data, axis=-1, k=1, ret_typ{indices|value|both|mask}=indices, is_ascend=False, "
              "dtype=float32",
              "The `k` largest elements along an axis: their positions, values, both, or a mask.",
              top_k)
      .aliases("_npx_topk")
      .expose("npx.topk")
      .method()
      .outputs([](const Attributes& a) { return a.get<std::string>("ret_typ") == "both" ? 2 : 1; })
      .trait_if(Trait::kNumberedOutput,
                [](const Attributes& a) { return a.get<std::string>("ret_typ") == "value"; })
      .infer_dtypes(infer_top_k_dtypes)
      .trait_if(Trait::kIgnoresHeadGradient,
                [](const Attributes& a) {
                  const auto& returned = a.get<std::string>("ret_typ");
                  return returned == "indices" || returned == "mask";
                })
      .casts(CastRule::kFloat32);
  table
      .define("_np_cumsum", "a, axis=None, dtype=None",
              "Running sums along an axis, or else over the flattened array.",
              [](const Array& a, OptionalAxis axis, std::optional<DType> dtype) {
                const Array x = flat_unless(a, a.rank() == 0 ? std::nullopt : axis);
                return cumulative_sum(cast(x, dtype.value_or(summed_dtype(a.dtype()))),
                                      axis.value_or(0));
              })
      .aliases("cumsum")
      .expose("np.cumsum, ndarray.cumsum")
      .infer_dtypes([](Inference& inference) {
        const std::optional<DType> input = inference.inputs[0].dtype;
        if (input) dtype_attribute_or(summed_dtype(*input))(inference);
      });
  table
      .define("_histogram", "data, bins=None, bin_cnt=None, range=()",
              "Counts the values between the edges `bins`, or in `bin_cnt` equal bins over "
              "`range`. Gives the counts and the edges.",
              [](const Array& data, const Array& bins, std::optional<int64_t> bin_cnt,
                 const Floats& range) -> ArrayList {
                require(!bins == bin_cnt.has_value(), "expected either bins or bin_cnt");
                const Array edges = bins ? bins : equal_bins(data, *bin_cnt, range);
                return {histogram(data, edges), cast(edges, data.dtype())};
              })
      .aliases("_npi_histogram")
      .expose("np._forms.histogram")
      .input_if("bins", [](const Attributes& a) { return a.is_none("bin_cnt"); })
      .outputs(2)
      .infer_dtypes([](Inference& inference) {
        inference.outputs[0].refine(DType::kInt64);
        if (inference.inputs[0].dtype) inference.outputs[1].refine(*inference.inputs[0].dtype);
      });
}

// Data whose first two axes are time and batch, in either order.
struct Sequences {
  Sequences(const Array& data, const Array& given_lengths, bool has_lengths, int64_t axis)
      : data(data), time_axis(static_cast<int>(axis)) {
    require(data.rank() >= 2, "expected axes for time and batch, got shape {}", data.shape());
    require(axis == 0 || axis == 1, "expected an axis of 0 or 1, got {}", axis);
    require(has_lengths == static_cast<bool>(given_lengths),
            "expected sequence_length exactly when use_sequence_length is set");
    if (!has_lengths) return;
    const int64_t batch = data.extent(1 - time_axis);
    require(given_lengths.shape() == Shape{batch}, "expected lengths of shape ({},), got {}", batch,
            given_lengths.shape());
    lengths = expand_dims(to_int64(given_lengths), time_axis);
  }

  // These broadcast over the first two axes, as `lengths` does.
  Array positions(int axis) const {
    return expand_dims(arange(0, 1, data.extent(axis), DType::kInt64, data.device()), 1 - axis);
  }
  Array is_within() const { return test(ElementOp::kLess, positions(time_axis), lengths); }

  Array at_times(const Array& times) const {
    ArrayList places = {times, times};
    places[1 - time_axis] = positions(1 - time_axis);
    return gather(data, places, 0, Bounds::kClip);
  }

  Array data;
  Array lengths;  // null if every sequence is whole
  int time_axis;
};

Array sequence_mask(const Array& data, const Array& lengths, bool has_lengths, Scalar value,
                    int64_t axis) {
  const Sequences sequences(data, lengths, has_lengths, axis);
  if (!has_lengths) return data;
  Shape shape(data.rank(), 1);
  std::copy_n(data.shape().begin(), 2, shape.begin());
  return select(reshape(sequences.is_within(), shape), data, value);
}

Array sequence_last(const Array& data, const Array& lengths, bool has_lengths, int64_t axis) {
  const Sequences sequences(data, lengths, has_lengths, axis);
  const int64_t steps = data.extent(sequences.time_axis);
  return squeeze(has_lengths ? sequences.at_times(sequences.lengths - 1)
                             : slice_axis(data, axis, steps - 1, steps),
                 {axis});
}

Array sequence_reverse(const Array& data, const Array& lengths, bool has_lengths, int64_t axis) {
  const Sequences sequences(data, lengths, has_lengths, axis);
  if (!has_lengths) return flip(data, {axis});
  const Array times = sequences.positions(sequences.time_axis);
  const Array last = minimum(sequences.lengths, data.extent(sequences.time_axis)) - 1;
  return sequences.at_times(select(sequences.is_within(), last - times, times));
}

Definition with_lengths(Definition definition) {
  return definition
      .input_if("sequence_length",
                [](const Attributes& a) { return a.get<bool>("use_sequence_length"); })
      .infer_dtypes(dtype_of_input(0))
      .infer_shapes([](Inference& inference) {
        const std::optional<Shape>& shape = inference.inputs[0].shape;
        if (inference.inputs.size() < 2 || !shape || shape->size() < 2) return;
        const bool is_time_major = inference.attributes.get<int64_t>("axis") == 0;
        inference.inputs[1].refine(Shape{(*shape)[is_time_major ? 1 : 0]});
      });
}

void define_sequences(Table& table) {
  constexpr std::string_view kSignature =
      "data, sequence_length=None, use_sequence_length=False, axis=0";
  with_lengths(
      table.define("SequenceMask",
                   "data, sequence_length=None, use_sequence_length=False, value=0, axis=0",
                   "Sets the steps beyond each sequence's length to `value`. `axis` is time.",
                   sequence_mask))
      .aliases("_npx_sequence_mask")
      .expose("npx.sequence_mask");
  with_lengths(table.define("SequenceLast", kSignature,
                            "The last step of each sequence. `axis` is time.", sequence_last));
  with_lengths(table.define("SequenceReverse", kSignature,
                            "Reverses each sequence within its length. `axis` is time.",
                            sequence_reverse));
}

const Family kLookups(define_lookups);
const Family kOrderings(define_orderings);
const Family kSequences(define_sequences);

// Every whole number from 0 to this one has a value of the dtype.
int64_t largest_exact_integer(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return 1;
    case DType::kBFloat16:
      return 1 << 8;
    case DType::kFloat16:
      return 1 << 11;
    case DType::kFloat32:
      return 1 << 24;
    case DType::kFloat64:
      return int64_t{1} << 53;
    default:
      if (size_of(dtype) == 8) return INT64_MAX;
      return (int64_t{1} << (8 * size_of(dtype) - (is_unsigned(dtype) ? 0 : 1))) - 1;
  }
}

}  // namespace

Bounds bounds_named(std::string_view mode) {
  return mode == "clip" ? Bounds::kClip : mode == "wrap" ? Bounds::kWrap : Bounds::kRaise;
}

Array positions_as(const Array& positions, int64_t extent, DType dtype) {
  require(extent - 1 <= largest_exact_integer(dtype),
          "{} cannot hold every position below {}: ask for a wider dtype", dtype, extent);
  return cast(positions, dtype);
}

ArrayList unstack(const Array& x) {
  require(x.rank() > 0, "expected at least one axis, got a scalar");
  ArrayList parts = split(x, 0, Ints(x.extent(0), 1));
  for (Array& part : parts) part = squeeze(part, {0});
  return parts;
}

Array one_hot(const Array& positions, int64_t depth, Scalar on, Scalar off, DType dtype) {
  Shape shape = positions.shape();
  shape.push_back(depth);
  Array base = full(shape, off, dtype, positions.device());
  if (depth == 0) return base;
  const Array wanted = reshape(to_int64(positions), {positions.size()});
  const Array columns = clip(wanted, 0, depth - 1);
  const Array places = arange(0, depth, wanted.size(), DType::kInt64, wanted.device()) + columns;
  const Array marks = select(test(ElementOp::kEqual, wanted, columns), scalar_like(on, base), off);
  const Shape flat = {derived_product(wanted.size(), depth)};
  return reshape(
      off.real() == 0
          ? scatter_into_zeros(flat, {places}, 0, marks, Combine::kReplace, Bounds::kStrict)
          : scatter(reshape(base, flat), {places}, 0, marks, Combine::kReplace, Bounds::kStrict),
      shape);
}

Array unravel(const Array& positions, const Shape& shape) {
  require(!shape.empty() && std::all_of(shape.begin() + 1, shape.end(),
                                        [](int64_t extent) { return extent > 0; }),
          "expected a shape of positive extents, got {}", shape);
  ArrayList coordinates(shape.size());
  Array rest = to_int64(positions);
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    coordinates[axis] = map(ElementOp::kMod, rest, shape[axis]);
    rest = (rest - coordinates[axis]) / shape[axis];
  }
  coordinates[0] = shape[0] > 0 ? map(ElementOp::kMod, rest, shape[0]) : rest;
  return cast(stack(coordinates, 0), positions.dtype());
}

Array sort(const Array& x, int64_t axis, bool descending) {
  return take_along_axis(x, argsort(x, axis, descending), axis, Bounds::kStrict);
}

Array histogram(const Array& x, const Array& edges) {
  require(edges.rank() == 1 && edges.size() >= 2, "expected at least two edges, got shape {}",
          edges.shape());
  const int64_t bins = edges.size() - 1;
  const Array values = cast(x, DType::kFloat64);
  const Array top = squeeze(cast(slice_axis(edges, 0, bins, bins + 1), DType::kFloat64), {0});
  // Slot 0 counts what is below all edges, and the last slot what is above them, or NaN.
  const Array slots =
      select(test(ElementOp::kEqual, values, top), bins, count_edges_below(edges, values));
  const Array counts = scatter_into_zeros({bins + 2}, {slots}, 0, scalar_like(1, slots),
                                          Combine::kAdd, Bounds::kStrict);
  return slice_axis(counts, 0, 1, bins + 1);
}

}  // namespace glueball
