// `nd.linalg` and `np.linalg`. All work on batches of matrices.
#include "primitives/linalg.h"

#include <cmath>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/promotion.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/products.h"
#include "primitives/reduce.h"
#include "primitives/statistics.h"

namespace glueball {
namespace {

Array transposed_if(bool is_wanted, const Array& a) {
  return is_wanted ? transpose_matrices(a) : a;
}
Array scaled(const Array& a, double factor) { return factor == 1 ? a : a * factor; }
Triangle triangle(bool is_lower) { return is_lower ? Triangle::kLower : Triangle::kUpper; }

Array gemm2(const Array& a, const Array& b, bool transpose_a, bool transpose_b, double alpha,
            int64_t axis) {
  check_matrices(a);
  require(a.rank() == b.rank(), "expected equally many axes, got {} and {}", a.shape(), b.shape());
  require(normalize_axis(axis, a.rank()) != a.rank() - 1, "the rows cannot be the last axis");
  const Array left = transposed_if(transpose_a, move_axis(a, axis, -2));
  const Array right = transposed_if(transpose_b, move_axis(b, axis, -2));
  require(std::equal(left.shape().begin(), left.shape().end() - 2, right.shape().begin()),
          "expected equal batch axes, got {} and {}", a.shape(), b.shape());
  return move_axis(scaled(matmul(left, right), alpha), -2, axis);
}

Array gemm(const Array& a, const Array& b, const Array& c, bool transpose_a, bool transpose_b,
           double alpha, double beta, int64_t axis) {
  const Array product = gemm2(a, b, transpose_a, transpose_b, alpha, axis);
  require(c.shape() == product.shape(), "expected C of shape {}, got {}", product.shape(),
          c.shape());
  return product + scaled(c, beta);
}

Array trmm(const Array& a, const Array& b, bool transpose, bool rightside, bool lower,
           double alpha) {
  check_square(a);
  const Array factor = keep_triangle(a, triangle(lower));
  return rightside ? gemm2(b, factor, false, transpose, alpha, -2)
                   : gemm2(factor, b, transpose, false, alpha, -2);
}

Array trsm(const Array& a, const Array& b, bool transpose, bool rightside, bool lower,
           double alpha) {
  const bool flips = transpose != rightside;
  const Array x = solve_triangular(transposed_if(flips, a), transposed_if(rightside, b),
                                   triangle(lower != flips));
  return scaled(transposed_if(rightside, x), alpha);
}

Array potri(const Array& a, bool lower) {
  const Array inverse =
      solve_triangular(transposed_if(!lower, a), identity_like(a), Triangle::kLower);
  return matmul(transpose_matrices(inverse), inverse);
}

// Where the entries of a triangle lie in a flattened square matrix. A lower one goes row by row,
// and an upper one as its transpose does.
Array triangle_positions(int64_t side, int64_t offset, bool lower, Device device) {
  const bool is_lower = offset == 0 ? lower : offset < 0;
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < side; ++i) {
    for (int64_t j = 0; j <= i - std::abs(offset); ++j) {
      positions.push_back(is_lower ? i * side + j : j * side + i);
    }
  }
  return Array::from_vector(positions, {std::ssize(positions)}, device);
}

Shape with_tail(const Array& x, int dropped_axes, const Ints& tail) {
  Shape shape(x.shape().begin(), x.shape().end() - dropped_axes);
  shape.append(tail.begin(), tail.end());
  return shape;
}

Array extract_triangle(const Array& a, int64_t offset, bool lower) {
  check_square(a);
  const int64_t side = a.extent(-1);
  require(offset > -side && offset < side, "the offset {} is outside a matrix of side {}", offset,
          side);
  return gather(reshape(a, with_tail(a, 2, {side * side})),
                {triangle_positions(side, offset, lower, a.device())}, a.rank() - 2, Bounds::kClip);
}

Array make_triangle(const Array& entries, int64_t offset, bool lower) {
  require(entries.rank() >= 1, "expected at least one axis of entries, got none");
  const int64_t count = entries.extent(-1);
  const auto leg = static_cast<int64_t>(std::sqrt(2.0 * static_cast<double>(count)));
  require(leg * (leg + 1) == 2 * count, "{} entries do not fill a triangle", count);
  const int64_t side = leg + std::abs(offset);
  const Shape shape = with_tail(entries, 1, {side, side});
  const Array zeros = reshape(full(shape, 0, entries.dtype(), entries.device()),
                              with_tail(entries, 1, {side * side}));
  return reshape(scatter(zeros, {triangle_positions(side, offset, lower, entries.device())},
                         entries.rank() - 1, entries, Combine::kReplace, Bounds::kClip),
                 shape);
}

// The solver's own gradient would factor the matrix again.
Array inverse(const Array& a) {
  Array result;
  {
    const ModeScope paused(&Modes::recording, false);
    result = solve(a, identity_like(a));
  }
  return with_gradient({a}, {result}, Saves::kOutputs, [](Backward& backward) {
    const Array transposed = transpose_matrices(backward.output());
    backward.set(0, -matmul(matmul(transposed, backward.gradient()), transposed));
  })[0];
}

Array determinant(const Array& a) {
  // Through a logarithm, float32 would lose the last digits.
  const ArrayList parts =
      sign_and_log_determinant(is_floating(a.dtype()) ? cast(a, DType::kFloat64) : a);
  return cast(parts[0] * exp(parts[1]), a.dtype());
}

void define_classic(Table& table) {
  table.casts(CastRule::kFloat32);
  const auto define = [&](std::string_view name, std::string_view signature, std::string_view doc,
                          auto body) {
    return table.define(text("_linalg_{}", name), signature, doc, body)
        .aliases(text("linalg_{}", name));
  };
  define("gemm", "A, B, C, transpose_a=False, transpose_b=False, alpha=1, beta=1, axis=-2",
         "alpha A B + beta C. `axis` holds the rows.", gemm);
  define("gemm2", "A, B, transpose_a=False, transpose_b=False, alpha=1, axis=-2",
         "alpha A B. `axis` holds the rows.", gemm2);
  define("syrk", "A, transpose=False, alpha=1", "alpha times A by its transpose, or the reverse.",
         [](const Array& a, bool transpose, double alpha) {
           return gemm2(a, a, transpose, !transpose, alpha, -2);
         });
  constexpr std::string_view kTriangular =
      "A, B, transpose=False, rightside=False, lower=True, alpha=1";
  define("trmm", kTriangular, "Multiplies alpha B by the triangular A.", trmm);
  define("trsm", kTriangular, "Multiplies alpha B by the inverse of the triangular A.", trsm);
  define("potrf", "A, lower=True", "The Cholesky factor of a positive definite matrix.",
         [](const Array& a, bool lower) {
           return transposed_if(!lower, cholesky(transposed_if(!lower, a)));
         })
      .infer_shapes(same_shapes);
  define("potri", "A, lower=True", "The inverse of the matrix whose Cholesky factor is A.", potri)
      .infer_shapes(same_shapes);
  define("sumlogdiag", "A", "The sum of the logarithms of the diagonal.", [](const Array& a) {
    check_square(a);
    return sum(log(diagonal(a, 0, -2, -1)), {-1});
  });
  define("extractdiag", "A, offset=0", "One diagonal of a square matrix.",
         [](const Array& a, int64_t offset) {
           check_square(a);
           return diagonal(a, offset, -2, -1);
         });
  define("makediag", "A, offset=0", "A square matrix with A on one diagonal.", diagonal_matrices);
  define("extracttrian", "A, offset=0, lower=True",
         "A lower triangle's entries row by row, or an upper one's column by column. An offset's "
         "sign overrides `lower`.",
         extract_triangle);
  define("maketrian", "A, offset=0, lower=True",
         "The inverse of `extracttrian`, with zeros elsewhere.", make_triangle);
  define("gelqf", "A", "Q with orthonormal rows and a lower triangular L, where A = L Q.",
         [](const Array& a) -> ArrayList {
           check_matrices(a);
           require(a.extent(-2) <= a.extent(-1), "expected no more rows than columns, got {}",
                   a.shape());
           const ArrayList factors = qr(transpose_matrices(a));
           return {transpose_matrices(factors[0]), transpose_matrices(factors[1])};
         })
      .outputs(2);
  define("syevd", "A", "A symmetric matrix's eigenvectors, in rows, and ascending eigenvalues.",
         [](const Array& a) -> ArrayList {
           const ArrayList pairs = symmetric_eigen(a);
           return {transpose_matrices(pairs[1]), pairs[0]};
         })
      .outputs(2);
  define("inverse", "A", "The inverse.", inverse)
      .infer_shapes(same_shapes)
      .expose("np.linalg.inv", "a:A");
  define("det", "A", "The determinant.", determinant)
      .expose("np.linalg.det", "a:A")
      .output_names("output0")
      .stored_outputs(3);
  define("slogdet", "A", "The determinant's sign, and the logarithm of its magnitude.",
         sign_and_log_determinant)
      .expose("np.linalg.slogdet", "a:A")
      .outputs(2)
      .stored_outputs(4);
}

// `np.linalg` factorises integers in float64.
DType factor_dtype(DType dtype) { return is_floating(dtype) ? dtype : DType::kFloat64; }
Array as_floating(const Array& x) { return cast(x, factor_dtype(x.dtype())); }

Array solve_in_wider_dtype(const Array& a, const Array& b) {
  const DType dtype = promoted(factor_dtype(a.dtype()), factor_dtype(b.dtype()));
  return solve(cast(a, dtype), cast(b, dtype));
}

// The outputs have the widest factor dtype of the first `count` inputs.
InferenceRule widest_of(size_t count) {
  return [count](Inference& inference) {
    std::optional<DType> widest;
    for (const PartialArray& input : inference.inputs.first(count)) {
      if (!input.dtype) continue;
      widest = promoted(widest.value_or(factor_dtype(*input.dtype)), factor_dtype(*input.dtype));
    }
    if (!widest) return;
    for (PartialArray& input : inference.inputs) input.dtype = input.dtype.value_or(*widest);
    for (PartialArray& output : inference.outputs) output.refine(*widest);
  };
}

// A root whose gradient at 0 is 0, as that of a norm should be.
Array root(const Array& x, double degree) {
  if (degree < 0) return power(x, 1 / degree);
  return select(x, power(select(x, x, 1), 1 / degree), 0);
}

Array extreme(double order, const Array& x, const Ints& axes) {
  return reduce(order > 0 ? Reduction::kMax : Reduction::kMin, x, axes, true);
}

Array vector_norm(const Array& x, double order, const Ints& axes) {
  if (std::isinf(order)) return extreme(order, abs(x), axes);
  if (order == 0) return sum(map(ElementOp::kNotEqual, x, 0), axes, true);
  if (order == 1) return sum(abs(x), axes, true);
  if (order == 2) return euclidean_norm(x, axes);
  if (x.size() == 0) return root(sum(x, axes, true), order);
  // Powers of the elements themselves may overflow or vanish.
  const Array magnitudes = abs(cast(x, is_half(x.dtype()) ? DType::kFloat32 : x.dtype()));
  const Array leader = extreme(order, stop_gradient(magnitudes), axes);
  const Array scale = select(test(ElementOp::kIsFinite, {1 / leader + leader}), leader, 1);
  const Array ratios = magnitudes / scale;
  const Array powers = order < 0 ? power(ratios, order) : root(ratios, 1 / order);
  return cast(root(sum(powers, axes, true), order) * scale, x.dtype());
}

// How `np.linalg.norm` is stored in a graph. With any other flag, `ord` decides.
constexpr int64_t kNormOfAll = -2;
constexpr int64_t kFrobeniusNorm = 1;
constexpr int64_t kNuclearNorm = 2;

Array matrix_norm(const Array& x, double order, const Ints& axes, bool is_nuclear) {
  if (std::abs(order) == 1) return extreme(order, sum(abs(x), {axes[0]}, true), {axes[1]});
  if (std::isinf(order)) return extreme(order, sum(abs(x), {axes[1]}, true), {axes[0]});
  if (std::abs(order) != 2) {
    fail(ErrorKind::kValue, "expected a matrix norm of order 1, 2, inf or their negatives, got {}",
         order);
  }
  Ints matrices_last = other_axes(axes, x.rank());
  matrices_last.append(axes.begin(), axes.end());
  const Array values = svd(transpose(x, matrices_last))[1];
  return is_nuclear ? sum(values, {-1}) : extreme(order, values, {-1});
}

Array norm(const Array& data, double order, const std::optional<Ints>& axis, bool keepdims,
           int64_t flag) {
  const Array x = is_floating(data.dtype()) ? data : cast(data, DType::kFloat32);
  const Ints axes = axis ? normalize_axes(*axis, x.rank()) : axis_range(0, x.rank());
  const bool is_euclidean = flag == kNormOfAll || flag == kFrobeniusNorm;
  if (!is_euclidean && axes.size() != 2 && (axes.size() != 1 || flag == kNuclearNorm)) {
    fail(ErrorKind::kValue, "this norm is not defined over the {} axes {}", axes.size(), axes);
  }
  Shape shape;
  for (int i = 0; i < x.rank(); ++i) {
    const bool is_reduced = std::count(axes.begin(), axes.end(), i) != 0;
    if (!is_reduced || keepdims) shape.push_back(is_reduced ? 1 : x.extent(i));
  }
  return reshape(is_euclidean || axes.size() == 1
                     ? vector_norm(x, is_euclidean ? 2 : order, axes)
                     : matrix_norm(x, order, axes, flag == kNuclearNorm),
                 shape);
}

Array numpy_solve(const Array& a, const Array& b) {
  check_square(a);
  const bool has_vectors = b.rank() == a.rank() - 1;
  const Array x = solve_in_wider_dtype(a, has_vectors ? expand_dims(b, -1) : b);
  return has_vectors ? squeeze(x, {-1}) : x;
}

// The first `row_axes` axes become the rows, and the rest the columns.
Array as_square(const Array& a, int64_t row_axes) {
  const int split = static_cast<int>(std::min<int64_t>(row_axes, a.rank()));
  const int64_t side = extent_product(a.shape(), 0, split);
  require(side == extent_product(a.shape(), split, a.rank()),
          "the first {} axes of the shape {} do not hold as many elements as the rest", split,
          a.shape());
  return reshape(as_floating(a), {side, side});
}

Array tensor_inverse(const Array& a, int64_t row_axes) {
  require(row_axes > 0, "expected a positive ind, got {}", row_axes);
  Shape shape = a.shape();
  std::rotate(shape.begin(), shape.begin() + std::min<int64_t>(row_axes, a.rank()), shape.end());
  return reshape(inverse(as_square(a, row_axes)), shape);
}

Array tensor_solve(const Array& a, const Array& b, const Ints& last_axes) {
  const Ints moved = normalize_axes(last_axes, a.rank());
  Ints order = other_axes(moved, a.rank());
  order.append(moved.begin(), moved.end());
  const Array arranged = transpose(a, order);
  // As in NumPy, the solution has the axes that b lacks, or with equal ranks all of them.
  const int row_axes = b.rank() < a.rank() ? b.rank() : std::min(b.rank() - a.rank(), a.rank());
  const Array x = solve_in_wider_dtype(as_square(arranged, row_axes), reshape(b, {b.size(), 1}));
  return reshape(x, {arranged.shape().begin() + row_axes, arranged.shape().end()});
}

Array pseudo_inverse(const Array& a, const Array& cutoff) {
  const ArrayList factors = svd(as_floating(a));
  const Array& values = factors[1];
  const Array largest = slice_axis(values, -1, 0, std::min<int64_t>(values.extent(-1), 1));
  const Array is_kept =
      test(ElementOp::kGreater, values, largest * expand_dims(cast(cutoff, values.dtype()), -1));
  const Array inverses = select(is_kept, 1 / select(is_kept, values, 1), 0);
  return matmul(transpose_matrices(factors[2]) * expand_dims(inverses, -2),
                transpose_matrices(factors[0]));
}

ArrayList eig(const Array& a) { return eigen(as_floating(a)); }

ArrayList eigh(const Array& a, const std::string& triangle_read) {
  return symmetric_eigen(transposed_if(triangle_read == "U", as_floating(a)));
}

void define_numpy(Table& table) {
  table.casts(CastRule::kFloat32);
  table
      .define("_npi_norm", "data, ord=2, axis=None, keepdims=False, flag=-1",
              "A vector or matrix norm.", norm)
      .expose("np.linalg._norm");
  table.define("_npi_svd", "A", "U, the singular values and V, where A = U diag(values) V.", svd)
      .outputs(3)
      .expose("np.linalg.svd", "a:A");
  table
      .define("_npi_cholesky", "A, lower=True", "The lower Cholesky factor, or its transpose.",
              [](const Array& a, bool lower) {
                return lower ? cholesky(a) : transpose_matrices(cholesky(transpose_matrices(a)));
              })
      .expose("np.linalg._cholesky");
  table
      .define("_npi_solve", "A, B", "x with A x = B. B holds vectors if it has one axis less.",
              numpy_solve)
      .infer_dtypes(widest_of(2))
      .expose("np.linalg.solve", "a:A, b:B");
  table
      .define("_npi_tensorinv", "a, ind=2",
              "The inverse of `a` as a matrix whose rows are its first `ind` axes.", tensor_inverse)
      .infer_dtypes(widest_of(1))
      .expose("np.linalg.tensorinv");
  table
      .define("_npi_tensorsolve", "a, b, a_axes=None",
              "x with tensordot(a, x, x.ndim) = b, once the given axes of `a` are moved last.",
              tensor_solve)
      .infer_dtypes(widest_of(2))
      .expose("np.linalg.tensorsolve", "a, b, axes:a_axes");
  // Knowing that a matrix is symmetric would only save time.
  table
      .define("_npi_pinv", "A, rcond, ~hermitian",
              "The pseudo-inverse, without singular values up to `rcond` times the largest.",
              pseudo_inverse)
      .infer_dtypes(widest_of(1))
      .expose("np.linalg._pinv");
  table
      .define("_npi_pinv_scalar_rcond", "A, rcond=1e-15, ~hermitian",
              "The pseudo-inverse, for one `rcond`.",
              [](const Array& a, double cutoff) {
                return pseudo_inverse(a, Array::scalar(cutoff, DType::kFloat64, a.device()));
              })
      .infer_dtypes(widest_of(1))
      .expose("np.linalg._pinv_scalar_rcond");
  table.define("_npi_eig", "A", "Real eigenvalues, and eigenvectors in columns.", eig)
      .outputs(2)
      .infer_dtypes(widest_of(1))
      .expose("np.linalg.eig", "a:A");
  table.define("_npi_eigvals", "A", "Real eigenvalues.", [](const Array& a) { return eig(a)[0]; })
      .infer_dtypes(widest_of(1))
      .expose("np.linalg.eigvals", "a:A");
  table
      .define("_npi_eigh", "A, UPLO{L|U}=L",
              "A symmetric matrix's ascending eigenvalues, and eigenvectors in columns.", eigh)
      .outputs(2)
      .infer_dtypes(widest_of(1))
      .expose("np.linalg.eigh", "a:A, UPLO");
  table
      .define("_npi_eigvalsh", "A, UPLO{L|U}=L", "A symmetric matrix's ascending eigenvalues.",
              [](const Array& a, const std::string& triangle_read) {
                return eigh(a, triangle_read)[0];
              })
      .infer_dtypes(widest_of(1))
      .expose("np.linalg.eigvalsh", "a:A, UPLO");
}

const Family kClassicLinalg(define_classic);
const Family kNumpyLinalg(define_numpy);

}  // namespace
}  // namespace glueball
