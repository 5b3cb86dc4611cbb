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

  // Calls `visit(tap, pixel, read(address))` for each source pixel of each window.
  template <class Read, class Visit>
  HWY_INLINE void sweep(const float* row, const Read& read, const Visit& visit) const {
    const float* next = row + source;
    _Pragma("GCC unroll 32") for (int column = 0; column < kColumns; ++column) {
      if (HWY_UNLIKELY((inside >> column & 1) == 0)) continue;
      const FloatVec x = read(next);
      next += pitch;
      GLUEBALL_UNROLL for (int tap = 0; tap < kWindow; ++tap) {
        const int start = column - tap;
        if (start >= 0 && start % kStride == 0 && start / kStride < kBlock) {
          visit(tap, start / kStride, x);
        }
      }
    }
  }

  int64_t pixels;
  int64_t pitch;
  int64_t target;
  int64_t source;   // of the first column that is inside
  uint32_t inside;  // a bit for each column
};

// An epilogue that `is_simple`, without branches. Sums start from minus the center.
class SimpleEpilogue {
 public:
  explicit SimpleEpilogue(const FloatEpilogue& epilogue)
      : center_(epilogue.center), scale_(epilogue.scale), bias_(epilogue.bias) {
    if (epilogue.activation != FloatEpilogue::Activation::kClip) return;
    low_ = epilogue.low;
    high_ = epilogue.high;
  }

  template <class Part>
  HWY_INLINE FloatVec start(int64_t channel, Part part) const {
    return center_ ? hn::Neg(load(center_ + channel, part)) : zeros();
  }
  template <class Part>
  HWY_INLINE auto finisher(int64_t channel, Part part) const {
    return [scale = scale_ ? load(scale_ + channel, part) : splat(1.0f),
            bias = bias_ ? load(bias_ + channel, part) : zeros(), low = splat(low_),
            high = splat(high_), part](FloatVec sum, float* target)
               HWY_ATTR GLUEBALL_INLINE_LAMBDA {
                 put(clamp(hn::MulAdd(sum, scale, bias), low, high), target, part);
               };
  }

 private:
  const float* center_;
  const float* scale_;
  const float* bias_;
  float low_ = -std::numeric_limits<float>::infinity();
  float high_ = std::numeric_limits<float>::infinity();
};

// Three rows of three weights stay in registers while the window slides, and each source column is
// added to every sum that is still open.
template <int kStride>
HWY_NOINLINE void slide_3x3(const WindowLine& line, const float* weights,
                            const SimpleEpilogue& epilogue, float* target) {
  const int64_t source_pitch = line.source_pitch;
  const int64_t target_pitch = line.target_pitch;
  for_each_part(line.channels, [&](int64_t channel, auto part) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
    FloatVec factors[3][3];
    const float* rows[3];
    GLUEBALL_UNROLL for (int i = 0; i < 3; ++i) {
      rows[i] = line.rows[i].source + channel;
      GLUEBALL_UNROLL for (int j = 0; j < 3; ++j) {
        factors[i][j] = load(weights + line.rows[i].weights + j * kLanes);
      }
    }
    weights += line.vector_weights;

    // Unsigned, so that one comparison finds both edges.
    auto offset = static_cast<uint64_t>(-line.padding * source_pitch);
    const auto edge = static_cast<uint64_t>(line.source_width * source_pitch);
    const auto take_column = [&](const auto& use) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
      if (HWY_LIKELY(offset < edge)) {
        GLUEBALL_UNROLL for (int i = 0; i < 3; ++i) use(load(rows[i] + offset, part), factors[i]);
      }
      offset += source_pitch;
    };
    const FloatVec start = epilogue.start(channel, part);
    const auto finish = epilogue.finisher(channel, part);
    FloatVec oldest = start;
    FloatVec newer = start;
    take_column([&](FloatVec x, const FloatVec* taps)
                    HWY_ATTR GLUEBALL_INLINE_LAMBDA { oldest = hn::MulAdd(x, taps[0], oldest); });
    const auto take_middle = [&]() HWY_ATTR GLUEBALL_INLINE_LAMBDA {
      take_column([&](FloatVec x, const FloatVec* taps) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
        oldest = hn::MulAdd(x, taps[1], oldest);
        if constexpr (kStride == 1) newer = hn::MulAdd(x, taps[0], newer);
      });
    };
    if constexpr (kStride == 1) take_middle();
    float* pixel = target + channel;
    for (int64_t left = line.target_width; left > 0; --left, pixel += target_pitch) {
      if constexpr (kStride == 2) take_middle();
      FloatVec newest = start;
      take_column([&](FloatVec x, const FloatVec* taps) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
        oldest = hn::MulAdd(x, taps[2], oldest);
        if constexpr (kStride == 1) newer = hn::MulAdd(x, taps[1], newer);
        newest = hn::MulAdd(x, taps[0], newest);
      });
      finish(oldest, pixel);
      oldest = kStride == 1 ? newer : newest;
      newer = newest;
    }
  });
}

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
  const bool is_simple = epilogue.is_simple();
  const SimpleEpilogue simple(is_simple ? epilogue : FloatEpilogue());
  if constexpr (kWindow == 3 && !kHasGroups) {
    if (is_simple && line.row_count == 3) {
      slide_3x3<kStride>(line, weights, simple, target);
      if (whole.has_gate()) {
        apply_gate(whole, target, line.target_width, line.channels, EvenRows{pitch});
      }
      return;
    }
  }
  for (int64_t first = 0; first < line.target_width; first += kBlock) {
    const Block<kWindow, kStride> block(line, first);
    const float* own_weights = weights;
    for_each_part(line.channels, [&](int64_t channel, auto part) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
      FloatVec sums[kBlock];
      const FloatVec start = simple.start(channel, part);
      GLUEBALL_UNROLL for (int i = 0; i < kBlock; ++i) sums[i] = start;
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
      if (HWY_UNLIKELY(!is_simple)) {
        FloatVec spilled[kBlock];
        GLUEBALL_UNROLL for (int i = 0; i < kBlock; ++i) spilled[i] = sums[i];
        return finish_slowly(spilled, block.pixels, epilogue, channel,
                             std::min(kLanes, line.channels - channel), target,
                             block.target + channel, pitch);
      }
      const auto finish = simple.finisher(channel, part);
      float* pixel = target + block.target + channel;
      GLUEBALL_UNROLL for (int i = 0; i < kBlock; ++i, pixel += pitch) {
        if (i == block.pixels) break;
        finish(sums[i], pixel);
      }
    });
    if (whole.has_gate()) {
      apply_gate(whole, target + block.target, block.pixels, line.channels, EvenRows{pitch});
    }
  }
}

// The sums for some rows of the window stay in registers along the whole line.
template <int kWindow, int kRows, bool kHasGroups>
HWY_NOINLINE void correlate_rows(const WindowLine& line, const WindowLine::Row* rows,
                                 int64_t stride, const float* gradient, float* weights) {
  const int64_t pitch = line.source_pitch;
  const auto edge = static_cast<uint64_t>(line.source_width * pitch);
  const int64_t group_channels = kHasGroups ? line.group_channels : 1;
  for_each_part(line.channels, [&](int64_t channel, auto part) HWY_ATTR GLUEBALL_INLINE_LAMBDA {
    for (int64_t member = 0; member < group_channels; ++member) {
      const GroupReader<kHasGroups> reader(group_channels, member);
      FloatVec sums[kRows][kWindow];
      const float* sources[kRows];
      GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i) {
        sources[i] = rows[i].source + channel;
        GLUEBALL_UNROLL for (FloatVec& sum : sums[i]) sum = zeros();
      }
      auto corner = static_cast<uint64_t>(-line.padding * pitch);
      for (int64_t x = 0; x < line.target_width; ++x, corner += stride * pitch) {
        const FloatVec factor = load(gradient + x * line.target_pitch + channel, part);
        GLUEBALL_UNROLL for (int tap = 0; tap < kWindow; ++tap) {
          const uint64_t offset = corner + tap * pitch;
          if (HWY_UNLIKELY(offset >= edge)) continue;
          GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i) {
            sums[i][tap] = add_product(sums[i][tap], reader(sources[i] + offset, part), factor);
          }
        }
      }
      GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i) {
        float* taps = weights + rows[i].weights + member * kWindow * kLanes;
        GLUEBALL_UNROLL for (int tap = 0; tap < kWindow; ++tap, taps += kLanes) {
          store(load(taps) + sums[i][tap], taps);
        }
      }
    }
    weights += line.vector_weights;
  });
}

template <int kWindow, int kStride, bool kHasGroups>
void correlate(const WindowLine& line, const float* gradient, float* weights) {
  constexpr int kTogether = 10 / kWindow;  // enough sums to keep the multipliers busy
  int64_t row = 0;
  for (; row + kTogether <= line.row_count; row += kTogether) {
    correlate_rows<kWindow, kTogether, kHasGroups>(line, line.rows + row, kStride, gradient,
                                                   weights);
  }
  for (; row < line.row_count; ++row) {
    correlate_rows<kWindow, 1, kHasGroups>(line, line.rows + row, kStride, gradient, weights);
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
