// Pooling from codes to codes.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/axes.h"
#include "core/specs/quantization.h"
#include "core/thread_pool.h"
#include "cpu/codes.h"
#include "cpu/registry.h"
#include "cpu/simd.h"

#ifndef GLUEBALL_CPU_INTEGER_POOLING_ONCE
#define GLUEBALL_CPU_INTEGER_POOLING_ONCE
namespace glueball::cpu {
namespace {

// The pixels of a window that lie in the image, and how many count for a mean.
struct Extent {
  int64_t first;
  int64_t count;
  int64_t counted;
};

struct PoolAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t margin = 0;  // of the padding, which counts for a mean

  Extent at(int64_t position) const {
    const int64_t start = position * stride - padding;
    const int64_t first = std::max<int64_t>(start, 0);
    return {first, std::min(start + window, input) - first,
            std::min(start + window, input + margin) - std::max(start, -margin)};
  }
};

// Every image is taken as 3-D.
struct PoolProblem {
  std::array<PoolAxis, 3> axes;
  int64_t channels;
  bool divides;
  std::pair<float, float> range;
};

// Computes a range of the lines of all images.
using PoolLines = void (*)(const PoolProblem&, const KernelArguments&, float factor, int64_t first,
                           int64_t end);

}  // namespace
}  // namespace glueball::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/integer_pooling.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

// The share of a part that falls to one vector of `T`.
template <class T, class Part>
HWY_INLINE Part part_of(Part part, [[maybe_unused]] int64_t vector) {
  if constexpr (std::is_same_v<Part, Whole>) {
    return part;
  } else {
    return std::clamp<int64_t>(part - vector * kLanesOf<T>, 0, kLanesOf<T>);
  }
}

// These take four vectors' worth of channels from each pixel of a window.

template <class Code>
class Maximum {
 public:
  using Source = Code;

  HWY_INLINE Maximum() {
    GLUEBALL_UNROLL for (Vec<Code>& best : best_) best = splat(std::numeric_limits<Code>::min());
  }
  template <class Part>
  HWY_INLINE void add(const Code* codes, Part part) {
    GLUEBALL_UNROLL for (int64_t i = 0; i < kCount; ++i) {
      best_[i] = hn::Max(
          best_[i], load_lanes(Tag<Code>(), codes + i * kLanesOf<Code>, part_of<Code>(part, i)));
    }
  }
  template <class Part>
  HWY_INLINE void copy(Code* target, Part part) const {
    GLUEBALL_UNROLL for (int64_t i = 0; i < kCount; ++i) {
      store_lanes(best_[i], Tag<Code>(), target + i * kLanesOf<Code>, part_of<Code>(part, i));
    }
  }
  HWY_INLINE void finish(float /*divisor*/, FloatVec (&values)[4]) const {
    Code codes[4 * kLanes];
    GLUEBALL_UNROLL for (int64_t i = 0; i < kCount; ++i)
        store(best_[i], codes + i * kLanesOf<Code>);
    GLUEBALL_UNROLL for (int64_t i = 0; i < 4; ++i) values[i] = load_real(codes + i * kLanes);
  }

 private:
  static constexpr int64_t kCount = 4 * kLanes / kLanesOf<Code>;
  Vec<Code> best_[kCount];
};

template <class Code, class Sum>
class Total {
 public:
  using Source = Code;

  HWY_INLINE Total() { GLUEBALL_UNROLL for (Vec<Sum>& sum : sums_) sum = splat(Sum{0}); }
  template <class Part>
  HWY_INLINE void add(const Code* codes, Part part) {
    const hn::Rebind<Code, Tag<Sum>> tag;
    GLUEBALL_UNROLL for (int64_t i = 0; i < kCount; ++i) {
      sums_[i] += hn::PromoteTo(Tag<Sum>(),
                                load_lanes(tag, codes + i * kLanesOf<Sum>, part_of<Sum>(part, i)));
    }
  }
  HWY_INLINE void finish(float divisor, FloatVec (&values)[4]) const {
    Sum sums[4 * kLanes];
    GLUEBALL_UNROLL for (int64_t i = 0; i < kCount; ++i) store(sums_[i], sums + i * kLanesOf<Sum>);
    GLUEBALL_UNROLL for (int64_t i = 0; i < 4; ++i) {
      values[i] = load_real(sums + i * kLanes) / splat(divisor);
    }
  }

 private:
  static constexpr int64_t kCount = 4 * kLanes / kLanesOf<Sum>;
  Vec<Sum> sums_[kCount];
};

template <class Code>
using SmallTotal = Total<Code, int16_t>;
template <class Code>
using LargeTotal = Total<Code, int32_t>;

template <class Accumulator, class Target>
void pool_lines(const PoolProblem& given, const KernelArguments& arguments, float factor,
                int64_t first, int64_t end) {
  using Source = typename Accumulator::Source;
  const PoolProblem problem = given;  // so that stores cannot alias it
  const PoolAxis &deep = problem.axes[0], &down = problem.axes[1], &along = problem.axes[2];
  const int64_t channels = problem.channels;
  const int64_t line_stride = along.input * channels;
  const int64_t plane_stride = down.input * line_stride;
  const CodeWriter<Target> writer(problem.range.first, problem.range.second);
  Target* target = arguments.output<Target>() + first * along.output * channels;
  for (int64_t line = first; line < end; ++line) {
    const int64_t plane = line / down.output;
    const Extent z = deep.at(plane % deep.output);
    const Extent y = down.at(line % down.output);
    const Source* lines = arguments.input<Source>(0) + y.first * line_stride +
                          (plane / deep.output * deep.input + z.first) * plane_stride;
    for (int64_t position = 0; position < along.output; ++position, target += channels) {
      const Extent x = along.at(position);
      const auto divisor =
          static_cast<float>(problem.divides ? z.counted * y.counted * x.counted : 1);
      for_each_four(0, channels, [&](int64_t channel, auto part) HWY_ATTR {
        Accumulator accumulator;
        const Source* corner = lines + x.first * channels + channel;
        for (int64_t i = 0; i < z.count; ++i, corner += plane_stride) {
          if (y.count == 3 && x.count == 3) {
            GLUEBALL_UNROLL for (int64_t tap = 0; tap < 9; ++tap) {
              accumulator.add(corner + tap / 3 * line_stride + tap % 3 * channels, part);
            }
            continue;
          }
          for (int64_t j = 0; j < y.count; ++j) {
            for (int64_t k = 0; k < x.count; ++k) {
              accumulator.add(corner + j * line_stride + k * channels, part);
            }
          }
        }
        if constexpr (std::is_same_v<Accumulator, Maximum<Target>>) {
          if (factor == 1) return accumulator.copy(target + channel, part);
        }
        FloatVec values[4];
        accumulator.finish(divisor, values);
        GLUEBALL_UNROLL for (FloatVec& value : values) value = writer.tame(value * splat(factor));
        writer.write_row(values, target + channel, part);
      });
    }
  }
}

template <template <class> class Accumulator>
PoolLines pool_lines_for(DType source, DType target) {
  if (source == DType::kInt8) {
    return target == DType::kInt8 ? pool_lines<Accumulator<int8_t>, int8_t>
                                  : pool_lines<Accumulator<int8_t>, uint8_t>;
  }
  return target == DType::kInt8 ? pool_lines<Accumulator<uint8_t>, int8_t>
                                : pool_lines<Accumulator<uint8_t>, uint8_t>;
}

PoolLines find_pool_lines(bool is_maximum, int64_t taps, DType source, DType target) {
  if (is_maximum) return pool_lines_for<Maximum>(source, target);
  return taps * 255 <= std::numeric_limits<int16_t>::max()
             ? pool_lines_for<SmallTotal>(source, target)
             : pool_lines_for<LargeTotal>(source, target);
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(find_pool_lines);

using PoolKind = spec::Pool::Kind;

PoolProblem problem_of(const spec::IntegerPool& spec, const Shape& image) {
  const spec::Windows& windows = spec.windows;
  PoolProblem problem{.channels = image[1],
                      .divides = spec.kind != PoolKind::kSum,
                      .range = range_of_codes(spec.codes)};
  const size_t count = windows.extent.size();
  for (size_t i = 0; i < count; ++i) {
    problem.axes[problem.axes.size() - count + i] = {
        image[i + 2],       windows.count[i],
        windows.extent[i],  windows.stride[i],
        windows.padding[i], spec.kind == PoolKind::kMean ? windows.padding[i] : 0};
  }
  return problem;
}

bool supports(const spec::IntegerPool& spec, const KernelRequest& request) {
  constexpr int64_t kMostTaps = (int64_t{1} << 31) / 256;
  if (spec.windows.extent.size() > 3 || element_count(spec.windows.extent) > kMostTaps)
    return false;
  const PoolProblem problem = problem_of(spec, request.input(0).shape);
  return std::all_of(problem.axes.begin(), problem.axes.end(), [](const PoolAxis& axis) {
    return axis.at(0).count > 0 && axis.at(axis.output - 1).count > 0;
  });
}

std::unique_ptr<Kernel> prepare(const spec::IntegerPool& spec, const KernelRequest& request) {
  constexpr int64_t kCodesPerTask = 128 << 10;
  const Layout& image = request.input(0);
  const PoolProblem problem = problem_of(spec, image.shape);
  const PoolLines function = HWY_DYNAMIC_DISPATCH(find_pool_lines)(
      spec.kind == PoolKind::kMax, element_count(spec.windows.extent), image.dtype, spec.codes);
  const int64_t line_codes = problem.axes[2].output * problem.channels;
  const int64_t lines = request.output().size() / line_codes;
  const int64_t grain = kCodesPerTask / line_codes / element_count(spec.windows.extent);
  return make_kernel([=](const KernelArguments& arguments) {
    float factor = *arguments.input<float>(1) * *arguments.input<float>(2);
    // A scale and its rounded reciprocal must not decide which way means of a half go.
    if (std::abs(factor - 1) < 0x1p-22f) factor = 1;
    parallel_for(lines, grain, [&](int64_t first, int64_t end) {
      function(problem, arguments, factor, first, end);
    });
  });
}

const Registration<spec::IntegerPool> kIntegerPool(prepare, supports);

}  // namespace
}  // namespace glueball::cpu
#endif
