// The operators that exist only for sparse arrays.
#include "primitives/sparse.h"

#include "core/axes.h"
#include "core/check.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"

namespace glueball {
namespace {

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
}  // namespace glueball
