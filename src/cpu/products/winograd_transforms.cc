#include "cpu/products/winograd_transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/winograd_transforms.cc"
#include <hwy/foreach_target.h>

#include "cpu/products/winograd_guard-inl.h"
#include "cpu/products/winograd_squares-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

struct TileOf2 : RulesOf2 {
  static constexpr int kTile = 2;
  static constexpr float kRescale = 1;
  static constexpr Reliance kOfTile = {};
  static constexpr Reliance kOfWindow = {};
};

// At 0, 1, -1, 2, -2 and infinity. G is 3/4 of the usual one, and `kRescale` makes up for that on
// both axes. It rounds so little that it turns 9/16 of an integer into that integer.
struct TileOf4 {
  static constexpr int kTile = 4;
  static constexpr float kRescale = 16.0f / 9;
  static constexpr Reliance kOfTile = {.heavy_points = 0b011000, .light = 4.0f / 3, .ratio = 8};
  static constexpr Reliance kOfWindow = {.heavy_points = 0b100000, .light = 2.0f / 9, .ratio = 6};

  static HWY_INLINE void of_patch(const FloatVec* x, FloatVec* y) {
    const FloatVec even1 = minus(x[4], 4, x[2]);
    const FloatVec odd1 = minus(x[3], 4, x[1]);
    const FloatVec even2 = x[4] - x[2];
    const FloatVec odd2 = x[3] - x[1];
    y[0] = plus(even2, 4, x[0] - x[2]);
    y[1] = even1 + odd1;
    y[2] = even1 - odd1;
    y[3] = plus(even2, 2, odd2);
    y[4] = minus(even2, 2, odd2);
    y[5] = minus(x[5] - x[3], 4, odd2);
  }
  static HWY_INLINE void of_window(const FloatVec* x, FloatVec* y) {
    const FloatVec even1 = (x[0] + x[2]) * splat(-1.0f / 8);
    const FloatVec even2 = plus(x[0], 4, x[2]) * splat(1.0f / 32);
    y[0] = x[0] * splat(3.0f / 16);
    y[1] = minus(even1, 1.0f / 8, x[1]);
    y[2] = plus(even1, 1.0f / 8, x[1]);
    y[3] = plus(even2, 1.0f / 16, x[1]);
    y[4] = minus(even2, 1.0f / 16, x[1]);
    y[5] = x[2] * splat(3.0f / 4);
  }
  static HWY_INLINE void to_window(const FloatVec* x, FloatVec* y) {
    const FloatVec sum1 = x[1] + x[2];
    const FloatVec sum2 = x[3] + x[4];
    y[0] = plus(minus(x[0] * splat(3.0f / 16), 1.0f / 8, sum1), 1.0f / 32, sum2);
    y[1] = minus((x[3] - x[4]) * splat(1.0f / 16), 1.0f / 8, x[1] - x[2]);
    y[2] = plus(x[5] * splat(3.0f / 4), 1.0f / 8, sum2 - sum1);
  }
  static HWY_INLINE void of_tile(const FloatVec* x, FloatVec* y) {
    const FloatVec even1 = x[0] + x[2];
    const FloatVec odd1 = x[1] + x[3];
    const FloatVec even2 = plus(x[0], 4, x[2]);
    const FloatVec odd2 = plus(x[1], 4, x[3]);
    y[0] = x[0];
    y[1] = even1 + odd1;
    y[2] = even1 - odd1;
    y[3] = plus(even2, 2, odd2);
    y[4] = minus(even2, 2, odd2);
    y[5] = x[3];
  }
  static HWY_INLINE void to_tile(const FloatVec* x, FloatVec* y) {
    const FloatVec sum1 = x[1] + x[2];
    const FloatVec difference1 = x[1] - x[2];
    const FloatVec sum2 = x[3] + x[4];
    const FloatVec difference2 = x[3] - x[4];
    y[0] = x[0] + sum1 + sum2;
    y[1] = plus(difference1, 2, difference2);
    y[2] = plus(sum1, 4, sum2);
    y[3] = plus(difference1 + x[5], 8, difference2);
  }
};

template <int kTile, int kSide, auto kRule>
void of_image(const float* images, int64_t channels, const TileGrid& grid, int64_t first,
              int64_t count, const Points& points) {
  Squares<kTile, kSide> squares(grid, first);
  const int64_t to_next_tile = squares.usual_step() * grid.pitch;
  const int64_t stride = points.point_stride;
  for (int64_t tile = 0; tile < count; ++tile) {
    const int64_t* offsets = squares.next();
    for_each_part(channels, [&](int64_t c, auto part) HWY_ATTR {
      const float* source = images + c;
      float* target = points.data + tile * points.item_stride + c;
      transform_square<kSide, kTile + 2, kRule>(
          [&](int i) HWY_ATTR {
            if (offsets[i] < 0) return zeros();
            if (i % kSide >= kSide - kTile) __builtin_prefetch(source + offsets[i] + to_next_tile);
            return load(source + offsets[i], part);
          },
          [&](int /*i*/, FloatVec x)
              HWY_ATTR { store(x, std::exchange(target, target + stride)); });
    });
  }
}

// A bit for each pixel of a tile whose window holds only zeros.
template <int kTile>
HWY_NOINLINE int32_t find_blanks(const float* images, const TileGrid& grid, int64_t tile) {
  constexpr int kSide = kTile + 2;
  Squares<kTile, kSide> squares(grid, tile);
  const int64_t* offsets = squares.next();
  uint64_t occupied = 0;
  for (int i = 0; i < kSide * kSide; ++i) {
    if (offsets[i] < 0) continue;
    FloatVec any = zeros();
    for_each_vector(grid.channels, [&](int64_t c, auto part) HWY_ATTR {
      any = hn::Or(any, load(images + offsets[i] + c, part));
    });
    const bool is_blank = hn::AllTrue(Tag<float>(), any == zeros());
    occupied |= static_cast<uint64_t>(!is_blank) << i;
  }
  constexpr uint64_t kFirstWindow = 0b111 | 0b111 << kSide | 0b111 << 2 * kSide;
  int32_t blanks = 0;
  for (int i = 0; i < kTile * kTile; ++i) {
    blanks |= int32_t{(occupied & kFirstWindow << (i / kTile * kSide + i % kTile)) == 0} << i;
  }
  return blanks;
}

// Transforms one vector of points into a square of results, and returns the points' peak.
template <class Rules, int kSide, auto kRule, const Reliance& kReliance>
HWY_INLINE FloatVec from_points(const float* points, int64_t stride, FloatVec* results) {
  PointPeak<Rules::kTile + 2, kReliance> peak;
  transform_square<Rules::kTile + 2, kSide, kRule>(
      [&](int i) HWY_ATTR { return peak.see(i, load(points + i * stride)); },
      [&](int i, FloatVec x)
          HWY_ATTR { results[i] = Rules::kRescale == 1 ? x : x * splat(Rules::kRescale); });
  return peak.value();
}

template <class Rules>
int64_t to_tiles(const Points& points, int64_t channels, const TileGrid& grid, int64_t first,
                 int64_t count, const TileGuard& guard, const FloatEpilogue& epilogue,
                 float* images) {
  constexpr int kTile = Rules::kTile;
  constexpr int kPixels = kTile * kTile;
  Squares<kTile, kTile> squares(grid, first);
  const float* next_tile =
      (epilogue.residual ? epilogue.residual : images) + squares.usual_step() * grid.pitch;
  const int64_t stride = points.point_stride;
  Doubt* doubt = guard.doubts;
  for (int64_t tile = 0; tile < count; ++tile) {
    const int64_t* offsets = squares.next();
    const auto blanks = [&guard, first, tile]() HWY_ATTR {
      int32_t& found = guard.blanks[tile];
      if (found == TileGuard::kUnknown) {
        found = find_blanks<kTile>(guard.source, *guard.patches, first + tile);
      }
      return static_cast<unsigned>(found);
    };
    TileJudge<kTile, decltype(blanks)> judge(guard.additions, offsets, blanks);
    for_each_part(channels, [&](int64_t c, auto part) HWY_ATTR {
      float* source = points.data + tile * points.item_stride + c;
      FloatVec sums[kPixels];
      const FloatVec peak =
          from_points<Rules, kTile, Rules::to_tile, Rules::kOfTile>(source, stride, sums);
      const unsigned doubtful = judge.doubtful_pixels(sums, peak, c, part);
      const VectorEpilogue vector(epilogue, c, part);
      if (doubtful == 0 && epilogue.is_simple()) {
        GLUEBALL_UNROLL for (int i = 0; i < kPixels; ++i) {
          const int64_t offset = offsets[i];
          if (offset < 0) continue;
          __builtin_prefetch(next_tile + c + offset);
          vector.finish_simply(sums[i], images + c, offset, part);
        }
        return;
      }
      for (int i = 0; i < kPixels; ++i) {
        if (offsets[i] < 0) continue;
        __builtin_prefetch(next_tile + offsets[i] + c);
        if (HWY_UNLIKELY((doubtful >> i & 1) != 0)) {
          store(sums[i], source + i * stride);
        } else {
          vector.finish(sums[i], images, offsets[i] + c, part);
        }
      }
    });
    doubt = judge.list_doubts(tile * points.item_stride, stride, doubt);
  }
  return doubt - guard.doubts;
}

template <class Rules>
void of_windows(const float* windows, int64_t count, int64_t width, const Points& points) {
  const int64_t stride = points.point_stride;
  for (int64_t item = 0; item < count; ++item, windows += 9 * width) {
    for (int64_t c = 0; c < width; c += kLanes) {
      float* target = points.data + item * points.item_stride + c;
      transform_square<3, Rules::kTile + 2, Rules::of_window>(
          [&](int i) HWY_ATTR { return load(windows + i * width + c); },
          [&](int /*i*/, FloatVec x)
              HWY_ATTR { store(x, std::exchange(target, target + stride)); });
    }
  }
}

template <class Rules>
void to_windows(const Points& points, const WindowSums& shared_sums, bool is_first) {
  const WindowSums sums = shared_sums;  // so that stores cannot alias it
  const float* source = points.data;
  const int64_t stride = points.point_stride;
  for (int64_t c = 0; c < sums.width; c += kLanes) {
    FloatVec rows[WindowSums::kRows];
    const FloatVec peak =
        from_points<Rules, 3, Rules::to_window, Rules::kOfWindow>(source + c, stride, rows);
    rows[WindowSums::kMargin] = window_margin(rows, peak, sums.additions);
    rows[WindowSums::kPeak] = peak;
    GLUEBALL_UNROLL for (int i = 0; i < WindowSums::kRows; ++i) {
      float* total = sums.data + i * sums.width + c;
      if (!is_first) {
        rows[i] = i == WindowSums::kPeak ? hn::Max(rows[i], load(total)) : rows[i] + load(total);
      }
      store(rows[i], total);
    }
  }
}

template <class Rules>
constexpr WinogradTransforms kTransforms{of_image<Rules::kTile, Rules::kTile + 2, Rules::of_patch>,
                                         of_image<Rules::kTile, Rules::kTile, Rules::of_tile>,
                                         to_tiles<Rules>,
                                         of_windows<Rules>,
                                         to_windows<Rules>,
                                         clear_doubtful_taps};

const WinogradTransforms* find_winograd_transforms(int tile) {
  return tile == 2 ? &kTransforms<TileOf2> : &kTransforms<TileOf4>;
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(find_winograd_transforms);
const WinogradTransforms& winograd_transforms(int tile) {
  return *HWY_DYNAMIC_DISPATCH(find_winograd_transforms)(tile);
}

}  // namespace glueball::cpu
#endif
