#pragma once

#include <cstdint>
#include <string_view>

#include "core/specs/fields.h"

namespace glueball::spec {

// Works on each matrix of a batch. All operands are row-major with equal batch axes. For an m by n
// matrix, k is the smaller of the two.
struct Linalg {
  static constexpr std::string_view kName = "linalg";
  enum class Routine : uint8_t {
    kCholesky,        // (a) -> lower factor; reads the lower triangle
    kSolveLower,      // (a, b) -> x with a x = b; reads the lower triangle
    kSolveUpper,      // the same with the upper
    kSolve,           // (a, b) -> x; throws if a is singular
    kSolveOrZero,     // the same, but x is then zero
    kLogDeterminant,  // (a) -> sign, log of the magnitude
    kQr,              // (a) -> q (m, k), r (k, n)
    kSymmetricEigen,  // (a) -> ascending values, vectors in columns; reads the lower triangle
    kEigen,           // (a) -> values, vectors in columns; throws if they are complex
    kSvd,             // (a) -> u (m, k), descending values (k), transposed v (k, n)
  };
  friend constexpr std::string_view names_of(Routine) {
    return "cholesky, solve_lower, solve_upper, solve, solve_or_zero, log_determinant, qr, "
           "symmetric_eigen, eigen, svd";
  }
  Routine routine;
  GLUEBALL_FIELDS(Linalg, routine);
};

}  // namespace glueball::spec
