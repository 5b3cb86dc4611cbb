// What Winograd's transforms in float32 and in bfloat16 share, compiled once for each target.
#if defined(GLUEBALL_CPU_PRODUCTS_WINOGRAD_SQUARES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_PRODUCTS_WINOGRAD_SQUARES_INL_H
#undef GLUEBALL_CPU_PRODUCTS_WINOGRAD_SQUARES_INL_H
#else
#define GLUEBALL_CPU_PRODUCTS_WINOGRAD_SQUARES_INL_H
#endif

#include <limits>

#include "cpu/products/vectors-inl.h"
#include "cpu/products/winograd_transforms.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

// x + factor * y.
HWY_INLINE FloatVec plus(FloatVec x, float factor, FloatVec y) {
  return hn::MulAdd(splat(factor), y, x);
}
HWY_INLINE FloatVec minus(FloatVec x, float factor, FloatVec y) {
  return hn::NegMulAdd(splat(factor), y, x);
}

// Each rule multiplies a column by one of the matrices. These interpolate at 0, 1, -1 and infinity.
struct RulesOf2 {
  static HWY_INLINE void of_patch(const FloatVec* x, FloatVec* y) {
    y[0] = x[0] - x[2];
    y[1] = x[1] + x[2];
    y[2] = x[2] - x[1];
    y[3] = x[3] - x[1];
  }
  static HWY_INLINE void of_window(const FloatVec* x, FloatVec* y) {
    const FloatVec even = (x[0] + x[2]) * splat(0.5f);
    y[0] = x[0];
    y[1] = plus(even, 0.5f, x[1]);
    y[2] = minus(even, 0.5f, x[1]);
    y[3] = x[2];
  }
  static HWY_INLINE void to_window(const FloatVec* x, FloatVec* y) {
    const FloatVec sum = x[1] + x[2];
    y[0] = plus(x[0], 0.5f, sum);
    y[1] = (x[1] - x[2]) * splat(0.5f);
    y[2] = plus(x[3], 0.5f, sum);
  }
  static HWY_INLINE void of_tile(const FloatVec* x, FloatVec* y) {
    y[0] = x[0];
    y[1] = x[0] + x[1];
    y[2] = x[0] - x[1];
    y[3] = x[1];
  }
  static HWY_INLINE void to_tile(const FloatVec* x, FloatVec* y) {
    y[0] = x[0] + x[1] + x[2];
    y[1] = x[1] - x[2] + x[3];
  }
};

// Applies a rule down the columns of a square and then along its rows.
template <int kFrom, int kTo, auto kRule, class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  FloatVec halfway[kTo][kFrom];
  FloatVec x[kFrom];
  FloatVec y[kTo];
  GLUEBALL_UNROLL for (int j = 0; j < kFrom; ++j) {
    GLUEBALL_UNROLL for (int i = 0; i < kFrom; ++i) x[i] = read(i * kFrom + j);
    kRule(x, y);
    GLUEBALL_UNROLL for (int i = 0; i < kTo; ++i) halfway[i][j] = y[i];
  }
  GLUEBALL_UNROLL for (int i = 0; i < kTo; ++i) {
    kRule(halfway[i], y);
    GLUEBALL_UNROLL for (int j = 0; j < kTo; ++j) write(i * kTo + j, y[j]);
  }
}

// The offsets of the pixels in a square, for one tile after another. Those outside are negative.
template <int kTile, int kSide>
class Squares {
 public:
  Squares(const TileGrid& grid, int64_t first)
      : grid_(grid),
        across_(first % grid.across.tiles),
        down_(first / grid.across.tiles % grid.down.tiles),
        image_(first / grid.across.tiles / grid.down.tiles) {}

  // How far the next square usually lies from this one, for prefetching.
  int64_t usual_step() const { return grid_.across.start(1, kTile) - grid_.across.first; }

  const int64_t* next() {
    const int64_t top = grid_.down.start(down_, kTile);
    const int64_t left = grid_.across.start(across_, kTile);
    constexpr int64_t kOutside = std::numeric_limits<int64_t>::min() / 2;
    int64_t columns[kSide];
    GLUEBALL_UNROLL for (int j = 0; j < kSide; ++j) {
      const int64_t x = left + j * grid_.across.dilation;
      columns[j] = grid_.across.holds(x) ? x * grid_.pitch : kOutside;
    }
    const int64_t line_floats = grid_.across.extent * grid_.pitch;
    for (int i = 0; i < kSide; ++i) {
      const int64_t y = top + i * grid_.down.dilation;
      const int64_t line =
          grid_.down.holds(y) ? (image_ * grid_.down.extent + y) * line_floats : kOutside;
      GLUEBALL_UNROLL for (int j = 0; j < kSide; ++j) offsets_[i * kSide + j] = line + columns[j];
    }
    if (++across_ == grid_.across.tiles) {
      across_ = 0;
      if (++down_ == grid_.down.tiles) {
        down_ = 0;
        ++image_;
      }
    }
    return offsets_;
  }

 private:
  TileGrid grid_;
  int64_t across_;
  int64_t down_;
  int64_t image_;
  int64_t offsets_[kSide * kSide];
};

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
