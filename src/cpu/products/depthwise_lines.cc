#include "cpu/products/depthwise_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/depthwise_lines.cc"
#include <hwy/foreach_target.h>

#include "cpu/products/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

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
    return apply_gate(epilogue, target, run.pixels, run.channels, EvenRows{run.target_step});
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
  static constexpr DepthwiseLines kLines{convolve, correlate};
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
