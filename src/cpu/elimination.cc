// LU with row pivots, Cholesky and the solvers, in float64 for both dtypes. Each factors a narrow
// block and then updates the rest by products, a strip of columns to a task. In a batch of small
// matrices a task has whole ones instead. The arithmetic is the same either way.
#include "cpu/elimination.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "core/axes.h"
#include "core/element_types.h"
#include "core/thread_pool.h"
#include "cpu/products/float64.h"

namespace glueball::cpu {
namespace {

using Routine = spec::Linalg::Routine;
using Matrix = Strided<double>;

constexpr int64_t kStrip = kFloat64Strip;
constexpr int64_t kBlock = 3 * kStrip;  // columns that one update of the rest eliminates
constexpr int64_t kPlainColumns = 8;    // so few are eliminated by plain loops
constexpr int64_t kLargestSmall = 96;   // rows

struct Sizes {
  // An odd number of cache lines, so that a column does not fall into a few cache sets.
  int64_t stride() const { return round_up(rows, 8) | 8; }
  int64_t matrix_doubles() const { return rows * stride() + round_up(rows, 8); }
  // A strip of the right side, and its panel.
  int64_t thread_doubles() const { return 2 * rows * kStrip; }

  int64_t rows;
  int64_t right_columns;
};

// One matrix of each operand.
template <class T>
class Problem {
 public:
  // `matrix` and `strips` are scratch, and the latter is for every thread if `is_shared`.
  Problem(Sizes sizes, const KernelArguments& arguments, int64_t index, double* matrix,
          double* strips, bool is_shared)
      : sizes_(sizes),
        arguments_(arguments),
        index_(index),
        a_{matrix, sizes.stride()},
        pivots_(reinterpret_cast<int64_t*>(matrix + n_ * sizes.stride())),
        strips_(strips),
        is_shared_(is_shared) {}

  // Returns the row at which the matrix proved singular or not positive definite, or else -1.
  int64_t solve(Routine routine) {
    const T* source = arguments_.input<T>(0) + index_ * n_ * n_;
    for_each_strip(0, n_, [&](int64_t first, int64_t count, double* /*scratch*/) {
      for (int64_t i = first; i < first + count; ++i) convert_row(source + i * n_, n_, &a_(i, 0));
    });
    if (routine == Routine::kCholesky) {
      factor_symmetric(0, n_);
      store_lower();
      return failed_row_;
    }
    const bool is_triangular = routine == Routine::kSolveLower || routine == Routine::kSolveUpper;
    if (!is_triangular) factor_with_pivots(0, n_);
    if (routine == Routine::kLogDeterminant) {
      store_log_determinant();
    } else if (failed_row_ < 0) {
      substitute(routine);
    } else if (routine == Routine::kSolveOrZero) {
      const int64_t size = n_ * sizes_.right_columns;
      std::fill_n(arguments_.output<T>() + index_ * size, size, 0);
    } else {
      return failed_row_;
    }
    return -1;
  }

 private:
  template <class From, class To>
  static void convert_row(const From* __restrict source, int64_t count, To* __restrict target) {
    constexpr int64_t kRun = 8;  // a fixed length is vectorised at -O2
    for (; count >= kRun; count -= kRun, source += kRun, target += kRun) {
      for (int64_t i = 0; i < kRun; ++i) target[i] = static_cast<To>(source[i]);
    }
    for (int64_t i = 0; i < count; ++i) target[i] = static_cast<To>(source[i]);
  }

  // Calls `body(first, count, scratch)` for the strips of [begin, end).
  template <class Body>
  void for_each_strip(int64_t begin, int64_t end, const Body& body) const {
    const auto run = [&](int64_t strip, int thread) {
      const int64_t first = begin + strip * kStrip;
      body(first, std::min(kStrip, end - first), strips_ + thread * sizes_.thread_doubles());
    };
    const int64_t strips = divide_up(end - begin, kStrip);
    if (is_shared_ && strips > 1) return parallel_tasks(strips, run);
    for (int64_t strip = 0; strip < strips; ++strip) run(strip, 0);
  }

  // The columns that are factored together, among `count`.
  static int64_t block_of(int64_t count) {
    return count > kBlock ? kBlock : count > kStrip ? kStrip : kPlainColumns;
  }

  // Eliminates within columns [begin, end). Rows are exchanged whole.
  void factor_with_pivots(int64_t begin, int64_t end) {
    if (end - begin <= kPlainColumns) {
      for (int64_t column = begin; column < end; ++column) eliminate_column(column, end);
      return;
    }
    for (int64_t first = begin, block = block_of(end - begin); first < end; first += block) {
      const int64_t last = std::min(first + block, end);
      factor_with_pivots(first, last);
      for_each_strip(last, end, [&](int64_t column, int64_t count, double* scratch) {
        const Matrix upper = a_.from(first, column);
        solve_lower_float64(a_.from(first, first), true, upper, block, count, scratch);
        multiply_float64(a_.from(last, first), upper, {n_ - last, count, block},
                         a_.from(last, column), Merge::kSubtract);
      });
    }
  }

  void eliminate_column(int64_t column, int64_t end) {
    int64_t best = column;
    double largest = std::abs(a_(column, column));
    for (int64_t i = column + 1; i < n_; ++i) {
      if (const double size = std::abs(a_(i, column)); size > largest) best = i, largest = size;
    }
    pivots_[column] = best;
    if (largest == 0) return fail_at(column);
    if (best != column) std::swap_ranges(&a_(best, 0), &a_(best, 0) + n_, &a_(column, 0));
    double pivot_row[kPlainColumns];
    std::copy_n(&a_(column, column), end - column, pivot_row);
    for (int64_t i = column + 1; i < n_; ++i) {
      double* row = &a_(i, column);
      const double factor = row[0] /= pivot_row[0];
      for (int64_t j = 1; j < end - column; ++j) row[j] -= factor * pivot_row[j];
    }
  }

  // Factors the square [begin, end). What it computes above the diagonal is never read.
  void factor_symmetric(int64_t begin, int64_t end) {
    if (end - begin <= kPlainColumns) {
      for (int64_t i = begin; i < end; ++i) {
        for (int64_t j = begin; j <= i; ++j) {
          double rest = a_(i, j);
          for (int64_t k = begin; k < j; ++k) rest -= a_(i, k) * a_(j, k);
          if (j == i && !(rest > 0)) fail_at(i);
          a_(i, j) = j == i ? std::sqrt(rest) : rest / a_(j, j);
        }
      }
      return;
    }
    for (int64_t first = begin, block = block_of(end - begin); first < end; first += block) {
      const int64_t last = std::min(first + block, end);
      factor_symmetric(first, last);
      for_each_strip(last, end, [&](int64_t row, int64_t count, double* scratch) {
        solve_lower_float64(a_.from(first, first), false, a_.from(row, first).transposed(), block,
                            count, scratch);
      });
      for_each_strip(last, end, [&](int64_t column, int64_t count, double* /*scratch*/) {
        const Matrix lower = a_.from(column, first);
        multiply_float64(lower, lower.transposed(), {end - column, count, block},
                         a_.from(column, column), Merge::kSubtract);
      });
    }
  }

  void fail_at(int64_t row) {
    if (failed_row_ < 0) failed_row_ = row;
  }

  // An upper triangle is a lower one when read from its end.
  void substitute(Routine routine) const {
    const int64_t columns = sizes_.right_columns;
    const T* right = arguments_.input<T>(1) + index_ * n_ * columns;
    T* result = arguments_.output<T>() + index_ * n_ * columns;
    const bool has_pivots = routine != Routine::kSolveLower && routine != Routine::kSolveUpper;
    for_each_strip(0, columns, [&](int64_t first, int64_t count, double* scratch) {
      const Matrix x{scratch, count};
      double* panel = scratch + n_ * kStrip;
      for (int64_t i = 0; i < n_; ++i) convert_row(right + i * columns + first, count, &x(i, 0));
      for (int64_t i = 0; has_pivots && i < n_; ++i) {
        if (pivots_[i] != i) std::swap_ranges(&x(i, 0), &x(i, 0) + count, &x(pivots_[i], 0));
      }
      if (routine != Routine::kSolveUpper) solve_lower_float64(a_, has_pivots, x, n_, count, panel);
      if (routine != Routine::kSolveLower) {
        solve_lower_float64({&a_(n_ - 1, n_ - 1), -a_.row_stride, -1}, false,
                            {&x(n_ - 1, 0), -count}, n_, count, panel);
      }
      for (int64_t i = 0; i < n_; ++i) convert_row(&x(i, 0), count, result + i * columns + first);
    });
  }

  void store_lower() const {
    T* result = arguments_.output<T>() + index_ * n_ * n_;
    for_each_strip(0, n_, [&](int64_t first, int64_t count, double* /*scratch*/) {
      for (int64_t i = first; i < first + count; ++i) {
        convert_row(&a_(i, 0), i + 1, result + i * n_);
        std::fill(result + i * n_ + i + 1, result + (i + 1) * n_, 0);
      }
    });
  }

  void store_log_determinant() const {
    bool is_negative = false;
    double logarithm = 0;
    for (int64_t i = 0; i < n_; ++i) {
      is_negative ^= (a_(i, i) < 0) != (pivots_[i] != i);
      logarithm += std::log(std::abs(a_(i, i)));
    }
    arguments_.output<T>(0)[index_] = failed_row_ >= 0 ? 0 : is_negative ? -1 : 1;
    arguments_.output<T>(1)[index_] = static_cast<T>(logarithm);
  }

  const Sizes sizes_;
  const int64_t n_ = sizes_.rows;
  const KernelArguments& arguments_;
  const int64_t index_;
  const Matrix a_;
  int64_t* const pivots_;  // the row that each was exchanged with, in turn
  double* const strips_;
  const bool is_shared_;
  int64_t failed_row_ = -1;
};

// The first matrix that failed, whichever thread met it.
class FirstFailure {
 public:
  void note(int64_t index, int64_t row) {
    if (row < 0) return;
    const std::scoped_lock lock(mutex_);
    if (row_ < 0 || index < index_) index_ = index, row_ = row;
  }
  void report(Routine routine) const {
    require(row_ < 0 || routine != Routine::kCholesky,
            "matrix {} of the batch is not positive definite: see its row {}", index_, row_);
    require(row_ < 0, "matrix {} of the batch is singular", index_);
  }

 private:
  std::mutex mutex_;
  int64_t index_ = 0;
  int64_t row_ = -1;
};

template <class T>
std::unique_ptr<Kernel> elimination_kernel(Routine routine, Sizes sizes, int64_t count) {
  const int64_t threads = thread_count();
  const bool is_shared = count < threads ? std::max(sizes.rows, sizes.right_columns) > kLargestSmall
                                         : sizes.rows > 4 * kLargestSmall;
  const int64_t work = sizes.rows * sizes.rows * (sizes.rows + sizes.right_columns) + 512;
  const int64_t per_task = is_shared ? count : divide_up(100'000, work);
  const int64_t tasks = divide_up(count, per_task);
  const int64_t slots = std::min(tasks, threads);
  const int64_t slot_doubles =
      sizes.matrix_doubles() + (is_shared ? threads : 1) * sizes.thread_doubles();
  const auto run = [=](const KernelArguments& arguments) {
    FirstFailure failure;
    parallel_tasks(tasks, [&](int64_t task, int thread) {
      double* matrix =
          static_cast<double*>(arguments.scratch) + (tasks == slots ? task : thread) * slot_doubles;
      for (int64_t i = task * per_task; i < std::min(count, (task + 1) * per_task); ++i) {
        Problem<T> problem(sizes, arguments, i, matrix, matrix + sizes.matrix_doubles(), is_shared);
        failure.note(i, problem.solve(routine));
      }
    });
    failure.report(routine);
  };
  return make_kernel(run, slots * slot_doubles * sizeof(double));
}

}  // namespace

std::unique_ptr<Kernel> prepare_elimination(Routine routine, const KernelRequest& request) {
  const Layout& matrices = request.input(0);
  const Sizes sizes{matrices.shape.back(),
                    request.inputs.size() > 1 ? request.input(1).shape.back() : 0};
  const int64_t count = extent_product(matrices.shape, 0, matrices.rank() - 2);
  return visit_real(matrices.dtype,
                    [&]<class T>() { return elimination_kernel<T>(routine, sizes, count); });
}

}  // namespace glueball::cpu
