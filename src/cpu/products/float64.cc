// Float64 products are rare in networks, so they get one tile shape and the simplest blocking.
#include "cpu/products/float64.h"

#include "core/thread_pool.h"
#include "cpu/products/reference.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/float64.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kDoubles = kLanesOf<double>;
constexpr int64_t kRows = 6;
constexpr int64_t kVectors = kVectorRegisters == 32 ? 4 : 2;
constexpr int64_t kPanelWidth = kVectors * kDoubles;
constexpr int64_t kPanelDepth = 128;

using Tile = double[kRows][kPanelWidth];

// Missing columns become zeros.
void pack_panel(Strided<const double> b, int64_t rows, int64_t columns, double* panel) {
  if (columns < kPanelWidth) std::fill_n(panel, rows * kPanelWidth, 0.0);
  for (int64_t i = 0; i < rows; ++i, panel += kPanelWidth) {
    const double* row = &b(i, 0);
    if (b.column_stride == 1) {
      for_each_vector<double>(
          columns, [&](int64_t j, auto part) HWY_ATTR { store(load(row + j, part), panel + j); });
    } else {
      for (int64_t j = 0; j < columns; ++j) panel[j] = row[j * b.column_stride];
    }
  }
}

// Up to six rows of `a` times a panel. Missing rows repeat the last.
HWY_NOINLINE void multiply_tile(Strided<const double> a, int64_t rows, const double* panel,
                                int64_t depth, Tile& tile) {
  Vec<double> sums[kRows][kVectors];
  const double* starts[kRows];
#pragma GCC unroll 6
  for (int64_t i = 0; i < kRows; ++i) {
    starts[i] = &a(std::min(i, rows - 1), 0);
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors; ++j) sums[i][j] = splat(0.0);
  }
  for (int64_t offset = 0; depth > 0; --depth, offset += a.column_stride, panel += kPanelWidth) {
    Vec<double> terms[kVectors];
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors; ++j) terms[j] = load(panel + j * kDoubles);
#pragma GCC unroll 6
    for (int64_t i = 0; i < kRows; ++i) {
      const Vec<double> factor = splat(starts[i][offset]);
#pragma GCC unroll 4
      for (int64_t j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, terms[j], sums[i][j]);
    }
  }
#pragma GCC unroll 6
  for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors; ++j) store(sums[i][j], tile[i] + j * kDoubles);
  }
}

void merge_tile(const Tile& tile, int64_t rows, int64_t columns, Strided<double> c, Merge merge) {
  const Vec<double> sign = splat(merge == Merge::kSubtract ? -1.0 : 1.0);
  for (int64_t i = 0; i < rows; ++i) {
    double* row = &c(i, 0);
    for_each_vector<double>(columns, [&](int64_t j, auto part) HWY_ATTR {
      const Vec<double> sums = load(tile[i] + j);
      store(merge == Merge::kReplace ? sums : hn::MulAdd(sums, sign, load(row + j, part)), row + j,
            part);
    });
  }
}

void multiply_in_panels(Strided<const double> a, Strided<const double> b, ProductExtents extents,
                        Strided<double> c, Merge merge) {
  HWY_ALIGN double panel[kPanelDepth * kPanelWidth];
  HWY_ALIGN Tile tile;
  for (int64_t k = 0; k < extents.depth; k += kPanelDepth) {
    const int64_t depth = std::min(kPanelDepth, extents.depth - k);
    for (int64_t column = 0; column < extents.columns; column += kPanelWidth) {
      const int64_t columns = std::min(kPanelWidth, extents.columns - column);
      pack_panel(b.from(k, column), depth, columns, panel);
      for (int64_t row = 0; row < extents.rows; row += kRows) {
        const int64_t rows = std::min(kRows, extents.rows - row);
        multiply_tile(a.from(row, k), rows, panel, depth, tile);
        merge_tile(tile, rows, columns, c.from(row, column), merge);
      }
    }
    if (merge == Merge::kReplace) merge = Merge::kAdd;
  }
}

// The solved rows of a panel are just what the product for the next six needs.
void solve_in_panels(Strided<const double> lower, bool has_unit_diagonal, Strided<double> b,
                     int64_t size, int64_t all_columns, double* panel) {
  HWY_ALIGN Tile tile;
  for (int64_t column = 0; column < all_columns; column += kPanelWidth) {
    const int64_t columns = std::min(kPanelWidth, all_columns - column);
    pack_panel(b.from(0, column), size, columns, panel);
    for (int64_t first = 0; first < size; first += kRows) {
      const int64_t end = std::min(first + kRows, size);
      multiply_tile(lower.from(first, 0), end - first, panel, first, tile);
      for (int64_t i = first; i < end; ++i) {
        double* solved = panel + i * kPanelWidth;
        for (int64_t j = 0; j < columns; j += kDoubles) {
          Vec<double> x = load(solved + j) - load(tile[i - first] + j);
          for (int64_t k = first; k < i; ++k) {
            x = hn::NegMulAdd(splat(lower(i, k)), load(panel + k * kPanelWidth + j), x);
          }
          store(has_unit_diagonal ? x : x / splat(lower(i, i)), solved + j);
        }
        if (b.column_stride == 1) {
          std::copy_n(solved, columns, &b(i, column));
        } else {
          for (int64_t j = 0; j < columns; ++j) b(i, column + j) = solved[j];
        }
      }
    }
  }
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(multiply_in_panels);
HWY_EXPORT(solve_in_panels);

void multiply_float64(Strided<const double> a, Strided<const double> b, ProductExtents extents,
                      Strided<double> c, Merge merge) {
  HWY_DYNAMIC_DISPATCH(multiply_in_panels)(a, b, extents, c, merge);
}

void solve_lower_float64(Strided<const double> lower, bool has_unit_diagonal, Strided<double> b,
                         int64_t rows, int64_t columns, double* scratch) {
  HWY_DYNAMIC_DISPATCH(solve_in_panels)(lower, has_unit_diagonal, b, rows, columns, scratch);
}

std::unique_ptr<Kernel> float64_matmul(Float64Product product) {
  return make_kernel([product = std::move(product)](const KernelArguments& arguments) {
    constexpr int64_t kRows = 192;
    constexpr int64_t kColumns = 4 * kFloat64Strip;
    constexpr int64_t kLeastMultiplications = 50'000;
    const ProductExtents& all = product.extents;
    const int64_t items = product.a_batch.size();
    const int64_t down = divide_up(all.rows, kRows);
    const int64_t across = divide_up(all.columns, kColumns);
    const int64_t grain =
        divide_up(kLeastMultiplications,
                  std::min(all.rows, kRows) * std::min(all.columns, kColumns) * all.depth);
    parallel_for(items * down * across, grain, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        const int64_t item = part / across / down;
        const int64_t row = part / across % down * kRows;
        const int64_t column = part % across * kColumns;
        const Strided<const double> a{arguments.input<double>(0) + product.a_batch[item],
                                      product.a.row_stride, product.a.column_stride};
        const Strided<const double> b{arguments.input<double>(1) + product.b_batch[item],
                                      product.b.row_stride, product.b.column_stride};
        const Strided<double> c{arguments.output<double>(), all.columns};
        multiply_float64(
            a.from(row, 0), b.from(0, column),
            {std::min(kRows, all.rows - row), std::min(kColumns, all.columns - column), all.depth},
            c.from(item * all.rows + row, column), Merge::kReplace);
      }
    });
    finish_float64(product.epilogue, arguments, items * all.rows, all.columns);
  });
}

}  // namespace glueball::cpu
#endif
