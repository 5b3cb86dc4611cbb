#include "ops/sparse.h"

#include <unordered_map>

#include "core/axes.h"
#include "core/check.h"
#include "ops/spelling.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "primitives/sparse.h"
#include "primitives/tape.h"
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

// An elementwise operator of one input, which stays sparse if it leaves zero as it is.
ArrayList map_values(const SparseCall& call) {
  const Array& x = call.inputs[0];
  if (call.on({full({1}, 0, x.dtype(), x.device())}).item().real() != 0) return call.densely();
  if (call.is_recorded()) return call.densely_as(kind_of(x));
  SparseParts parts = sparse_parts(x, kind_of(x));
  parts.values = call.on({parts.values});
  return {make_sparse(x.shape(), parts)};
}

ArrayList zeros(const SparseCall& call) {
  const Array& x = call.inputs[0];
  const auto none = [&](const Shape& shape, DType dtype) {
    return full(shape, 0, dtype, x.device());
  };
  Shape no_values = is_csr(x) ? Shape(1) : x.shape();
  no_values[0] = 0;
  return {make_sparse(x.shape(), {kind_of(x), none(no_values, x.dtype()), none({0}, DType::kInt64),
                                  is_csr(x) ? none({x.extent(0) + 1}, DType::kInt64) : Array()})};
}

ArrayList keep_common_kind(const SparseCall& call) {
  return call.inputs_are_alike() ? call.densely_as(kind_of(call.inputs[0])) : call.densely();
}

ArrayList add(const SparseCall& call) {
  const auto fits = [&](const Array& x) {
    return is_row_sparse(x) && x.shape() == call.inputs[0].shape();
  };
  if (call.is_recorded() || !std::all_of(call.inputs.begin(), call.inputs.end(), fits))
    return keep_common_kind(call);
  return {add_rows(call.inputs)};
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

ArrayList dot(const SparseCall& call) {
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

// (weight, gradient, states...): only the rows that the gradient stores change.
ArrayList update_rows(const SparseCall& call) {
  const Array& weight = call.inputs[0];
  const Array& gradient = call.inputs[1];
  const bool is_lazy =
      call.op.find_parameter("lazy_update") < 0 || call.attributes.get<bool>("lazy_update");
  const auto fits = [&](const Array& x) { return x.shape() == weight.shape(); };
  if (!is_lazy || !is_row_sparse(gradient) ||
      !std::all_of(call.inputs.begin(), call.inputs.end(), fits)) {
    return call.densely();
  }
  const ModeScope paused(&Modes::recording, false);
  const SparseParts parts = sparse_parts(gradient, StorageKind::kRowSparse);
  ArrayList rows;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    rows.push_back(i == 1 ? parts.values
                          : gather(call.inputs[i], {parts.indices}, 0, Bounds::kStrict));
  }
  const Array updated = call.on(rows);
  for (size_t i = 2; i < rows.size(); ++i)
    assign_gathered(call.inputs[i], {parts.indices}, 0, rows[i]);
  const Array result = call.out.is(weight) ? weight : snapshot(weight);
  assign_gathered(result, {parts.indices}, 0, updated);
  return {result};
}

using Method = ArrayList (*)(const SparseCall&);

std::unordered_map<const Operator*, Method> make_methods() {
  const std::pair<std::string_view, Method> kMethods[] = {
      {"abs, arcsin, arcsinh, arctan, arctanh, cbrt, ceil, clip, degrees, expm1, fix, floor, "
       "log1p, negative, radians, relu, rint, round, sign, sin, sinh, sqrt, square, tan, tanh, "
       "trunc, Cast, _copy, _mul_scalar, _div_scalar, _contrib_quadratic, _contrib_round_ste, "
       "_contrib_sign_ste",
       map_values},
      {"zeros_like", zeros},
      {"elemwise_add, broadcast_add, add_n", add},
      {"elemwise_sub, broadcast_sub", keep_common_kind},
      {"elemwise_mul", multiply},
      {"broadcast_mul, broadcast_div", scale_csr},
      {"Concat", join_csr},
      {"slice", slice_csr},
      {"dot", dot},
      {"sgd_update, sgd_mom_update, mp_sgd_update, mp_sgd_mom_update, adam_update, ftrl_update, "
       "_sparse_adagrad_update, _contrib_group_adagrad_update",
       update_rows},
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
                return with_storage_kind(data, stype == "csr"       ? StorageKind::kCsr
                                               : stype == "default" ? StorageKind::kDense
                                                                    : StorageKind::kRowSparse);
              })
      .infer_shapes(same_shapes);
  table
      .define("_sparse_retain", "data, indices", "Keeps only the given rows of a row-sparse array.",
              retain_rows)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes(dtype_of_input(0));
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
