// The operators that have a sparse form. Each result has the storage type that MXNet gives it.
#include <algorithm>
#include <functional>
#include <unordered_map>

#include "autograd/tape.h"
#include "core/axes.h"
#include "core/check.h"
#include "ops/sparse/call.h"
#include "ops/sparse/sparse.h"
#include "ops/spelling.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "primitives/sparse.h"
#include "primitives/write.h"

namespace glueball {
namespace {

using enum StorageKind;

StorageKind kind_of(const Array& x) { return x.annotations().storage_kind; }
bool is_csr(const Array& x) { return kind_of(x) == kCsr; }
bool is_row_sparse(const Array& x) { return kind_of(x) == kRowSparse; }

ArrayList seen_as(StorageKind kind, const ArrayList& results) {
  return {with_storage_kind(results[0], kind)};
}

Array take(const Array& x, const Array& positions) {
  return gather(x, {positions}, 0, Bounds::kStrict);
}

int64_t element_at(const Array& vector, int64_t position) {
  return slice_axis(vector, 0, position, position + 1).item().integer();
}

// The values of a CSR matrix for which `flags` is not zero.
SparseParts filtered(const SparseParts& csr, const Array& flags) {
  const Array kept = squeeze(nonzero(flags), {1});
  if (kept.size() == flags.size()) return csr;
  return {kCsr, take(csr.values, kept), take(csr.indices, kept),
          count_edges_below(kept, csr.row_starts - 1)};
}

// ---- Elementwise

// The operator on the stored values alone, whose zeros stay as they are.
ArrayList map_stored(const SparseCall& call) {
  const Array& x = call.inputs[0];
  SparseParts parts = sparse_parts(x, kind_of(x));
  parts.values = call.on({parts.values});
  return call.giving(make_sparse(x.shape(), parts), elementwise_gradient);
}

ArrayList map_if_zero_stays(const SparseCall& call) {
  const Array& x = call.inputs[0];
  const bool stays = call.on({full({1}, 0, x.dtype(), x.device())}).item().real() == 0;
  return stays ? map_stored(call) : call.densely();
}

ArrayList map_csr_if_zero_stays(const SparseCall& call) {
  return is_csr(call.inputs[0]) ? map_if_zero_stays(call) : call.densely();
}

// The result is dense, but is expanded only if it is used so, which `astype` does not.
ArrayList convert(const SparseCall& call) { return seen_as(kDense, map_stored(call)); }

ArrayList zeros(const SparseCall& call) { return {stored_zeros_like(call.inputs[0])}; }

// The bodies of these two read no values.
ArrayList pass_on(const SparseCall& call) {
  return seen_as(kind_of(call.inputs[0]), call.densely());
}

ArrayList copy_like(const SparseCall& call) {
  return seen_as(kind_of(call.inputs[1]), call.densely());
}

// The operator where `x` stores values.
ArrayList map_where_stored(const SparseCall& call, const Array& x) {
  SparseParts parts = ordered_parts(x, kind_of(x));
  ArrayList values;
  for (const Array& input : call.inputs) {
    values.push_back(input.is(x) ? parts.values : values_at(input, x.shape(), parts));
  }
  parts.values = call.on(values);
  return call.giving(make_sparse(x.shape(), parts), elementwise_gradient);
}

template <class Property>
bool inputs_share(const SparseCall& call, Property property) {
  return std::all_of(call.inputs.begin(), call.inputs.end(), [&](const Array& x) {
    return std::invoke(property, x) == std::invoke(property, call.inputs[0]);
  });
}

// For an operator that gives zero where both its inputs are zero.
ArrayList merge(const SparseCall& call) {
  if (!inputs_share(call, kind_of) || !inputs_share(call, &Array::shape)) return call.densely();
  const Array& a = call.inputs[0];
  auto [parts, others] = aligned_parts(a, call.inputs[1], kind_of(a));
  parts.values = call.on({parts.values, others.values});
  if (parts.kind == kCsr) parts = filtered(parts, parts.values);  // but rows of zeros stay
  return call.giving(make_sparse(a.shape(), parts), elementwise_gradient);
}

// Any number of terms, in time that follows their total.
ArrayList add_terms(const SparseCall& call) {
  const bool stays_sparse = is_row_sparse(call.inputs[0]) && inputs_share(call, kind_of) &&
                            inputs_share(call, &Array::dtype);
  return stays_sparse ? call.giving(add_rows(call.inputs), elementwise_gradient) : call.densely();
}

// A place that the sparse factor lacks stays zero, even beside an infinity.
ArrayList multiply(const SparseCall& call) {
  const Array& a = call.inputs[0];
  const Array& b = call.inputs[1];
  if (is_sparse(a) == is_sparse(b) || a.shape() != b.shape()) return merge(call);
  return map_where_stored(call, is_sparse(a) ? a : b);
}

ArrayList scale_csr(const SparseCall& call) {
  const Array& a = call.inputs[0];
  const Array& b = call.inputs[1];
  const bool stays_sparse =
      is_csr(a) && !is_sparse(b) && broadcast_shapes(a.shape(), b.shape()) == a.shape();
  return stays_sparse ? map_where_stored(call, a) : call.densely();
}

ArrayList divide_stored_rows(const SparseCall& call) {
  const bool stays_sparse = is_row_sparse(call.inputs[0]) && inputs_share(call, &Array::shape);
  return stays_sparse ? map_where_stored(call, call.inputs[0]) : call.densely();
}

// ---- Reductions

enum class Total { kSum, kMean, kNorm, kSquares };

// Ascending. No axes means all of them, even with `exclude`.
Ints reduced_axes(const SparseCall& call) {
  const int rank = call.inputs[0].rank();
  if (call.attributes.is_none("axis") || call.attributes.get<Ints>("axis").empty()) {
    return axis_range(0, rank);
  }
  const Ints others = other_axes(normalize_axes(call.attributes.get<Ints>("axis"), rank), rank);
  const bool excludes =
      call.op.find_parameter("exclude") >= 0 && call.attributes.get<bool>("exclude");
  return excludes ? others : other_axes(others, rank);
}

// Totals of a CSR matrix, in a dtype so wide that long sums keep their digits.
Array csr_totals(const SparseCall& call, Total total, const Ints& axes) {
  const Array& x = call.inputs[0];
  const SparseParts parts = ordered_parts(x, kCsr);
  const bool is_whole = !is_floating(x.dtype()) && total != Total::kNorm;
  const bool is_absolute = total == Total::kNorm && call.attributes.get<int64_t>("ord") == 1;
  const bool is_squared = total == Total::kSquares || (total == Total::kNorm && !is_absolute);
  Array terms = cast(parts.values, is_whole ? DType::kInt64 : DType::kFloat64);
  if (is_absolute) terms = abs(terms);
  if (is_squared) terms = square(terms);
  const Array sums = axes.size() == 2
                         ? sum(terms, {0})
                         : scatter_into_zeros({x.extent(axes[0] == 0 ? 1 : 0)},
                                              {axes[0] == 0 ? parts.indices : row_numbers(parts)},
                                              0, terms, Combine::kAdd, Bounds::kStrict);
  if (total == Total::kMean)
    return sums / (axes.size() == 2 ? x.size() : x.extent(axes[0] == 0 ? 0 : 1));
  return total == Total::kNorm && is_squared ? sqrt(sums) : sums;
}

// Totals of a row-sparse array. If they leave the first axis, they are row-sparse too.
Array row_totals(const SparseCall& call, Total total, const Ints& axes) {
  const Array& x = call.inputs[0];
  SparseParts parts = ordered_parts(x, kRowSparse);
  if (axes[0] != 0) {
    parts.values = call.on({parts.values});
    Shape shape = parts.values.shape();
    shape[0] = x.extent(0);
    return make_sparse(shape, parts);
  }
  if (total != Total::kMean) return call.on({parts.values});
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.shape()[axis];
  return sum(cast(parts.values, is_floating(x.dtype()) ? DType::kFloat64 : DType::kInt64), axes) /
         count;
}

template <Total kTotal>
ArrayList reduce_stored(const SparseCall& call) {
  const Array& x = call.inputs[0];
  // This also checks the attributes.
  const DType dtype = call.on({full(Shape(x.rank(), 1), 0, x.dtype(), x.device())}).dtype();
  const Ints axes = reduced_axes(call);
  if (axes.empty()) return call.densely();
  const bool keeps_axes = call.attributes.get<bool>("keepdims");
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = std::count(axes.begin(), axes.end(), axis) != 0;
    if (!is_reduced || keeps_axes) shape.push_back(is_reduced ? 1 : x.extent(axis));
  }
  if (shape.empty()) shape.push_back(1);  // as the dense forms give
  const Array totals = is_csr(x) ? csr_totals(call, kTotal, axes) : row_totals(call, kTotal, axes);
  const bool stays_sparse = kTotal == Total::kSquares && keeps_axes && is_sparse(totals);
  return call.giving(
      stays_sparse ? totals : reshape(cast(totals, dtype), shape),
      kTotal == Total::kSum || kTotal == Total::kMean ? dense_gradient : stored_rows_gradient);
}

// ---- Parts of CSR matrices

ArrayList join_csr(const SparseCall& call) {
  const Array& first = call.inputs[0];
  const auto fits = [&](const Array& x) {
    return is_csr(x) && x.extent(1) == first.extent(1) && x.dtype() == first.dtype();
  };
  if (call.attributes.get<int64_t>("dim") != 0 ||
      !std::all_of(call.inputs.begin(), call.inputs.end(), fits)) {
    return call.densely();
  }
  ArrayList values;
  ArrayList columns;
  ArrayList starts = {full({1}, 0, DType::kInt64, first.device())};
  int64_t rows = 0;
  int64_t count = 0;
  for (const Array& x : call.inputs) {
    const SparseParts parts = ordered_parts(x, kCsr);
    values.push_back(parts.values);
    columns.push_back(parts.indices);
    starts.push_back(slice_axis(parts.row_starts, 0, 1, x.extent(0) + 1) + count);
    rows += x.extent(0);
    count += parts.values.size();
  }
  const SparseParts joined{kCsr, concatenate(values, 0), concatenate(columns, 0),
                           concatenate(starts, 0)};
  return call.giving(make_sparse({rows, first.extent(1)}, joined), dense_gradient);
}

// Unlike `ordered_parts`, this does not read them.
SparseParts parts_of_csr(const Array& x) {
  SparseParts parts = sparse_parts(x, kCsr);
  check_sparse_format(x, false);
  return parts;
}

// In time that follows the rows taken, since a data set is cut into batches so.
Array consecutive_rows(const Array& x, Range rows) {
  const SparseParts parts = parts_of_csr(x);
  const Array starts = slice_axis(parts.row_starts, 0, rows.start, rows.start + rows.count + 1);
  const int64_t first = element_at(starts, 0);
  const int64_t last = element_at(starts, rows.count);
  const auto copied = [&](const Array& part) {
    const Array piece = slice_axis(part, 0, first, last);
    return copy_as(piece, Layout::row_major(piece.shape(), piece.dtype()));
  };
  return make_sparse({rows.count, x.extent(1)},
                     {kCsr, copied(parts.values), copied(parts.indices), starts - first});
}

Array consecutive_columns(const Array& x, Range columns) {
  if (columns.count == x.extent(1)) return x;
  SparseParts parts = ordered_parts(x, kCsr);
  parts.indices = parts.indices - columns.start;
  const Array is_inside = map(ElementOp::kGreaterEqual, parts.indices, 0) *
                          map(ElementOp::kLess, parts.indices, columns.count);
  return make_sparse({x.extent(0), columns.count}, filtered(parts, is_inside));
}

ArrayList slice_csr(const SparseCall& call) {
  const Array& x = call.inputs[0];
  const auto& begin = call.attributes.get<OptionalInts>("begin");
  const auto& end = call.attributes.get<OptionalInts>("end");
  const auto& step = call.attributes.get<OptionalInts>("step");
  const bool is_plain =
      std::all_of(step.begin(), step.end(), [](auto n) { return n.value_or(1) == 1; });
  const bool is_valid = begin.size() == end.size() && begin.size() <= 2 &&
                        (step.empty() || step.size() == begin.size());
  if (!is_csr(x) || !is_plain || !is_valid) return call.densely();
  const auto range = [&](size_t axis) {
    const int64_t extent = x.shape()[axis];
    return axis < begin.size() ? Range::from_slice(begin[axis], end[axis], 1, extent)
                               : Range{0, extent, 1};
  };
  const Array part = consecutive_columns(consecutive_rows(x, range(0)), range(1));
  return call.giving(step.size() < 2 ? part : with_storage_kind(part, kDense), dense_gradient);
}

ArrayList take_csr(const SparseCall& call) {
  const Array& x = call.inputs[0];
  const Array wanted = stop_gradient(call.inputs[1]);
  if (!is_csr(x) || wanted.rank() != 1 || call.attributes.get<int64_t>("axis") != 0) {
    return call.densely();
  }
  const SparseParts parts = parts_of_csr(x);
  const int64_t rows = wanted.size();
  const Array firsts = call.on({slice_axis(parts.row_starts, 0, 0, x.extent(0)), wanted});
  const Array ends = call.on({slice_axis(parts.row_starts, 0, 1, x.extent(0) + 1), wanted});
  const Array starts = pad(cumulative_sum(ends - firsts, 0), {1}, {0}, 0);
  const int64_t count = std::max<int64_t>(element_at(starts, rows), 0);
  const Array places = arange(0, 1, count, DType::kInt64, x.device());
  const Array shifts = firsts - slice_axis(starts, 0, 0, rows);
  const Array sources = places + take(shifts, count_edges_below(starts, places) - 1);
  const SparseParts taken{kCsr, take(parts.values, sources), take(parts.indices, sources), starts};
  return call.giving(make_sparse({rows, x.extent(1)}, taken), dense_gradient);
}

// ---- Products

Array flipped(const Array& x, bool is_wanted = true) {
  return is_wanted ? transpose(x, {1, 0}) : x;
}

// The transpose of a row-sparse matrix. Each row of it stores the same columns.
Array transposed_as_csr(const Array& x) {
  const SparseParts parts = sparse_parts(x, kRowSparse);
  const int64_t rows = x.extent(1);
  const int64_t count = parts.indices.size();
  const Array result = make_sparse(
      {rows, x.extent(0)}, {kCsr, reshape(flipped(parts.values), {rows * count}),
                            reshape(broadcast_to(parts.indices, {rows, count}), {rows * count}),
                            arange(0, count, rows + 1, DType::kInt64, x.device())});
  return with_gradient({x}, {result}, Saves::kNothing, [](Backward& backward) {
    backward.set(0, flipped(backward.gradient()));
  })[0];
}

// A matrix of one column, as a vector of the same storage type.
Array only_column(const Array& x) {
  if (!is_row_sparse(x)) return squeeze(x, {1});
  SparseParts parts = sparse_parts(x, kRowSparse);
  parts.values = squeeze(parts.values, {1});
  return with_gradient(
      {x}, {make_sparse({x.extent(0)}, parts)}, Saves::kNothing,
      [](Backward& backward) { backward.set(0, expand_dims(backward.gradient(), 1)); })[0];
}

ArrayList dot(const SparseCall& call) {
  const Array& a = call.inputs[0];
  const Array& b = call.inputs[1];
  const bool transpose_a = call.attributes.get<bool>("transpose_a");
  const bool transpose_b = call.attributes.get<bool>("transpose_b");
  StorageKind kind = kDense;
  if (!call.attributes.is_none("forward_stype")) {
    kind = storage_kind_named(call.attributes.get<std::string>("forward_stype"));
  } else if (is_csr(a) && !is_csr(b) && transpose_a && !transpose_b) {
    kind = kRowSparse;
  } else if (!is_sparse(a) && is_csr(b) && !transpose_a && a.rank() == 2) {
    kind = kCsr;
  }
  const auto product = [&] {
    if (!is_floating(a.dtype())) return call.densely()[0];
    if (is_csr(a) && b.rank() == 2) return csr_product(a, transpose_a, flipped(b, transpose_b));
    if (is_csr(a) && b.rank() == 1) {
      return only_column(csr_product(a, transpose_a, expand_dims(b, 1)));
    }
    if (!is_csr(b) || a.rank() != 2) return call.densely()[0];
    const Array transposed = csr_product(b, !transpose_b, flipped(a, !transpose_a));
    return kind == kCsr && !transpose_b ? transposed_as_csr(transposed) : flipped(transposed);
  }();
  return {kind_of(product) == kind ? product : with_storage_kind(product, kind)};
}

// ---- Updates

// (weight, gradient, states...): only the rows that the gradient stores change.
ArrayList update_lazily(const SparseCall& call) {
  const Array& weight = call.inputs[0];
  const bool is_lazy =
      call.op.find_parameter("lazy_update") < 0 || call.attributes.get<bool>("lazy_update");
  if (!is_lazy || !is_row_sparse(call.inputs[1])) return call.densely();
  ArrayList targets = {call.out.is(weight) ? weight : snapshot(weight)};
  targets.append(call.inputs.begin() + 2, call.inputs.end());
  update_rows(targets, call.inputs[1], [&](Arrays rows, const Array& gradient) {
    ArrayList inputs = rows.to_list();
    inputs.insert(inputs.begin() + 1, gradient);
    assign(rows[0], call.on(inputs));
  });
  return {targets[0]};
}

// FTRL works out every row of a dense weight from its states, as in MXNet.
ArrayList update_sparse_weight_lazily(const SparseCall& call) {
  return is_row_sparse(call.inputs[0]) ? update_lazily(call) : call.densely();
}

using Method = ArrayList (*)(const SparseCall&);

std::unordered_map<const Operator*, Method> make_methods() {
  const std::pair<std::string_view, Method> kMethods[] = {
      {"abs, arcsin, arcsinh, arctan, arctanh, cbrt, ceil, degrees, expm1, fix, floor, log1p, "
       "negative, radians, relu, rint, round, sign, sin, sinh, sqrt, square, tan, tanh, trunc, "
       "_copy, _mul_scalar, _div_scalar, _scatter_plus_scalar, _scatter_minus_scalar, "
       "_contrib_gradientmultiplier, _contrib_round_ste, _contrib_sign_ste",
       map_stored},
      {"BlockGrad, make_loss", pass_on},
      {"clip, _plus_scalar, _minus_scalar, _equal_scalar, _not_equal_scalar, _greater_scalar, "
       "_greater_equal_scalar, "
       "_lesser_scalar, _lesser_equal_scalar",
       map_if_zero_stays},
      {"_contrib_quadratic", map_csr_if_zero_stays},
      {"Cast", convert},
      {"zeros_like", zeros},
      {"_identity_with_attr_like_rhs", copy_like},
      {"elemwise_add, elemwise_sub, _maximum, _minimum, _hypot", merge},
      {"add_n", add_terms},
      {"elemwise_mul", multiply},
      {"broadcast_mul, broadcast_div", scale_csr},
      {"_scatter_elemwise_div", divide_stored_rows},
      {"sum", reduce_stored<Total::kSum>},
      {"mean", reduce_stored<Total::kMean>},
      {"norm", reduce_stored<Total::kNorm>},
      {"_square_sum", reduce_stored<Total::kSquares>},
      {"Concat", join_csr},
      {"slice", slice_csr},
      {"take", take_csr},
      {"dot", dot},
      {"sgd_update, sgd_mom_update, mp_sgd_update, mp_sgd_mom_update, adam_update, "
       "_sparse_adagrad_update, _contrib_group_adagrad_update",
       update_lazily},
      {"ftrl_update", update_sparse_weight_lazily},
  };
  std::unordered_map<const Operator*, Method> methods;
  for (const auto& [names, method] : kMethods) {
    for (const std::string_view name : split_list(names)) {
      require(find_operator(name) != nullptr, "there is no operator named {}", name);
      methods.emplace(find_operator(name), method);
    }
  }
  return methods;
}

}  // namespace

ArrayList call_on_sparse(const Operator& op, Arguments arguments, const Array& out) {
  static const std::unordered_map<const Operator*, Method> kMethods = make_methods();
  const SparseCall call(op, arguments, out);
  const auto method = kMethods.find(&op);
  return method == kMethods.end() ? call.densely() : method->second(call);
}

}  // namespace glueball
