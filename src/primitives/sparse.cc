#include "primitives/sparse.h"

#include "autograd/tape.h"
#include "core/axes.h"
#include "core/check.h"
#include "core/locks.h"
#include "core/specs/sparse.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/primitive.h"
#include "primitives/products.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

Shape with_rows(Shape shape, int64_t rows) {
  shape[0] = rows;
  return shape;
}

Array take(const Array& x, const Array& positions) {
  return gather(x, {positions}, 0, Bounds::kClip);
}
Array counting(int64_t count, Device device) { return arange(0, 1, count, DType::kInt64, device); }
Array nonzero_positions(const Array& flags) { return squeeze(nonzero(flags), {1}); }

void check_rank(const Shape& shape, StorageKind kind) {
  require(kind != StorageKind::kCsr || shape.size() == 2,
          "expected 2 axes for a CSR array, got the shape {}", shape);
  require(!shape.empty(), "a 0-d array cannot be sparse");
}

void check_shapes(const Shape& shape, const SparseParts& parts) {
  const int64_t count = parts.indices.size();
  const bool is_csr = parts.kind == StorageKind::kCsr;
  const Shape expected = is_csr ? Shape{count} : with_rows(shape, count);
  require(parts.indices.rank() == 1 && parts.values.shape() == expected,
          "a sparse array of shape {} with indices of shape {} needs values of shape {}, got {}",
          shape, parts.indices.shape(), expected, parts.values.shape());
  require(!is_csr || parts.row_starts.shape() == Shape{shape[0] + 1},
          "a CSR array of shape {} needs {} entries in indptr, got {}", shape, shape[0] + 1,
          parts.row_starts);
}

// Operations need indices within bounds. Only a full check asks that they ascend.
void check_indices(const Shape& shape, const SparseParts& parts, bool must_ascend) {
  check_shapes(shape, parts);
  const bool is_csr = parts.kind == StorageKind::kCsr;
  const int64_t count = parts.indices.size();
  const std::vector<int64_t> indices = parts.indices.to_vector<int64_t>();
  const std::vector<int64_t> starts =
      is_csr ? parts.row_starts.to_vector<int64_t>() : std::vector<int64_t>{0, count};
  require(
      starts.front() == 0 && starts.back() == count && std::is_sorted(starts.begin(), starts.end()),
      "expected indptr to rise from 0 to the number of values, {}", count);
  const int64_t bound = shape[is_csr ? 1 : 0];
  for (size_t run = 1; run < starts.size(); ++run) {
    for (int64_t i = starts[run - 1]; i < starts[run]; ++i) {
      require(indices[i] >= 0 && indices[i] < bound,
              "the index {} is outside a sparse array of shape {}", indices[i], shape);
      if (must_ascend && i > starts[run - 1]) {
        require(indices[i - 1] < indices[i], "expected ascending indices, got {} after {}",
                indices[i], indices[i - 1]);
      }
    }
  }
}

class Form final : public SparseForm {
 public:
  Form(Shape shape, SparseParts parts) : shape(std::move(shape)), parts(std::move(parts)) {}

  Array expand() const override {
    check_indices(shape, parts, false);
    ArrayList positions = {parts.indices};
    if (parts.kind == StorageKind::kCsr) {
      const Array values = counting(parts.indices.size(), parts.indices.device());
      positions.insert(positions.begin(), count_edges_below(parts.row_starts, values) - 1);
    }
    const Combine combine =
        parts.values.dtype() == DType::kBool ? Combine::kReplace : Combine::kAdd;
    return scatter_into_zeros(shape, positions, 0, parts.values, combine, Bounds::kClip);
  }

  Shape shape;
  SparseParts parts;
};

const SparseParts* held_parts(const Array& x, StorageKind kind) {
  const auto* form = static_cast<const Form*>(x.sparse_form());
  return form != nullptr && form->parts.kind == kind ? &form->parts : nullptr;
}

SparseParts compress(const Array& x, StorageKind kind) {
  check_rank(x.shape(), kind);
  if (kind == StorageKind::kRowSparse) {
    const Array is_set = cast(test(ElementOp::kNotEqual, x, 0), DType::kInt64);
    const Array rows = nonzero_positions(sum(is_set, axis_range(1, x.rank())));
    return {kind, take(x, rows), rows, {}};
  }
  const Array coordinates = transpose(nonzero(x), {1, 0});
  const Array rows = row_major(squeeze(slice_axis(coordinates, 0, 0, 1), {0}));
  const Array columns = squeeze(slice_axis(coordinates, 0, 1, 2), {0});
  return {kind, gather(x, {rows, columns}, 0, Bounds::kClip), columns,
          count_edges_below(rows, counting(x.extent(0) + 1, x.device()) - 1)};
}

struct Grouping {
  Array rows;    // the distinct positions, ascending
  Array places;  // where each position is among them
};

// `positions` is an int64 vector of numbers below `extent`.
Grouping group(const Array& positions, int64_t extent) {
  if (positions.size() == 0) return {positions, positions};
  // Marking every row beats sorting, unless there are far more rows than positions.
  constexpr int64_t kRowsPerPosition = 16;
  if (extent / kRowsPerPosition <= positions.size()) {
    const Array is_used = scatter_into_zeros({extent}, {positions}, 0, ones_like(positions),
                                             Combine::kReplace, Bounds::kClip);
    return {nonzero_positions(is_used), take(cumulative_sum(is_used, 0) - 1, positions)};
  }
  const Array sorted = take(positions, argsort(positions, 0, false));
  const Array previous = pad(slice_axis(sorted, 0, 0, sorted.size() - 1), {1}, {0}, -1);
  const Array rows = take(sorted, nonzero_positions(sorted - previous));
  return {rows, count_edges_below(rows, positions) - 1};
}

// `values[i]` added to the row `positions[i]`, which is within bounds.
Array sum_into_rows(const Shape& shape, const Array& positions, const Array& values) {
  const auto [rows, places] = group(positions, shape[0]);
  const Array sums = scatter_into_zeros(with_rows(shape, rows.size()), {places}, 0, values,
                                        Combine::kAdd, Bounds::kClip);
  return make_sparse(shape, {StorageKind::kRowSparse, sums, rows, {}});
}

Array clipped_rows(const Array& positions, const Shape& shape) {
  return clip(reshape(cast(positions, DType::kInt64), {positions.size()}), 0, shape[0] - 1);
}

// `take`, which leaves a row-sparse array as it is.
Array take_rows(const Array& x, const Array& positions) {
  const SparseParts* parts = held_parts(x, StorageKind::kRowSparse);
  if (parts == nullptr || x.extent(0) == 0) return take(x, positions);
  check_indices(x.shape(), *parts, true);
  Shape shape = positions.shape();
  shape.append(x.shape().begin() + 1, x.shape().end());
  if (parts->indices.size() == 0) return full(shape, 0, x.dtype(), x.device());
  const Array rows = clipped_rows(positions, x.shape());
  const Array places = count_edges_below(parts->indices, rows) - 1;
  const Array is_stored = reshape(test(ElementOp::kEqual, take(parts->indices, places), rows),
                                  with_rows(Shape(x.rank(), 1), rows.size()));
  return reshape(select(is_stored, take(parts->values, places), 0), shape);
}

// Runs `function` unrecorded, and gives its result the gradient `rule`.
Array with_rule(Arrays inputs, Saves saves, const std::function<Array()>& function,
                GradientRule rule) {
  Array result;
  {
    const ModeScope paused(&Modes::recording, false);
    result = function();
  }
  return with_gradient(inputs, {result}, saves, std::move(rule))[0];
}

}  // namespace

template <>
struct Rules<spec::CsrProduct> {
  static void infer(const spec::CsrProduct& product, Arrays inputs, Layouts& outputs) {
    outputs.push_back(
        Layout::row_major({product.output_rows, inputs[3].extent(1)}, inputs[0].dtype()));
  }
};

Array make_sparse(const Shape& shape, SparseParts parts) {
  check_rank(shape, parts.kind);
  require((parts.kind == StorageKind::kCsr) == static_cast<bool>(parts.row_starts),
          "only a CSR array has indptr, and it must");
  if (is_tracing() || parts.values.is_abstract()) throw NeedsValues();
  const auto freeze = [](Array& part, DType dtype) {
    if (part) part = row_major(cast(part.lazy_copy(), dtype));
  };
  freeze(parts.values, parts.values.dtype());
  freeze(parts.indices, DType::kInt64);
  freeze(parts.row_starts, DType::kInt64);
  Array result = Array::from_sparse(make_ref<Form>(shape, parts), shape, parts.values.dtype(),
                                    parts.values.device());
  result.annotations().storage_kind = parts.kind;
  return result;
}

Array stored_zeros_like(const Array& x) {
  const StorageKind kind = x.annotations().storage_kind;
  if (kind == StorageKind::kDense) return zeros_like(x);
  const auto zeros = [&](const Shape& shape, DType dtype) {
    return full(shape, 0, dtype, x.device());
  };
  const bool is_csr = kind == StorageKind::kCsr;
  return make_sparse(
      x.shape(),
      {kind, zeros(is_csr ? Shape{0} : with_rows(x.shape(), 0), x.dtype()),
       zeros({0}, DType::kInt64), is_csr ? zeros({x.extent(0) + 1}, DType::kInt64) : Array()});
}

SparseParts sparse_parts(const Array& x, StorageKind kind) {
  if (const SparseParts* parts = held_parts(x, kind)) return *parts;
  return compress(x.lazy_copy(), kind);
}

void check_sparse_format(const Array& x, bool check_all) {
  const SparseParts parts = sparse_parts(x, x.annotations().storage_kind);
  check_all ? check_indices(x.shape(), parts, true) : check_shapes(x.shape(), parts);
}

Array with_storage_kind(const Array& x, StorageKind kind) {
  if (kind != StorageKind::kDense) {
    check_rank(x.shape(), kind);
    if (is_tracing()) throw NeedsValues();
  }
  Array result = reshape(x, x.shape());
  if (kind != StorageKind::kDense && !x.is_abstract()) {
    result.overwrite_with(make_sparse(x.shape(), sparse_parts(x, kind)));
  }
  result.annotations().storage_kind = kind;
  return result;
}

StorageKind storage_kind_named(std::string_view name) {
  if (name == "default") return StorageKind::kDense;
  return name == "csr" ? StorageKind::kCsr : StorageKind::kRowSparse;
}

bool holds_rows(const Array& x) { return held_parts(x, StorageKind::kRowSparse) != nullptr; }

Array add_rows(Arrays terms) {
  ArrayList positions;
  ArrayList values;
  for (const Array& term : terms) {
    require(term.shape() == terms[0].shape(), "expected arrays of one shape, got {} and {}",
            terms[0].shape(), term.shape());
    const SparseParts parts = sparse_parts(term, StorageKind::kRowSparse);
    check_indices(term.shape(), parts, false);
    positions.push_back(parts.indices);
    values.push_back(parts.values);
  }
  return sum_into_rows(terms[0].shape(), concatenate(positions, 0), concatenate(values, 0));
}

Array gather_rows(const Array& x, const Array& positions) {
  return with_rule(
      {x}, Saves::kNothing, [&] { return take_rows(x, positions); },
      // The table is not saved, or an update while the tape lives would have to copy it.
      [shape = x.shape(), saved = snapshot(positions)](Backward& backward) {
        const Array rows = clipped_rows(saved, shape);
        const Array values = reshape(backward.gradient(), with_rows(shape, rows.size()));
        // The tape cannot see through a sparse form, so higher derivatives take the dense way.
        backward.set(0, modes().recording ? scatter_into_zeros(shape, {rows}, 0, values,
                                                               Combine::kAdd, Bounds::kClip)
                                          : sum_into_rows(shape, rows, values));
      });
}

Array retain_rows(const Array& x, const Array& rows) {
  check_rank(x.shape(), StorageKind::kRowSparse);
  const auto retain = [&] {
    const Array given = reshape(cast(rows, DType::kInt64), {rows.size()});
    const Array is_inside = test(ElementOp::kEqual, given, clipped_rows(given, x.shape()));
    const Array wanted = group(take(given, nonzero_positions(is_inside)), x.extent(0)).rows;
    const SparseParts* parts = held_parts(x, StorageKind::kRowSparse);
    if (parts == nullptr)
      return make_sparse(x.shape(), {StorageKind::kRowSparse, take(x, wanted), wanted, {}});
    check_shapes(x.shape(), *parts);
    const Array kept = nonzero_positions(count_edges_below(wanted, parts->indices) -
                                         count_edges_below(wanted, parts->indices - 1));
    return make_sparse(
        x.shape(),
        {StorageKind::kRowSparse, take(parts->values, kept), take(parts->indices, kept), {}});
  };
  return with_rule({x}, Saves::kNothing, retain, [saved = snapshot(rows)](Backward& backward) {
    backward.set(0, retain_rows(backward.gradient(), saved));
  });
}

void update_rows(Arrays targets, const Array& gradient,
                 const std::function<void(Arrays, const Array&)>& step) {
  const ModeScope paused(&Modes::recording, false);
  const UninterruptedScope uninterrupted;
  const SparseParts parts = sparse_parts(gradient, StorageKind::kRowSparse);
  check_indices(gradient.shape(), parts, true);
  ArrayList rows;
  for (const Array& target : targets) {
    require(target.rank() > 0 && target.extent(0) == gradient.extent(0),
            "expected a weight and states with the rows of the gradient, {}, got {}", gradient,
            target);
    rows.push_back(take(target, parts.indices));
  }
  step(rows, parts.values);
  for (size_t i = 0; i < rows.size(); ++i) assign_gathered(targets[i], {parts.indices}, 0, rows[i]);
}

Array csr_product(const Array& csr, bool is_transposed, const Array& matrix) {
  require(matrix.rank() == 2 && matrix.extent(0) == csr.extent(is_transposed ? 0 : 1) &&
              matrix.dtype() == csr.dtype(),
          "cannot multiply the {}sparse matrix {} by {}", is_transposed ? "transpose of the " : "",
          csr, matrix);
  const auto multiply = [&] {
    const SparseParts parts = sparse_parts(csr, StorageKind::kCsr);
    check_indices(csr.shape(), parts, false);
    const auto product = [&](const Array& columns, int64_t rows, const Array& factor) {
      return apply_one(
          spec::CsrProduct{is_transposed, rows},
          {row_major(parts.values), row_major(columns), parts.row_starts, row_major(factor)});
    };
    const bool is_worth_expanding = !holds_rows(matrix) || matrix.extent(0) <= parts.values.size();
    if (!is_transposed && is_worth_expanding) return product(parts.indices, csr.extent(0), matrix);
    const auto [rows, places] = group(parts.indices, csr.extent(1));
    if (!is_transposed) return product(places, csr.extent(0), take_rows(matrix, rows));
    const Array values = product(places, rows.size(), matrix);
    return make_sparse({csr.extent(1), matrix.extent(1)},
                       {StorageKind::kRowSparse, values, rows, {}});
  };
  return with_rule({csr, matrix}, Saves::kInputs, multiply, [is_transposed](Backward& backward) {
    const Array gradient = backward.gradient();
    if (backward.needs(1))
      backward.set(1, csr_product(backward.input(0), !is_transposed, gradient));
    if (!backward.needs(0)) return;
    const Array of_product = matmul(gradient, transpose(backward.input(1), {1, 0}));
    backward.set(0, is_transposed ? transpose(of_product, {1, 0}) : of_product);
  });
}

}  // namespace glueball
