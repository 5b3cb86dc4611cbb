#include "cpu/products/depthwise_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/depthwise_lines.cc"
#include <hwy/foreach_target.h>

#include "cpu/products/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

// The weights stay in registers while the window slides, and each source column is read once, to be
// added to every sum that is still open.
template <int kStep, bool kIsSimple, class Part>
HWY_INLINE void slide_3x3(const Line3x3& line, const FloatEpilogue& epilogue, int64_t channel,
                          Part part) {
  alignas(64) static constexpr float kZeros[kLanes] = {};
  FloatVec weights[9];
  GLUEBALL_UNROLL for (int i = 0; i < 9; ++i) {
    weights[i] = load(line.weights + i * line.tap_stride + channel);
  }
  const float* sources[3];
  int64_t strides[3];
  GLUEBALL_UNROLL for (int i = 0; i < 3; ++i) {
    sources[i] = line.sources[i] ? line.sources[i] + channel : kZeros;
    strides[i] = line.sources[i] ? line.source_stride : 0;
  }

  FloatVec column[3];
  auto x = static_cast<uint64_t>(-line.padding);  // so that one comparison finds both edges
  const auto width = static_cast<uint64_t>(line.source_width);
  const auto read_column = [&]() HWY_ATTR {
    if (HWY_LIKELY(x++ < width)) {
      GLUEBALL_UNROLL for (int i = 0; i < 3; ++i) {
        column[i] = load(sources[i], part);
        sources[i] += strides[i];
      }
    } else {
      column[0] = column[1] = column[2] = zeros();
    }
  };
  const auto add_column = [&](int tap, FloatVec sum) HWY_ATTR {
    GLUEBALL_UNROLL for (int i = 0; i < 3; ++i) sum =
        hn::MulAdd(column[i], weights[3 * i + tap], sum);
    return sum;
  };

  read_column();
  FloatVec newest = add_column(0, zeros());
  [[maybe_unused]] FloatVec oldest = newest;
  if constexpr (kStep == 1) {
    read_column();
    oldest = add_column(1, newest);
    newest = add_column(0, zeros());
  }
  const VectorEpilogue vector(epilogue, channel, part);
  float* target = line.target;
  const int64_t stride = line.target_stride;
  const int64_t end = channel + line.target_width * stride;
  for (int64_t offset = channel; offset != end; offset += stride) {
    if constexpr (kStep == 2) {
      read_column();
      oldest = add_column(1, newest);
    }
    read_column();
    const FloatVec sum = add_column(2, oldest);
    if constexpr (kStep == 1) oldest = add_column(1, newest);
    newest = add_column(0, zeros());
    if constexpr (kIsSimple) {
      vector.finish_simply(sum, target, offset, part);
    } else {
      vector.finish(sum, target, offset, part);
    }
  }
}

template <int kStep, bool kIsSimple>
void slide_line(const Line3x3& line, const FloatEpilogue& epilogue) {
  for_each_vector(line.channels, [&](int64_t channel, auto part) HWY_ATTR {
    slide_3x3<kStep, kIsSimple>(line, epilogue, channel, part);
  });
}

HWY_INLINE void gate_pixels(const FloatEpilogue& epilogue, float* target, int64_t pixels,
                            int64_t stride, int64_t channels) {
  apply_gate(epilogue, target, pixels, channels,
             [stride](int64_t pixel) { return pixel * stride; });
}

void convolve_3x3(const Line3x3& line, const FloatEpilogue& epilogue) {
  if (epilogue.has_gate()) {
    convolve_3x3(line, epilogue.without_activation());
    return gate_pixels(epilogue, line.target, line.target_width, line.target_stride, line.channels);
  }
  if (line.step == 1) {
    (epilogue.is_simple() ? slide_line<1, true> : slide_line<1, false>)(line, epilogue);
  } else {
    (epilogue.is_simple() ? slide_line<2, true> : slide_line<2, false>)(line, epilogue);
  }
}

template <int kPixels, class Part>
HWY_INLINE void convolve_pixels(const PixelRun& run, const float* source, const float* weights,
                                const VectorEpilogue& epilogue, float* target, int64_t offset,
                                Part part) {
  FloatVec sums[kPixels];
  GLUEBALL_UNROLL for (int i = 0; i < kPixels; ++i) sums[i] = zeros();
  for (const PixelRun::Link& link : run.links) {
    const FloatVec weight = load(weights + link.weight);
    GLUEBALL_UNROLL for (int i = 0; i < kPixels; ++i) {
      sums[i] = hn::MulAdd(load(source + link.source + i * run.source_step, part), weight, sums[i]);
    }
  }
  GLUEBALL_UNROLL for (int i = 0; i < kPixels; ++i) {
    epilogue.finish(sums[i], target, offset + i * run.target_step, part);
  }
}

void convolve(const PixelRun& shared_run, const float* source, const float* weights,
              const FloatEpilogue& epilogue, float* target) {
  const PixelRun run = shared_run;  // so that stores cannot alias it
  if (epilogue.has_gate()) {
    convolve(run, source, weights, epilogue.without_activation(), target);
    return gate_pixels(epilogue, target, run.pixels, run.target_step, run.channels);
  }
  for_each_vector(run.channels, [&](int64_t channel, auto part) HWY_ATTR {
    const VectorEpilogue vector(epilogue, channel, part);
    int64_t pixel = 0;
    const auto advance_by = [&](auto count) HWY_ATTR {
      for (; pixel + count <= run.pixels; pixel += count) {
        convolve_pixels<count>(run, source + pixel * run.source_step + channel, weights + channel,
                               vector, target, pixel * run.target_step + channel, part);
      }
    };
    advance_by(std::integral_constant<int, 6>());
    advance_by(std::integral_constant<int, 3>());
    advance_by(std::integral_constant<int, 1>());
  });
}

void correlate(const PixelRun& run, const float* source, const float* target, float* weights) {
  constexpr size_t kTogether = 3;
  const size_t links = run.links.size();
  for_each_vector(run.channels, [&](int64_t channel, auto part) HWY_ATTR {
    for (size_t first = 0; first < links; first += kTogether) {
      const float* sources[kTogether];
      FloatVec sums[kTogether];
      GLUEBALL_UNROLL for (size_t i = 0; i < kTogether; ++i) {
        sources[i] = source + run.links[std::min(first + i, links - 1)].source + channel;
        sums[i] = zeros();
      }
      for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
        const FloatVec gradient = load(target + pixel * run.target_step + channel, part);
        GLUEBALL_UNROLL for (size_t i = 0; i < kTogether; ++i) {
          sums[i] = hn::MulAdd(load(sources[i] + pixel * run.source_step, part), gradient, sums[i]);
        }
      }
      GLUEBALL_UNROLL for (size_t i = 0; i < kTogether; ++i) {
        if (first + i >= links) break;
        float* total = weights + run.links[first + i].weight + channel;
        store(load(total) + sums[i], total);
      }
    }
  });
}

const DepthwiseLines* find_depthwise_lines() {
  static constexpr DepthwiseLines kLines{convolve_3x3, convolve, correlate};
  return &kLines;
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(find_depthwise_lines);
const DepthwiseLines& depthwise_lines() { return *HWY_DYNAMIC_DISPATCH(find_depthwise_lines)(); }

}  // namespace glueball::cpu
#endif
