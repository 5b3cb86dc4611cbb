// CSR and row-sparse arrays. Their parts are ordinary arrays. What is here takes time in proportion
// to the stored values; any other primitive expands its inputs. None of it can be planned.
#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include "glueball/array.h"

namespace glueball {

struct SparseParts {
  StorageKind kind = StorageKind::kDense;
  Array values;      // the stored rows, or for CSR the stored elements
  Array indices;     // int64: the ascending rows, or for CSR the columns, ascending in each row
  Array row_starts;  // int64, for CSR only: one for each row, and then the number of values
};

// Whether users see it as sparse. A null array is not.
inline bool is_sparse(const Array& array) {
  return array && array.annotations().storage_kind != StorageKind::kDense;
}

// As in MXNet, bad indices are accepted here, and reported when they are used.
Array make_sparse(const Shape& shape, SparseParts parts);
// Zeros like `x`, in its storage kind.
Array stored_zeros_like(const Array& x);
// The parts that `x` holds, or else its non-zeros.
SparseParts sparse_parts(const Array& x, StorageKind kind);
// The same, with indices that are within bounds and ascend. Values at one place are summed.
SparseParts ordered_parts(const Array& x, StorageKind kind);
// Without `check_all`, only the parts' shapes.
void check_sparse_format(const Array& x, bool check_all);
// The same values, seen as `kind`. Gradients flow through it.
Array with_storage_kind(const Array& x, StorageKind kind);

// The kind that MXNet calls "default", "csr" or "row_sparse".
StorageKind storage_kind_named(std::string_view name);

// The form that `x` holds, whatever users see.
StorageKind held_kind(const Array& x);
inline bool holds_rows(const Array& x) { return held_kind(x) == StorageKind::kRowSparse; }
// The row of each value of a CSR array, whose indices have been checked.
Array row_numbers(const SparseParts& csr);

// The ordered parts of two arrays of one shape, with zeros added so that both store the same
// places.
std::pair<SparseParts, SparseParts> aligned_parts(const Array& a, const Array& b, StorageKind kind);
// What `x`, broadcast to `shape`, has where the ordered `pattern` stores values. It has no
// gradient.
Array values_at(const Array& x, const Shape& shape, const SparseParts& pattern);

// The row-sparse sum. It has no gradient.
Array add_rows(Arrays terms);
// The rows of `x` at `positions`, which are clipped. Its gradient is row-sparse.
Array gather_rows(const Array& x, const Array& positions);
// `x` with zeros in all other rows, as a row-sparse array, and likewise its gradient.
Array retain_rows(const Array& x, const Array& rows);
// Has `step` change, in place, those rows of `targets` that the row-sparse `gradient` stores. It
// gets the rows of each target, and the gradient's.
void update_rows(Arrays targets, const Array& gradient,
                 const std::function<void(Arrays rows, const Array& gradient_rows)>& step);
// `csr`, or its transpose, times a matrix. With the transpose the result is row-sparse, and without
// it the matrix's gradient is.
Array csr_product(const Array& csr, bool is_transposed, const Array& matrix);

}  // namespace glueball
