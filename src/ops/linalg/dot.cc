// Products of vectors, matrices and tensors.
#include "ops/linalg/dot.h"

#include "core/axes.h"
#include "core/check.h"
#include "ops/table.h"
#include "primitives/elementwise.h"
#include "primitives/products.h"
#include "primitives/sparse.h"
#include "primitives/views.h"

namespace glueball {
namespace {

Shape extents_of(const Array& x, const Ints& axes) {
  Shape extents;
  for (const int64_t axis : axes) extents.push_back(x.shape()[axis]);
  return extents;
}

Array as_matrix(const Array& x, const Ints& row_axes, const Ints& column_axes) {
  Ints order = row_axes;
  order.append(column_axes.begin(), column_axes.end());
  return reshape(transpose(x, order), {element_count(extents_of(x, row_axes)),
                                       element_count(extents_of(x, column_axes))});
}

Array transposed_if(bool is_wanted, const Array& x) { return is_wanted ? swap_axes(x, -1, -2) : x; }

Array classic_dot(const Array& lhs, const Array& rhs, bool transpose_a, bool transpose_b) {
  if (lhs.rank() == 2 && rhs.rank() == 2) {
    return matmul(transposed_if(transpose_a, lhs), transposed_if(transpose_b, rhs));
  }
  return tensordot(lhs, rhs, {transpose_a ? 0 : -1}, {transpose_b ? -1 : 0});
}

Array batch_dot(const Array& lhs, const Array& rhs, bool transpose_a, bool transpose_b) {
  require(lhs.rank() >= 3 && lhs.rank() == rhs.rank() &&
              std::equal(lhs.shape().begin(), lhs.shape().end() - 2, rhs.shape().begin()),
          "expected batches of matrices with the same leading axes, got {} and {}", lhs.shape(),
          rhs.shape());
  return matmul(transposed_if(transpose_a, lhs), transposed_if(transpose_b, rhs));
}

Array khatri_rao(Arrays matrices) {
  require(!matrices.empty(), "expected at least one matrix");
  Array product;
  for (const Array& matrix : matrices) {
    require(matrix.rank() == 2 && (!product || matrix.extent(1) == product.extent(1)),
            "expected matrices with equally many columns, got {} and {}", matrices[0].shape(),
            matrix.shape());
    product = !product ? matrix
                       : reshape(expand_dims(product, 1) * matrix,
                                 {product.extent(0) * matrix.extent(0), matrix.extent(1)});
  }
  return product;
}

Array numpy_dot(const Array& a, const Array& b) {
  if (a.rank() == 2 && b.rank() == 2) return matmul(a, b);
  if (a.rank() == 0 || b.rank() == 0) return a * b;
  return tensordot(a, b, {-1}, {b.rank() == 1 ? -1 : -2});
}

Array numpy_matmul(const Array& a, const Array& b) {
  if (a.rank() >= 2 && b.rank() >= 2) return matmul(a, b);
  require(a.rank() > 0 && b.rank() > 0, "expected at least one axis in each, got {} and {}",
          a.shape(), b.shape());
  return numpy_dot(a, b);
}

// Either operand of a NumPy product gives the other the extent that they are summed over.
void infer_summed_extent(Inference& inference) {
  std::optional<Shape>& a = inference.inputs[0].shape;
  std::optional<Shape>& b = inference.inputs[1].shape;
  if (!a || !b || a->empty() || b->empty()) return;
  int64_t& of_a = a->back();
  int64_t& of_b = (*b)[b->size() == 1 ? 0 : b->size() - 2];
  if (of_a == PartialArray::kUnknown) of_a = of_b;
  if (of_b == PartialArray::kUnknown) of_b = of_a;
}

void define_dot(Table& table) {
  const std::string operands = "lhs, rhs, transpose_a=False, transpose_b=False, ";
  table
      .define("dot", operands + "forward_stype{csr|default|row_sparse}=None",
              "Sums products over the last axis of `lhs` and the first of `rhs`. Transposing an "
              "operand uses its other end. `forward_stype` is the result's storage type.",
              [](const Array& lhs, const Array& rhs, bool transpose_a, bool transpose_b,
                 const std::optional<std::string>& stype) {
                const Array result = classic_dot(lhs, rhs, transpose_a, transpose_b);
                return stype ? with_storage_kind(result, storage_kind_named(*stype)) : result;
              })
      .sparse_gradient([](const Attributes& a, std::span<const StorageKind> kinds) {
        const bool is_plain = !a.get<bool>("transpose_a") && !a.get<bool>("transpose_b");
        return is_plain && kinds[0] == StorageKind::kCsr ? std::optional<size_t>(1) : std::nullopt;
      });
  table
      .define("batch_dot", operands + "~forward_stype",
              "Multiplies each pair of matrices of two batches.", batch_dot)
      .aliases("_npx_batch_dot")
      .expose("npx.batch_dot");
  table
      .define("khatri_rao", "*args, ~num_args", "The Kronecker products of matching columns.",
              khatri_rao)
      .casts(CastRule::kFloat32);

  table
      .define("_np_dot", "a, b",
              "Sums products over the last axis of `a` and the last but one of `b`.", numpy_dot)
      .expose("np.dot, ndarray.dot")
      .infer_shapes(infer_summed_extent);
  table
      .define("_npi_matmul", "a, b", "Multiplies matrices, broadcasting over the leading axes.",
              numpy_matmul)
      .expose("np.matmul")
      .infer_shapes(infer_summed_extent);
  table.binary_function("ndarray.__matmul__", "_npi_matmul", "", "");
}

const Family kDot(define_dot);

}  // namespace

Array tensordot(const Array& a, const Array& b, const Ints& a_axes, const Ints& b_axes) {
  const Ints a_summed = normalize_axes(a_axes, a.rank());
  const Ints b_summed = normalize_axes(b_axes, b.rank());
  require(extents_of(a, a_summed) == extents_of(b, b_summed),
          "axes {} of the shape {} do not match axes {} of the shape {}", a_summed, a.shape(),
          b_summed, b.shape());
  const Ints a_kept = other_axes(a_summed, a.rank());
  const Ints b_kept = other_axes(b_summed, b.rank());
  Shape shape = extents_of(a, a_kept);
  for (const int64_t axis : b_kept) shape.push_back(b.shape()[axis]);
  return reshape(matmul(as_matrix(a, a_kept, a_summed), as_matrix(b, b_summed, b_kept)), shape);
}

}  // namespace glueball
