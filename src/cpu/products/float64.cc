// Float64 products are rare in networks, so they get one tile shape and the simplest blocking.
#include "cpu/products/float64.h"

#include "core/thread_pool.h"
#include "cpu/products/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/float64.cc"
#include <hwy/foreach_target.h>

#include "cpu/products/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kDoubles = kLanesOf<double>;
constexpr int64_t kPanelWidth = 2 * kDoubles;
constexpr int64_t kPanelDepth = 256;

// Adds up to six rows of `a` times a packed panel to `c`. Missing rows repeat the last.
void add_tile(const double* a, MatrixView a_strides, const double* panel, ProductExtents extents,
              double* c, int64_t c_stride) {
  Vec<double> sums[kTileRows][2];
  const double* rows[kTileRows];
  GLUEBALL_UNROLL for (int64_t i = 0; i < kTileRows; ++i) {
    sums[i][0] = sums[i][1] = splat(0.0);
    rows[i] = a + std::min(i, extents.rows - 1) * a_strides.row_stride;
  }
  for (int64_t k = 0; k < extents.depth; ++k, panel += kPanelWidth) {
    const Vec<double> left = load(panel);
    const Vec<double> right = load(panel + kDoubles);
    GLUEBALL_UNROLL for (int64_t i = 0; i < kTileRows; ++i) {
      const Vec<double> factor = splat(rows[i][k * a_strides.column_stride]);
      sums[i][0] = hn::MulAdd(factor, left, sums[i][0]);
      sums[i][1] = hn::MulAdd(factor, right, sums[i][1]);
    }
  }
  double results[kTileRows][kPanelWidth];
  GLUEBALL_UNROLL for (int64_t i = 0; i < kTileRows; ++i) {
    store(sums[i][0], results[i]);
    store(sums[i][1], results[i] + kDoubles);
  }
  for (int64_t i = 0; i < extents.rows; ++i, c += c_stride) {
    for_each_vector<double>(extents.columns, [&](int64_t j, auto part) HWY_ATTR {
      store(load(c + j, part) + load(results[i] + j), c + j, part);
    });
  }
}

// Computes the part of one product that has these extents and starts at these addresses.
void multiply_float64_part(const Float64Product& product, const double* a, const double* b,
                           ProductExtents part, double* c) {
  const int64_t c_stride = product.extents.columns;
  for (int64_t i = 0; i < part.rows; ++i) std::fill_n(c + i * c_stride, part.columns, 0.0);
  HWY_ALIGN double panel[kPanelDepth * kPanelWidth];
  for (int64_t k = 0; k < part.depth; k += kPanelDepth) {
    const int64_t depth = std::min(kPanelDepth, part.depth - k);
    for (int64_t column = 0; column < part.columns; column += kPanelWidth) {
      const int64_t columns = std::min(kPanelWidth, part.columns - column);
      for (int64_t i = 0; i < depth; ++i) {
        const double* source =
            b + (k + i) * product.b.row_stride + column * product.b.column_stride;
        GLUEBALL_UNROLL for (int64_t j = 0; j < kPanelWidth; ++j) {
          panel[i * kPanelWidth + j] = j < columns ? source[j * product.b.column_stride] : 0;
        }
      }
      for (int64_t row = 0; row < part.rows; row += kTileRows) {
        add_tile(a + row * product.a.row_stride + k * product.a.column_stride, product.a, panel,
                 {std::min(kTileRows, part.rows - row), columns, depth},
                 c + row * c_stride + column, c_stride);
      }
    }
  }
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(multiply_float64_part);

std::unique_ptr<Kernel> float64_matmul(Float64Product product) {
  return make_kernel([product = std::move(product)](const KernelArguments& arguments) {
    constexpr int64_t kRows = 32 * kTileRows;
    constexpr int64_t kColumns = 128;
    constexpr int64_t kLeastMultiplications = 50'000;
    const ProductExtents& all = product.extents;
    const int64_t down = divide_up(all.rows, kRows);
    const int64_t across = divide_up(all.columns, kColumns);
    const int64_t grain =
        divide_up(kLeastMultiplications,
                  std::min(all.rows, kRows) * std::min(all.columns, kColumns) * all.depth);
    parallel_for(product.a_batch.size() * down * across, grain, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        const int64_t item = part / across / down;
        const int64_t row = part / across % down * kRows;
        const int64_t column = part % across * kColumns;
        HWY_DYNAMIC_DISPATCH(multiply_float64_part)
        (product, arguments.input<double>(0) + product.a_batch[item] + row * product.a.row_stride,
         arguments.input<double>(1) + product.b_batch[item] + column * product.b.column_stride,
         {std::min(kRows, all.rows - row), std::min(kColumns, all.columns - column), all.depth},
         arguments.output<double>() + (item * all.rows + row) * all.columns + column);
      }
    });
  });
}

}  // namespace glueball::cpu
#endif
