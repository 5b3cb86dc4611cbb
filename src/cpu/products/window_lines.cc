#include "cpu/products/window_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/window_lines.cc"
#include <hwy/foreach_target.h>

#include "cpu/products/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

constexpr int kBlock = 8;  // target pixels

// Gives each lane one and the same channel of its group.
template <bool kHasGroups>
class GroupReader {
 public:
  HWY_INLINE GroupReader(int64_t group_channels, int64_t channel)
      : lanes_(hn::And(hn::Iota(Tag<int32_t>(), 0), splat(static_cast<int32_t>(-group_channels))) +
               splat(static_cast<int32_t>(channel))) {}

  template <class Part>
  HWY_INLINE FloatVec operator()(const float* source, Part part) const {
    if constexpr (!kHasGroups) return load(source, part);
    return hn::TableLookupLanes(load(source, part), hn::IndicesFromVec(Tag<float>(), lanes_));
  }

 private:
  Vec<int32_t> lanes_;
};

// The target pixels from `first` on, and the columns of the source that they reach.
template <int kWindow, int kStride>
struct Block {
  static constexpr int kColumns = (kBlock - 1) * kStride + kWindow;

  HWY_INLINE Block(const WindowLine& line, int64_t first)
      : pixels(std::min<int64_t>(kBlock, line.target_width - first)),
        pitch(line.source_pitch),
        target(first * line.target_pitch) {
    const int64_t left = first * kStride - line.padding;
    const int64_t reach = (pixels - 1) * kStride + kWindow;
    const int64_t begin = std::clamp<int64_t>(-left, 0, reach);
    const int64_t end = std::clamp(line.source_width - left, begin, reach);
    inside = (1U << end) - (1U << begin);
    source = (left + begin) * pitch;
  }

  // Calls `use(its address)` unless the column is padding. Columns are taken in order.
  template <class Use>
  HWY_INLINE void take(int column, const float*& next, const Use& use) const {
    if (HWY_LIKELY((inside >> column & 1) != 0)) {
      use(next);
      next += pitch;
    }
  }

  // Calls `visit(tap, pixel, read(address))` for each source pixel of each window.
  template <class Read, class Visit>
  HWY_INLINE void sweep(const float* row, const Read& read, const Visit& visit) const {
    const float* next = row + source;
    _Pragma("GCC unroll 32") for (int column = 0; column < kColumns; ++column) {
      take(column, next, [&](const float* address) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
        const FloatVec x = read(address);
        GLUEBALL_UNROLL for (int tap = 0; tap < kWindow; ++tap) {
          const int start = column - tap;
          if (start >= 0 && start % kStride == 0 && start / kStride < kBlock) {
            visit(tap, start / kStride, x);
          }
        }
      });
    }
  }

  int64_t pixels;
  int64_t pitch;
  int64_t target;
  int64_t source;   // of the first column that is inside
  uint32_t inside;  // a bit for each column
};

// Residuals and slopes are rare here, and not worth unrolling.
HWY_NOINLINE void finish_slowly(const FloatVec* sums, int64_t pixels, const FloatEpilogue& epilogue,
                                int64_t channel, int64_t lanes, float* target, int64_t offset,
                                int64_t pitch) {
  const VectorEpilogue vector(epilogue, channel, lanes);
  for (int64_t i = 0; i < pixels; ++i) vector.finish(sums[i], target, offset + i * pitch, lanes);
}

template <int kWindow, int kStride, bool kHasGroups>
void convolve(const WindowLine& line, const float* weights, const FloatEpilogue& whole,
              float* target) {
  const FloatEpilogue epilogue = whole.has_gate() ? whole.without_activation() : whole;
  const int64_t pitch = line.target_pitch;
  const int64_t group_channels = kHasGroups ? line.group_channels : 1;
  for (int64_t first = 0; first < line.target_width; first += kBlock) {
    const Block<kWindow, kStride> block(line, first);
    const float* own_weights = weights;
    for_each_part(line.channels, [&](int64_t channel, auto part) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
      FloatVec sums[kBlock];
      GLUEBALL_UNROLL for (int i = 0; i < kBlock; ++i) sums[i] = zeros();
      for (const WindowLine::Row& row : std::span(line.rows, line.row_count)) {
        const float* taps = own_weights + row.weights;
        for (int64_t member = 0; member < group_channels; ++member, taps += kWindow * kLanes) {
          const GroupReader<kHasGroups> reader(group_channels, member);
          FloatVec factors[kWindow];
          GLUEBALL_UNROLL for (int i = 0; i < kWindow; ++i) factors[i] = load(taps + i * kLanes);
          block.sweep(
              row.source + channel,
              [&](const float* source)
                  HWY_ATTR GLUEBALL_INLINE_LAMBDA { return reader(source, part); },
              [&](int tap, int pixel, FloatVec x) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
                sums[pixel] = add_product(sums[pixel], x, factors[tap]);
              });
        }
      }
      own_weights += line.vector_weights;
      if (HWY_UNLIKELY(!epilogue.is_simple())) {
        FloatVec spilled[kBlock];
        GLUEBALL_UNROLL for (int i = 0; i < kBlock; ++i) spilled[i] = sums[i];
        return finish_slowly(spilled, block.pixels, epilogue, channel,
                             std::min(kLanes, line.channels - channel), target,
                             block.target + channel, pitch);
      }
      const VectorEpilogue vector(epilogue, channel, part);
      GLUEBALL_UNROLL for (int i = 0; i < kBlock; ++i) {
        if (i == block.pixels) break;
        vector.finish_simply(sums[i], target + block.target + channel, i * pitch, part);
      }
    });
    if (whole.has_gate()) {
      apply_gate(whole, target + block.target, block.pixels, line.channels, EvenRows{pitch});
    }
  }
}

template <int kWindow, int kStride, bool kHasGroups>
void correlate(const WindowLine& line, const float* gradient, float* weights) {
  using Pixels = Block<kWindow, kStride>;
  const int64_t pitch = line.target_pitch;
  const int64_t group_channels = kHasGroups ? line.group_channels : 1;
  for (int64_t first = 0; first < line.target_width; first += kBlock) {
    const Pixels block(line, first);
    float* own_weights = weights;
    for_each_part(line.channels, [&](int64_t channel, auto part) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
      for (const WindowLine::Row& row : std::span(line.rows, line.row_count)) {
        float* taps = own_weights + row.weights;
        for (int64_t member = 0; member < group_channels; ++member, taps += kWindow * kLanes) {
          const GroupReader<kHasGroups> reader(group_channels, member);
          const float* next = row.source + channel + block.source;
          const float* factors = gradient + block.target + channel;
          FloatVec columns[Pixels::kColumns];
          FloatVec sums[kWindow];
          GLUEBALL_UNROLL for (int i = 0; i < kWindow; ++i) sums[i] = zeros();
          GLUEBALL_UNROLL for (int pixel = 0; pixel < kBlock; ++pixel, factors += pitch) {
            if (pixel == block.pixels) break;
            const FloatVec factor = load(factors, part);
            GLUEBALL_UNROLL for (int tap = 0; tap < kWindow; ++tap) {
              FloatVec& x = columns[pixel * kStride + tap];
              if (pixel == 0 || tap >= kWindow - kStride) {
                x = zeros();
                block.take(pixel * kStride + tap, next,
                           [&](const float* source)
                               HWY_ATTR GLUEBALL_INLINE_LAMBDA { x = reader(source, part); });
              }
              sums[tap] = hn::MulAdd(x, factor, sums[tap]);
            }
          }
          GLUEBALL_UNROLL for (int i = 0; i < kWindow; ++i) {
            store(load(taps + i * kLanes) + sums[i], taps + i * kLanes);
          }
        }
      }
      own_weights += line.vector_weights;
    });
  }
}

template <int kWindow, int kStride>
void maximize(const WindowLine& line, float* target) {
  const int64_t pitch = line.target_pitch;
  for (int64_t first = 0; first < line.target_width; first += kBlock) {
    const Block<kWindow, kStride> block(line, first);
    for_each_part(line.channels, [&](int64_t channel, auto part) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
      FloatVec best[kBlock];
      GLUEBALL_UNROLL for (FloatVec& x : best) x = splat(std::numeric_limits<float>::lowest());
      for (const WindowLine::Row& row : std::span(line.rows, line.row_count)) {
        block.sweep(
            row.source + channel,
            [&](const float* source) HWY_ATTR GLUEBALL_INLINE_LAMBDA { return load(source, part); },
            [&](int /*tap*/, int pixel, FloatVec x) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
              best[pixel] = hn::IfThenElse(hn::IsNaN(x), x, at_least(best[pixel], x));
            });
      }
      GLUEBALL_UNROLL for (int i = 0; i < kBlock; ++i) {
        if (i == block.pixels) break;
        put(best[i], target + block.target + channel + i * pitch, part);
      }
    });
  }
}

void sum_pixels(const float* first, int64_t pixels, int64_t pitch, int64_t channels, float* sums) {
  for_each_vector(channels, [&](int64_t channel, auto part) HWY_ATTR {
    FloatVec even = zeros();
    FloatVec odd = pixels % 2 == 0 ? zeros() : load(first + (pixels - 1) * pitch + channel, part);
    for (int64_t i = 1; i < pixels; i += 2) {
      even += load(first + (i - 1) * pitch + channel, part);
      odd += load(first + i * pitch + channel, part);
    }
    put(even + odd, sums + channel, part);
  });
}

template <int kWindow, int kStride, bool kHasGroups = false>
constexpr WindowLoops kProducts{convolve<kWindow, kStride, kHasGroups>,
                                correlate<kWindow, kStride, kHasGroups>, nullptr};

WindowLoops find_window_loops(int64_t window, int64_t stride, bool has_groups) {
  if (stride > 2) return {};
  const bool has_stride = stride == 2;
  if (has_groups) {
    if constexpr (kLanes > 1) {
      if (window == 3) return has_stride ? kProducts<3, 2, true> : kProducts<3, 1, true>;
    }
    return {};
  }
  if (window == 2 && has_stride) return {nullptr, nullptr, maximize<2, 2>};
  if (window == 3 && has_stride) {
    return {kProducts<3, 2>.convolve, kProducts<3, 2>.correlate, maximize<3, 2>};
  }
  if (window == 3) return kProducts<3, 1>;
  if (window == 5) return has_stride ? kProducts<5, 2> : kProducts<5, 1>;
  return window == 7 && !has_stride ? kProducts<7, 1> : WindowLoops{};
}

SumPixels find_pixel_summer() { return sum_pixels; }

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(find_window_loops);
WindowLoops window_loops(int64_t window, int64_t stride, bool has_groups) {
  return HWY_DYNAMIC_DISPATCH(find_window_loops)(window, stride, has_groups);
}

HWY_EXPORT(find_pixel_summer);
SumPixels pixel_summer() { return HWY_DYNAMIC_DISPATCH(find_pixel_summer)(); }

}  // namespace glueball::cpu
#endif
