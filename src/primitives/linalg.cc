#include "primitives/linalg.h"

#include "core/check.h"
#include "core/specs/linalg.h"
#include "primitives/assemble.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/products.h"

namespace glueball {
namespace {

using Routine = spec::Linalg::Routine;

ArrayList apply_routine(Routine routine, Arrays operands) {
  ArrayList inputs;
  for (const Array& operand : operands) inputs.push_back(row_major(operand));
  return apply_all(spec::Linalg{routine}, inputs);
}

Array t(const Array& a) { return transpose_matrices(a); }
Array as_row(const Array& values) { return expand_dims(values, -2); }
Array symmetrize(const Array& a) { return (a + t(a)) * 0.5; }
Array mirror_lower(const Array& a) {
  return keep_triangle(a, Triangle::kLower) + t(keep_triangle(a, Triangle::kLower, -1));
}

// 1 / x, but 0 where x is: repeated values leave their vectors free to turn, at no cost.
Array reciprocal_or_zero(const Array& x) { return select(x, 1 / select(x, x, 1), 0); }
// 1 / (values[j] - values[i]) at (i, j).
Array inverse_gaps(const Array& values) {
  return reciprocal_or_zero(as_row(values) - expand_dims(values, -1));
}

Array cholesky_gradient(const Array& factor, const Array& gradient) {
  const Array upper = t(factor);
  const Array left =
      solve_triangular(upper, mirror_lower(matmul(upper, gradient)), Triangle::kUpper);
  return solve_triangular(upper, t(left), Triangle::kUpper) * 0.5;
}

void solve_gradient(Routine routine, Backward& backward) {
  const bool is_lower = routine == Routine::kSolveLower;
  const bool is_triangular = is_lower || routine == Routine::kSolveUpper;
  const Routine transposed = !is_triangular ? routine
                             : is_lower     ? Routine::kSolveUpper
                                            : Routine::kSolveLower;
  const Array of_b = apply_routine(transposed, {t(backward.input(0)), backward.gradient()})[0];
  backward.set(1, of_b);
  if (!backward.needs(0)) return;
  const Array of_a = -matmul(of_b, t(backward.output()));
  backward.set(0, is_triangular
                      ? keep_triangle(of_a, is_lower ? Triangle::kLower : Triangle::kUpper)
                      : of_a);
}

Array log_determinant_gradient(const Array& a, const Array& gradient) {
  return apply_routine(Routine::kSolveOrZero, {t(a), identity_like(a)})[0] *
         expand_dims(expand_dims(gradient, -1), -1);
}

Array qr_gradient(const Backward& backward) {
  const Array& q = backward.output(0);
  const Array& r = backward.output(1);
  const Array of_q = backward.gradient(0);
  const Array inner = mirror_lower(matmul(r, t(backward.gradient(1))) - matmul(t(of_q), q));
  return t(solve_triangular(r, t(of_q + matmul(q, inner)), Triangle::kUpper));
}

Array symmetric_eigen_gradient(const Backward& backward) {
  const Array& vectors = backward.output(1);
  Array inner = diagonal_matrices(backward.gradient(0));
  if (backward.has_gradient(1)) {
    inner = inner + inverse_gaps(backward.output(0)) * matmul(t(vectors), backward.gradient(1));
  }
  return symmetrize(matmul(matmul(vectors, inner), t(vectors)));
}

Array eigen_gradient(const Backward& backward) {
  const Array& vectors = backward.output(1);
  const Array turns = matmul(t(vectors), backward.gradient(1));
  // The vectors keep unit length, so the part of the gradient along each does nothing.
  const Array along = matmul(t(vectors), vectors) * as_row(diagonal(turns, 0, -2, -1));
  const Array inner =
      diagonal_matrices(backward.gradient(0)) + inverse_gaps(backward.output(0)) * (turns - along);
  return solve(t(vectors), matmul(inner, t(vectors)));
}

Array svd_gradient(const Backward& backward) {
  const Array& u = backward.output(0);
  const Array& values = backward.output(1);
  const Array& vt = backward.output(2);
  Array result = matmul(u * as_row(backward.gradient(1)), vt);
  if (!backward.has_gradient(0) && !backward.has_gradient(2)) return result;

  const Array of_u = backward.gradient(0);
  const Array of_v = t(backward.gradient(2));
  const Array u_turns = matmul(t(u), of_u);
  const Array v_turns = matmul(vt, of_v);
  const Array inner =
      inverse_gaps(square(values)) *
      ((u_turns - t(u_turns)) * as_row(values) + expand_dims(values, -1) * (v_turns - t(v_turns)));
  result = result + matmul(matmul(u, inner), vt);
  // The longer vectors can also move out of the space that they span.
  const Array inverses = as_row(reciprocal_or_zero(values));
  if (u.extent(-2) > vt.extent(-1))
    return result + matmul((of_u - matmul(u, u_turns)) * inverses, vt);
  return result + matmul(u * inverses, t(of_v - matmul(t(vt), v_turns)));
}

}  // namespace

template <>
struct Rules<spec::Linalg> {
  static constexpr Saves kSaves = Saves::kBoth;

  static void infer(const spec::Linalg& linalg, Arrays inputs, Layouts& outputs) {
    const Array& a = inputs[0];
    check_matrices(a);
    const int64_t m = a.extent(-2);
    const int64_t n = a.extent(-1);
    const int64_t k = std::min(m, n);
    const auto add = [&](std::initializer_list<Ints> tails) {
      for (const Ints& tail : tails) {
        Shape shape(a.shape().begin(), a.shape().end() - 2);
        shape.append(tail.begin(), tail.end());
        outputs.push_back(Layout::row_major(shape, a.dtype()));
      }
    };
    if (linalg.routine == Routine::kSvd) return add({{m, k}, {k}, {k, n}});
    if (linalg.routine == Routine::kQr) {
      require(m >= n, "expected at least as many rows as columns, got the shape {}", a.shape());
      return add({{m, n}, {n, n}});
    }
    check_square(a);
    if (linalg.routine == Routine::kCholesky) return add({{n, n}});
    if (linalg.routine == Routine::kLogDeterminant) return add({Ints(), Ints()});
    if (inputs.size() == 1) return add({{n}, {n, n}});

    const Array& b = inputs[1];
    require(b.dtype() == a.dtype() && b.rank() == a.rank() &&
                std::equal(a.shape().begin(), a.shape().end() - 1, b.shape().begin()),
            "matrices {} cannot be solved for the right-hand sides {}", a, b);
    outputs.push_back(b.layout());
  }

  static void gradient(const spec::Linalg& linalg, Backward& backward) {
    switch (linalg.routine) {
      case Routine::kCholesky:
        return backward.set(0, cholesky_gradient(backward.output(), backward.gradient()));
      case Routine::kLogDeterminant:
        return backward.set(0, log_determinant_gradient(backward.input(0), backward.gradient(1)));
      case Routine::kQr:
        return backward.set(0, qr_gradient(backward));
      case Routine::kSymmetricEigen:
        return backward.set(0, symmetric_eigen_gradient(backward));
      case Routine::kEigen:
        return backward.set(0, eigen_gradient(backward));
      case Routine::kSvd:
        return backward.set(0, svd_gradient(backward));
      default:
        return solve_gradient(linalg.routine, backward);
    }
  }
};

void check_matrices(const Array& a) {
  require(a.rank() >= 2, "expected matrices, with at least 2 axes, got the shape {}", a.shape());
}

void check_square(const Array& a) {
  require(a.rank() >= 2 && a.extent(-2) == a.extent(-1),
          "expected square matrices, got the shape {}", a.shape());
}

Array transpose_matrices(const Array& a) {
  check_matrices(a);
  return swap_axes(a, -2, -1);
}

Array keep_triangle(const Array& a, Triangle triangle, int64_t offset) {
  check_matrices(a);
  const auto positions = [&](int axis) {
    return arange(0, 1, a.extent(axis), DType::kInt64, a.device());
  };
  const Array diagonals = positions(-1) - expand_dims(positions(-2), -1);
  const ElementOp is_inside =
      triangle == Triangle::kLower ? ElementOp::kLessEqual : ElementOp::kGreaterEqual;
  return select(test(is_inside, diagonals, offset), a, 0);
}

Array diagonal_matrices(const Array& values, int64_t offset) {
  require(values.rank() >= 1, "expected at least one axis of values, got none");
  Shape shape = values.shape();
  const int64_t side = shape.back() += std::abs(offset);
  shape.push_back(side);
  const Layout layout = Layout::row_major(shape, values.dtype());
  View part{{values.shape(), {layout.strides.begin(), layout.strides.end() - 1}, values.dtype()},
            offset >= 0 ? offset : -offset * side};
  part.layout.strides.back() += 1;
  return overlay(scalar_like(0, values), layout, part, values);
}

Array identity_like(const Array& a) {
  check_square(a);
  return broadcast_to(diagonal_matrices(full({a.extent(-1)}, 1, a.dtype(), a.device())), a.shape());
}

Array cholesky(const Array& a) { return apply_routine(Routine::kCholesky, {a})[0]; }

Array solve_triangular(const Array& a, const Array& b, Triangle triangle) {
  return apply_routine(triangle == Triangle::kLower ? Routine::kSolveLower : Routine::kSolveUpper,
                       {a, b})[0];
}

Array solve(const Array& a, const Array& b) { return apply_routine(Routine::kSolve, {a, b})[0]; }
ArrayList sign_and_log_determinant(const Array& a) {
  return apply_routine(Routine::kLogDeterminant, {a});
}
ArrayList qr(const Array& a) { return apply_routine(Routine::kQr, {a}); }
ArrayList symmetric_eigen(const Array& a) { return apply_routine(Routine::kSymmetricEigen, {a}); }
ArrayList eigen(const Array& a) { return apply_routine(Routine::kEigen, {a}); }
ArrayList svd(const Array& a) { return apply_routine(Routine::kSvd, {a}); }

}  // namespace glueball
