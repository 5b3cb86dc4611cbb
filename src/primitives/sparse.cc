#include "primitives/sparse.h"

#include <algorithm>
#include <vector>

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

// Indices are compared on the host, where a walk along sorted ones takes linear time, and is exact
// beyond the 53 bits of `count_edges_below`.
using Positions = std::vector<int64_t>;

Array to_array(const Positions& positions, Device device) {
  return Array::from_vector(positions, {std::ssize(positions)}, device);
}

// The indices, in runs that should each ascend: a CSR matrix has one for each row.
struct Runs {
  explicit Runs(const SparseParts& parts)
      : indices(parts.indices.to_vector<int64_t>()),
        starts(parts.row_starts ? parts.row_starts.to_vector<int64_t>()
                                : Positions{0, parts.indices.size()}) {}

  Positions indices;
  Positions starts;
};

// Where each of `wanted` is among the ascending `places`, or -1.
Array search(const Array& places, const Array& wanted) {
  const Positions known = places.to_vector<int64_t>();
  Positions result = wanted.to_vector<int64_t>();
  const bool ascends = std::is_sorted(result.begin(), result.end());
  const int64_t* const first = known.data();
  const int64_t* const last = first + known.size();
  const int64_t* next = first;
  for (int64_t& place : result) {
    if (!ascends) next = std::lower_bound(first, last, place);
    while (next != last && *next < place) ++next;
    place = next != last && *next == place ? next - first : -1;
  }
  return to_array(result, wanted.device());
}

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

// Operations need indices within bounds. Returns whether they ascend, as a full check asks.
bool check_indices(const Shape& shape, const SparseParts& parts, bool must_ascend) {
  check_shapes(shape, parts);
  const bool is_csr = parts.kind == StorageKind::kCsr;
  const int64_t count = parts.indices.size();
  const auto [indices, starts] = Runs(parts);
  require(
      starts.front() == 0 && starts.back() == count && std::is_sorted(starts.begin(), starts.end()),
      "expected indptr to rise from 0 to the number of values, {}", count);
  const int64_t bound = shape[is_csr ? 1 : 0];
  bool ascends = true;
  for (size_t run = 1; run < starts.size(); ++run) {
    for (int64_t i = starts[run - 1]; i < starts[run]; ++i) {
      require(indices[i] >= 0 && indices[i] < bound,
              "the index {} is outside a sparse array of shape {}", indices[i], shape);
      if (i == starts[run - 1] || indices[i - 1] < indices[i]) continue;
      require(!must_ascend, "expected ascending indices, got {} after {}", indices[i],
              indices[i - 1]);
      ascends = false;
    }
  }
  return ascends;
}

class Form final : public SparseForm {
 public:
  Form(Shape shape, SparseParts parts) : shape(std::move(shape)), parts(std::move(parts)) {}

  Array expand() const override {
    check_indices(shape, parts, false);
    ArrayList positions = {parts.indices};
    if (parts.kind == StorageKind::kCsr) positions.insert(positions.begin(), row_numbers(parts));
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
  return {rows, search(rows, positions)};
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

// `take`, with zeros for the position -1.
Array take_or_zero(const Array& values, const Array& positions) {
  const Array zero = full(with_rows(values.shape(), 1), 0, values.dtype(), values.device());
  if (values.extent(0) == 0) return broadcast_to(zero, with_rows(zero.shape(), positions.size()));
  const Array is_stored = reshape(test(ElementOp::kGreaterEqual, positions, 0),
                                  with_rows(Shape(values.rank(), 1), positions.size()));
  return select(is_stored, take(values, positions), zero);
}

// The values at the places `wanted`, among those at the ascending places `stored`, or else zeros.
Array look_up(const Array& stored, const Array& values, const Array& wanted) {
  return take_or_zero(values, search(stored, wanted));
}

// `take`, which leaves a row-sparse array as it is.
Array take_rows(const Array& x, const Array& positions) {
  if (!holds_rows(x) || x.extent(0) == 0) return take(x, positions);
  const SparseParts parts = ordered_parts(x, StorageKind::kRowSparse);
  Shape shape = positions.shape();
  shape.append(x.shape().begin() + 1, x.shape().end());
  return reshape(look_up(parts.indices, parts.values, clipped_rows(positions, x.shape())), shape);
}

// One number for each stored value's place: its row, or for CSR its position in the flat matrix.
Array places_of(const Shape& shape, const SparseParts& parts) {
  if (parts.kind == StorageKind::kRowSparse) return parts.indices;
  return row_numbers(parts) * shape[1] + parts.indices;
}

int64_t count_places(const Shape& shape, StorageKind kind) {
  return kind == StorageKind::kRowSparse ? shape[0] : element_count(shape);
}

// The reverse of `places_of`, for places that ascend.
SparseParts parts_at(const Shape& shape, StorageKind kind, const Array& places, Array values) {
  if (kind == StorageKind::kRowSparse) return {kind, std::move(values), places, {}};
  Positions columns = places.to_vector<int64_t>();
  Positions starts(shape[0] + 1);
  for (int64_t row = 0, next = 0; row < shape[0]; ++row) {
    const int64_t first = row * shape[1];
    while (next < std::ssize(columns) && columns[next] < first + shape[1]) columns[next++] -= first;
    starts[row + 1] = next;
  }
  return {kind, std::move(values), to_array(columns, places.device()),
          to_array(starts, places.device())};
}

// As when one array was computed from the other's values.
bool share_places(const SparseParts& a, const SparseParts& b) {
  const auto is_same = [](const Array& x, const Array& y) {
    return x.layout() == y.layout() && x.data() == y.data();
  };
  return is_same(a.indices, b.indices) && (!a.row_starts || is_same(a.row_starts, b.row_starts));
}

// A CSR matrix of only the given rows, which ascend.
SparseParts only_rows(const SparseParts& csr, const Array& wanted) {
  const Array rows = row_numbers(csr);
  const Array kept = nonzero_positions(look_up(wanted, ones_like(wanted), rows));
  return {StorageKind::kCsr, take(csr.values, kept), take(csr.indices, kept),
          pad(count_edges_below(take(rows, kept), wanted), {1}, {0}, 0)};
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

SparseParts ordered_parts(const Array& x, StorageKind kind) {
  SparseParts parts = sparse_parts(x, kind);
  if (check_indices(x.shape(), parts, false)) return parts;
  const auto [places, groups] = group(places_of(x.shape(), parts), count_places(x.shape(), kind));
  return parts_at(x.shape(), kind, places,
                  scatter_into_zeros(with_rows(parts.values.shape(), places.size()), {groups}, 0,
                                     parts.values, Combine::kAdd, Bounds::kClip));
}

void check_sparse_format(const Array& x, bool check_all) {
  const SparseParts parts = sparse_parts(x, x.annotations().storage_kind);
  check_shapes(x.shape(), parts);
  if (check_all) check_indices(x.shape(), parts, true);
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

StorageKind held_kind(const Array& x) {
  const auto* form = static_cast<const Form*>(x.sparse_form());
  return form != nullptr ? form->parts.kind : StorageKind::kDense;
}

Array row_numbers(const SparseParts& csr) {
  const Positions starts = csr.row_starts.to_vector<int64_t>();
  Positions rows;
  rows.reserve(csr.indices.size());
  for (int64_t row = 0; row + 1 < std::ssize(starts); ++row) rows.resize(starts[row + 1], row);
  return to_array(rows, csr.indices.device());
}

std::pair<SparseParts, SparseParts> aligned_parts(const Array& a, const Array& b,
                                                  StorageKind kind) {
  const SparseParts of_a = ordered_parts(a, kind);
  const SparseParts of_b = ordered_parts(b, kind);
  if (share_places(of_a, of_b)) return {of_a, of_b};
  const Runs left(of_a);
  const Runs right(of_b);
  Positions indices;
  Positions starts = {0};
  Positions from_left;
  Positions from_right;
  for (Positions* list : {&indices, &from_left, &from_right}) {
    list->reserve(left.indices.size() + right.indices.size());
  }
  int64_t i = 0;
  int64_t j = 0;
  for (size_t run = 1; run < left.starts.size(); ++run) {
    while (i < left.starts[run] || j < right.starts[run]) {
      const int64_t x = i < left.starts[run] ? left.indices[i] : INT64_MAX;
      const int64_t y = j < right.starts[run] ? right.indices[j] : INT64_MAX;
      indices.push_back(std::min(x, y));
      from_left.push_back(x <= y ? i++ : -1);
      from_right.push_back(y <= x ? j++ : -1);
    }
    starts.push_back(std::ssize(indices));
  }
  const Device device = a.device();
  SparseParts first{kind, take_or_zero(of_a.values, to_array(from_left, device)),
                    to_array(indices, device),
                    of_a.row_starts ? to_array(starts, device) : Array()};
  SparseParts second = first;
  second.values = take_or_zero(of_b.values, to_array(from_right, device));
  return {std::move(first), std::move(second)};
}

Array values_at(const Array& x, const Shape& shape, const SparseParts& pattern) {
  if (held_kind(x) == pattern.kind && x.shape() == shape) {
    const SparseParts parts = ordered_parts(x, pattern.kind);
    if (share_places(parts, pattern)) return parts.values;
    return look_up(places_of(shape, parts), parts.values, places_of(shape, pattern));
  }
  // Clipping the positions does the broadcast along the axes that they index.
  Shape padded(shape.size() - x.rank(), 1);
  padded.append(x.shape().begin(), x.shape().end());
  const Array whole = reshape(x.lazy_copy(), padded);
  if (pattern.kind == StorageKind::kCsr) {
    return gather(whole, {row_numbers(pattern), pattern.indices}, 0, Bounds::kClip);
  }
  return broadcast_to(take(whole, pattern.indices), with_rows(shape, pattern.indices.size()));
}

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
    // As in MXNet, the result stores every row that was asked for, unless `x` stores none.
    if (parts != nullptr && parts->indices.size() == 0) return make_sparse(x.shape(), *parts);
    return make_sparse(x.shape(), {StorageKind::kRowSparse, take_rows(x, wanted), wanted, {}});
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
    SparseParts parts = sparse_parts(csr, StorageKind::kCsr);
    check_indices(csr.shape(), parts, false);
    Array stored = matrix;
    if (is_transposed && holds_rows(matrix)) {
      const SparseParts factor = ordered_parts(matrix, StorageKind::kRowSparse);
      parts = only_rows(parts, factor.indices);
      stored = factor.values;
    }
    const auto product = [&](const Array& columns, int64_t rows, const Array& factor) {
      return apply_one(spec::CsrProduct{is_transposed, rows},
                       {row_major(parts.values), row_major(columns), row_major(parts.row_starts),
                        row_major(factor)});
    };
    const bool is_worth_expanding = !holds_rows(matrix) || matrix.extent(0) <= parts.values.size();
    if (!is_transposed && is_worth_expanding) return product(parts.indices, csr.extent(0), matrix);
    const auto [rows, places] = group(parts.indices, csr.extent(1));
    if (!is_transposed) return product(places, csr.extent(0), take_rows(matrix, rows));
    const Array values = product(places, rows.size(), stored);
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
