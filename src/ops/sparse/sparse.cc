#include "ops/sparse/sparse.h"

#include <unordered_map>

#include "autograd/tape.h"
#include "core/axes.h"
#include "core/check.h"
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

StorageKind kind_of(const Array& x) { return x.annotations().storage_kind; }
bool is_csr(const Array& x) { return kind_of(x) == StorageKind::kCsr; }
bool is_row_sparse(const Array& x) { return kind_of(x) == StorageKind::kRowSparse; }

struct SparseCall {
  SparseCall(const Operator& op, Arguments arguments, const Array& out)
      : op(op), arguments(arguments), attributes(op, arguments), out(out) {
    for (const Argument* argument : arguments) {
      if (const auto* array = std::get_if<Array>(argument)) inputs.push_back(*array);
      if (const auto* list = std::get_if<ArrayList>(argument))
        inputs.append(list->begin(), list->end());
    }
  }

  bool is_recorded() const { return modes().recording && any_tracked(inputs); }
  bool inputs_are_alike() const {
    return std::all_of(inputs.begin(), inputs.end(),
                       [&](const Array& x) { return kind_of(x) == kind_of(inputs[0]); });
  }
  ArrayList densely() const { return op.body(arguments); }
  ArrayList densely_as(StorageKind kind) const { return {with_storage_kind(densely()[0], kind)}; }

  // The body on other arrays. The operator's leading parameters must be its inputs.
  Array on(Arrays replacements) const {
    const std::vector<Argument> values(replacements.begin(), replacements.end());
    std::vector<const Argument*> pointers(arguments.begin(), arguments.end());
    for (size_t i = 0; i < values.size(); ++i) pointers[i] = &values[i];
    return op.body(pointers)[0];
  }

  const Operator& op;
  Arguments arguments;
  Attributes attributes;
  const Array& out;
  ArrayList inputs;
};

// The operator on the stored values alone, whose zeros stay as they are.
ArrayList map_stored(const SparseCall& call) {
  const Array& x = call.inputs[0];
  SparseParts parts = sparse_parts(x, kind_of(x));
  parts.values = call.on({parts.values});
  return {make_sparse(x.shape(), parts)};
}

// An elementwise operator of one input, which stays sparse if it leaves zero as it is.
ArrayList map_values(const SparseCall& call) {
  const Array& x = call.inputs[0];
  if (call.on({full({1}, 0, x.dtype(), x.device())}).item().real() != 0) return call.densely();
  return call.is_recorded() ? call.densely_as(kind_of(x)) : map_stored(call);
}

// Adds a number to the stored values, so the gradient passes through as it is.
ArrayList shift_stored(const SparseCall& call) {
  return with_gradient(call.inputs, map_stored(call), Saves::kNothing,
                       [](Backward& backward) { backward.set(0, backward.gradient()); });
}

ArrayList divide_stored_rows(const SparseCall& call) {
  const Array& x = call.inputs[0];
  if (!is_row_sparse(x)) return call.densely();
  return {retain_rows(call.densely()[0], sparse_parts(x, StorageKind::kRowSparse).indices)};
}

ArrayList zeros(const SparseCall& call) { return {stored_zeros_like(call.inputs[0])}; }

// A reduction to which zeros add nothing.
ArrayList reduce_values(const SparseCall& call) {
  const Array& x = call.inputs[0];
  if (call.is_recorded() || !call.attributes.is_none("axis") ||
      call.attributes.get<bool>("keepdims")) {
    return call.densely();
  }
  return {call.on({sparse_parts(x, kind_of(x)).values})};
}

ArrayList sum_squares(const SparseCall& call) {
  const Array& x = call.inputs[0];
  const bool keeps_rows = is_row_sparse(x) && x.rank() == 2 && !call.attributes.is_none("axis") &&
                          call.attributes.get<Ints>("axis") == Ints{1} &&
                          call.attributes.get<bool>("keepdims") &&
                          !call.attributes.get<bool>("exclude");
  if (!keeps_rows) return reduce_values(call);
  if (call.is_recorded()) return call.densely_as(StorageKind::kRowSparse);
  SparseParts parts = sparse_parts(x, StorageKind::kRowSparse);
  parts.values = call.on({parts.values});
  return {make_sparse({x.extent(0), 1}, parts)};
}

ArrayList keep_common_kind(const SparseCall& call) {
  return call.inputs_are_alike() ? call.densely_as(kind_of(call.inputs[0])) : call.densely();
}

// A CSR matrix as one long row-sparse vector.
Array flatten_csr(const Array& x) {
  check_sparse_format(x, true);
  const SparseParts parts = sparse_parts(x, StorageKind::kCsr);
  const Array places = arange(0, 1, parts.values.size(), DType::kInt64, x.device());
  const Array rows = count_edges_below(parts.row_starts, places) - 1;
  return make_sparse(
      {x.size()}, {StorageKind::kRowSparse, parts.values, rows * x.extent(1) + parts.indices, {}});
}

Array unflatten_csr(const Array& flat, const Shape& shape) {
  const SparseParts parts = sparse_parts(flat, StorageKind::kRowSparse);
  const Array firsts = arange(0, 1, shape[0] + 1, DType::kInt64, flat.device()) * shape[1];
  const Array rows = count_edges_below(firsts, parts.indices) - 1;
  return make_sparse(shape, {StorageKind::kCsr, parts.values, parts.indices - rows * shape[1],
                             count_edges_below(parts.indices, firsts - 1)});
}

Array add_stored(Arrays terms) {
  if (is_row_sparse(terms[0])) return add_rows(terms);
  ArrayList flat;
  for (const Array& term : terms) flat.push_back(flatten_csr(term));
  return unflatten_csr(add_rows(flat), terms[0].shape());
}

bool can_add_stored(const SparseCall& call) {
  const Array& first = call.inputs[0];
  const auto fits = [&](const Array& x) {
    return x.shape() == first.shape() && x.dtype() == first.dtype();
  };
  return !call.is_recorded() && call.inputs_are_alike() &&
         std::all_of(call.inputs.begin(), call.inputs.end(), fits);
}

ArrayList add(const SparseCall& call) {
  return can_add_stored(call) ? ArrayList{add_stored(call.inputs)} : keep_common_kind(call);
}

ArrayList subtract(const SparseCall& call) {
  if (!can_add_stored(call)) return keep_common_kind(call);
  const Array& subtrahend = call.inputs[1];
  SparseParts parts = sparse_parts(subtrahend, kind_of(subtrahend));
  parts.values = -parts.values;
  return {add_stored({call.inputs[0], make_sparse(subtrahend.shape(), parts)})};
}

ArrayList multiply(const SparseCall& call) {
  const StorageKind left = kind_of(call.inputs[0]);
  const StorageKind right = kind_of(call.inputs[1]);
  if (left == StorageKind::kDense) return call.densely_as(right);
  return right == StorageKind::kDense || right == left ? call.densely_as(left) : call.densely();
}

ArrayList scale_csr(const SparseCall& call) {
  const Array result = call.densely()[0];
  const bool stays_sparse = is_csr(call.inputs[0]) &&
                            kind_of(call.inputs[1]) == StorageKind::kDense &&
                            result.shape() == call.inputs[0].shape();
  return {stays_sparse ? with_storage_kind(result, StorageKind::kCsr) : result};
}

// `x * y` calls the broadcasting operator, whatever the shapes.
ArrayList multiply_or_scale(const SparseCall& call) {
  const bool is_elementwise = kind_of(call.inputs[0]) != StorageKind::kDense &&
                              call.inputs[0].shape() == call.inputs[1].shape();
  return is_elementwise ? multiply(call) : scale_csr(call);
}

ArrayList join_csr(const SparseCall& call) {
  const bool stays_sparse = is_csr(call.inputs[0]) && call.attributes.get<int64_t>("dim") == 0;
  return stays_sparse ? keep_common_kind(call) : call.densely();
}

ArrayList slice_csr(const SparseCall& call) {
  const Array& x = call.inputs[0];
  if (!is_csr(x)) return call.densely();
  const auto& begin = call.attributes.get<OptionalInts>("begin");
  const auto& end = call.attributes.get<OptionalInts>("end");
  if (call.is_recorded() || begin.size() != 1 || end.size() != 1 ||
      !call.attributes.get<OptionalInts>("step").empty()) {
    return call.densely_as(StorageKind::kCsr);
  }
  // Consecutive rows, as a batch is.
  check_sparse_format(x, false);
  const Range rows = Range::from_slice(begin[0], end[0], 1, x.extent(0));
  const SparseParts parts = sparse_parts(x, StorageKind::kCsr);
  const Array starts = slice_axis(parts.row_starts, 0, rows.start, rows.start + rows.count + 1);
  const int64_t first = slice_axis(starts, 0, 0, 1).item().integer();
  const int64_t last = slice_axis(starts, 0, rows.count, rows.count + 1).item().integer();
  return {make_sparse({rows.count, x.extent(1)},
                      {StorageKind::kCsr, slice_axis(parts.values, 0, first, last),
                       slice_axis(parts.indices, 0, first, last), starts - first})};
}

ArrayList take_csr(const SparseCall& call) {
  const Array& x = call.inputs[0];
  const Array& wanted = call.inputs[1];
  if (!is_csr(x) || wanted.rank() != 1 || call.attributes.get<int64_t>("axis") != 0)
    return call.densely();
  if (call.is_recorded()) return call.densely_as(StorageKind::kCsr);
  check_sparse_format(x, false);
  const SparseParts parts = sparse_parts(x, StorageKind::kCsr);
  const auto take = [](const Array& vector, const Array& positions) {
    return gather(vector, {positions}, 0, Bounds::kStrict);
  };
  const int64_t rows = wanted.size();
  const Array firsts = call.on({slice_axis(parts.row_starts, 0, 0, x.extent(0))});
  const Array ends = call.on({slice_axis(parts.row_starts, 0, 1, x.extent(0) + 1)});
  const Array starts = pad(cumulative_sum(ends - firsts, 0), {1}, {0}, 0);
  const int64_t count = slice_axis(starts, 0, rows, rows + 1).item().integer();
  const Array places = arange(0, 1, std::max<int64_t>(count, 0), DType::kInt64, x.device());
  const Array shifts = firsts - slice_axis(starts, 0, 0, rows);
  const Array sources = places + take(shifts, count_edges_below(starts, places) - 1);
  return {make_sparse({rows, x.extent(1)}, {StorageKind::kCsr, take(parts.values, sources),
                                            take(parts.indices, sources), starts})};
}

ArrayList product(const SparseCall& call) {
  const Array& a = call.inputs[0];
  const Array& b = call.inputs[1];
  const bool transpose_a = call.attributes.get<bool>("transpose_a");
  const bool transpose_b = call.attributes.get<bool>("transpose_b");
  const auto flipped = [](const Array& x, bool is_wanted = true) {
    return is_wanted ? transpose(x, {1, 0}) : x;
  };
  if (!is_floating(a.dtype())) return call.densely();
  if (is_csr(a) && b.rank() == 2) return {csr_product(a, transpose_a, flipped(b, transpose_b))};
  if (is_csr(a) && b.rank() == 1) {
    return {with_storage_kind(squeeze(csr_product(a, transpose_a, expand_dims(b, 1)), {1}),
                              transpose_a ? StorageKind::kRowSparse : StorageKind::kDense)};
  }
  if (!is_csr(b) || a.rank() != 2) return call.densely();
  const Array product = flipped(csr_product(b, !transpose_b, flipped(a, !transpose_a)));
  return {transpose_a || transpose_b ? product : with_storage_kind(product, StorageKind::kCsr)};
}

ArrayList dot(const SparseCall& call) {
  if (call.attributes.is_none("forward_stype")) return product(call);
  return {with_storage_kind(product(call)[0],
                            storage_kind_named(call.attributes.get<std::string>("forward_stype")))};
}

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
      {"abs, arcsin, arcsinh, arctan, arctanh, cbrt, ceil, clip, degrees, expm1, fix, floor, "
       "log1p, negative, radians, relu, rint, round, sign, sin, sinh, sqrt, square, tan, tanh, "
       "trunc, Cast, _copy, _mul_scalar, _div_scalar, _contrib_quadratic, _contrib_round_ste, "
       "_contrib_sign_ste, _plus_scalar, _minus_scalar, _equal_scalar, _not_equal_scalar, "
       "_greater_scalar, _greater_equal_scalar, _lesser_scalar, _lesser_equal_scalar, BlockGrad",
       map_values},
      {"_scatter_plus_scalar, _scatter_minus_scalar", shift_stored},
      {"_scatter_elemwise_div", divide_stored_rows},
      {"zeros_like", zeros},
      {"sum, norm", reduce_values},
      {"_square_sum", sum_squares},
      {"elemwise_add, broadcast_add, add_n", add},
      {"elemwise_sub, broadcast_sub", subtract},
      {"_maximum, _minimum", keep_common_kind},
      {"elemwise_mul", multiply},
      {"broadcast_mul", multiply_or_scale},
      {"broadcast_div", scale_csr},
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

Array count_stored(const Array& data, std::optional<int64_t> axis) {
  const SparseParts parts = sparse_parts(data, StorageKind::kCsr);
  if (!axis) return full({1}, parts.values.size(), DType::kInt64, data.device());
  check_sparse_format(with_storage_kind(data, StorageKind::kCsr), false);
  const int64_t rows = data.extent(0);
  if (normalize_axis(*axis, 2) == 1) {
    return slice_axis(parts.row_starts, 0, 1, rows + 1) - slice_axis(parts.row_starts, 0, 0, rows);
  }
  return scatter_into_zeros({data.extent(1)}, {parts.indices}, 0, ones_like(parts.indices),
                            Combine::kAdd, Bounds::kStrict);
}

void define_sparse(Table& table) {
  table
      .define("cast_storage", "data, stype{default|csr|row_sparse}",
              "A copy in another storage type.",
              [](const Array& data, const std::string& stype) {
                return with_storage_kind(data, storage_kind_named(stype));
              })
      .infer_shapes(same_shapes);
  table
      .define("_sparse_retain", "data, indices", "Keeps only the given rows of a row-sparse array.",
              retain_rows)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes(dtype_of_input(0))
      .sparse_gradient([](const Attributes&, std::span<const StorageKind>) { return size_t{0}; });
  table
      .define("_scatter_plus_scalar", "data, scalar, ~is_int", "Adds to the stored values only.",
              [](const Array& data, double scalar) { return data + scalar; })
      .infer_shapes(same_shapes);
  table
      .define("_scatter_minus_scalar", "data, scalar, ~is_int",
              "Subtracts from the stored values only.",
              [](const Array& data, double scalar) { return data - scalar; })
      .infer_shapes(same_shapes);
  table
      .define("_scatter_elemwise_div", "lhs, rhs", "Divides only the rows that `lhs` stores.",
              [](const Array& lhs, const Array& rhs) {
                require(lhs.shape() == rhs.shape() && lhs.dtype() == rhs.dtype(),
                        "expected arrays of one shape and dtype, got {} and {}", lhs, rhs);
                return lhs / rhs;
              })
      .infer_shapes(same_shapes);
  table
      .define("_contrib_getnnz", "data, axis=None", "Counts the values that a CSR array stores.",
              count_stored)
      .infer_dtypes(fixed_dtype(DType::kInt64));
}

const Family kSparse(define_sparse);

}  // namespace

ArrayList call_on_sparse(const Operator& op, Arguments arguments, const Array& out) {
  static const std::unordered_map<const Operator*, Method> kMethods = make_methods();
  const auto method = kMethods.find(&op);
  return method == kMethods.end() ? op.body(arguments) : method->second({op, arguments, out});
}

}  // namespace glueball
