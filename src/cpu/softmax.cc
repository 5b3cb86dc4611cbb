// Softmax along any axis of a dense array. If the axis is the fastest, vectors lie along it, and
// otherwise each lane has a line of its own.
#include <algorithm>
#include <limits>

#include "core/axes.h"
#include "core/specs/layers.h"
#include "core/thread_pool.h"
#include "cpu/in_place.h"
#include "cpu/registry.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

// These call `body(element, slot, part)` on each vector of some lines. A slot holds a vector of
// statistics, such as the lines' maxima.

// One line of adjacent elements.
struct Row {
  static constexpr int64_t kSlots = 1;
  static constexpr int64_t slots() { return 1; }
  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for_each_vector(length, [&](int64_t i, auto part) HWY_ATTR { body(i, 0, part); });
  }
  static HWY_INLINE FloatVec maximum(FloatVec x) { return hn::MaxOfLanes(Tag<float>(), x); }
  static HWY_INLINE FloatVec total(FloatVec x) { return hn::SumOfLanes(Tag<float>(), x); }
  int64_t distance_to_next() const { return length; }

  int64_t length;
};

// Adjacent lines, one in each lane. There are enough of them to read memory in long runs.
struct Columns {
  static constexpr int64_t kMostLines = 512;
  static constexpr int64_t kSlots = kMostLines / kLanes;
  int64_t slots() const { return divide_up(count, kLanes); }
  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for (int64_t i = 0; i < length; ++i) {
      for_each_vector(count, [&](int64_t j, auto part) HWY_ATTR {
        body(i * stride + j, static_cast<uint64_t>(j) / kLanes, part);
      });
    }
  }
  static HWY_INLINE FloatVec maximum(FloatVec x) { return x; }
  static HWY_INLINE FloatVec total(FloatVec x) { return x; }
  int64_t distance_to_next() const { return stride; }

  int64_t length;
  int64_t stride;
  int64_t count;
};

struct Forward {
  template <class Lines>
  HWY_INLINE void operator()(Lines lines, int64_t start) const {
    const float* x = input + start;
    float* y = output + start;
    const FloatVec factor = splat(scale);
    const bool keeps_powers = !logarithm;
    FloatVec highest[Lines::kSlots];
    FloatVec total[Lines::kSlots];
    for (int64_t s = 0; s < lines.slots(); ++s) {
      highest[s] = splat(-std::numeric_limits<float>::infinity());
      total[s] = splat(0.0f);
    }
    lines.each([&](int64_t i, int64_t s, auto part) HWY_ATTR {
      highest[s] = hn::Max(highest[s], first_lanes(load(x + i, part), part, highest[s]));
    });
    for (int64_t s = 0; s < lines.slots(); ++s) highest[s] = Lines::maximum(highest[s]);
    lines.each([&](int64_t i, int64_t s, auto part) HWY_ATTR {
      // This pass is bound by arithmetic and leaves memory idle, so fetch what comes next.
      __builtin_prefetch(x + i + lines.distance_to_next());
      __builtin_prefetch(y + i + lines.distance_to_next(), 1);
      const FloatVec shifted =
          first_lanes((load(x + i, part) - highest[s]) * factor, part, splat(0.0f));
      const FloatVec power = simd::exp_of_nonpositive(shifted);
      total[s] += first_lanes(power, part, splat(0.0f));
      store(keeps_powers ? power : shifted, y + i, part);
    });
    for (int64_t s = 0; s < lines.slots(); ++s) {
      const FloatVec sum = Lines::total(total[s]);
      total[s] = keeps_powers ? splat(1.0f) / sum : simd::log(sum);
    }
    lines.each([&](int64_t i, int64_t s, auto part) HWY_ATTR {
      const FloatVec kept = load(y + i, part);
      store(keeps_powers ? kept * total[s] : kept - total[s], y + i, part);
    });
  }

  const float* input;
  float* output;
  float scale;
  bool logarithm;
};

struct Gradient {
  template <class Lines>
  HWY_INLINE void operator()(Lines lines, int64_t start) const {
    const float* dy = output_gradient + start;
    const float* y = output + start;
    float* dx = input_gradient + start;
    const FloatVec factor = splat(scale);
    const bool of_logarithm = logarithm;
    FloatVec total[Lines::kSlots];
    for (int64_t s = 0; s < lines.slots(); ++s) total[s] = splat(0.0f);
    lines.each([&](int64_t i, int64_t s, auto part) HWY_ATTR {
      const FloatVec weight = of_logarithm ? splat(1.0f) : load(y + i, part);
      total[s] = hn::MulAdd(load(dy + i, part), weight, total[s]);
    });
    for (int64_t s = 0; s < lines.slots(); ++s) total[s] = Lines::total(total[s]);
    lines.each([&](int64_t i, int64_t s, auto part) HWY_ATTR {
      const FloatVec gradient = load(dy + i, part);
      const FloatVec result = load(y + i, part);
      const FloatVec unscaled =
          of_logarithm ? hn::NegMulAdd(simd::exp_of_nonpositive(result), total[s], gradient)
                       : result * (gradient - total[s]);
      store(unscaled * factor, dx + i, part);
    });
  }

  const float* output_gradient;
  const float* output;
  float* input_gradient;
  float scale;
  bool logarithm;
};

constexpr int64_t kElementsPerTask = 8192;

template <class Function>
HWY_NOINLINE void on_columns(const Function& function, Columns columns, int64_t start) {
  function(columns, start);
}

// The array is (outer, length, inner), row-major.
template <class Function>
void for_each_line(const Function& function, int64_t outer, int64_t length, int64_t inner) {
  if (inner == 1) {
    return parallel_for(outer, kElementsPerTask / length, [&](int64_t first, int64_t end) HWY_ATTR {
      for (int64_t row = first; row < end; ++row) function(Row{length}, row * length);
    });
  }
  const int64_t width = std::min(inner, Columns::kMostLines);
  const int64_t groups = divide_up(inner, width);
  parallel_for(outer * groups, kElementsPerTask / (length * width),
               [&](int64_t first, int64_t end) {
                 for (int64_t group = first; group < end; ++group) {
                   const int64_t column = group % groups * width;
                   on_columns(function, {length, inner, std::min(width, inner - column)},
                              group / groups * length * inner + column);
                 }
               });
}

constexpr int64_t kLongestShortRow = 6;

// Rows that would leave most of a vector idle, such as the two classes at each pixel of a detector,
// are transposed into columns.
void softmax_of_short_rows(const Forward& whole, int64_t rows, int64_t length) {
  constexpr int64_t kWidth = 128;
  parallel_for(rows, kElementsPerTask / length, [&](int64_t first, int64_t end) {
    float tile[kLongestShortRow * kWidth];
    const Forward forward = {tile, tile, whole.scale, whole.logarithm};
    for (int64_t row = first; row < end; row += kWidth) {
      const int64_t count = std::min(kWidth, end - row);
      const float* x = whole.input + row * length;
      float* y = whole.output + row * length;
      for (int64_t j = 0; j < length; ++j) {
        for (int64_t i = 0; i < count; ++i) tile[j * kWidth + i] = x[i * length + j];
      }
      on_columns(forward, {length, kWidth, count}, 0);
      for (int64_t j = 0; j < length; ++j) {
        for (int64_t i = 0; i < count; ++i) y[i * length + j] = tile[j * kWidth + i];
      }
    }
  });
}

std::unique_ptr<Kernel> prepare_softmax(const spec::Softmax& spec, const Layout& layout,
                                        bool backward) {
  const int64_t length = layout.shape[spec.axis];
  const int64_t inner = length == 1 ? 1 : layout.strides[spec.axis];
  const int64_t outer = layout.size() / (length * inner);
  const auto scale = static_cast<float>(spec.scale);
  const bool logarithm = spec.logarithm;
  if (backward) {
    return make_in_place_kernel([=](const KernelArguments& arguments) {
      const Gradient gradient = {arguments.input<float>(0), arguments.input<float>(1),
                                 arguments.output<float>(), scale, logarithm};
      for_each_line(gradient, outer, length, inner);
    });
  }
  return make_in_place_kernel([=](const KernelArguments& arguments) {
    const Forward forward = {arguments.input<float>(0), arguments.output<float>(), scale,
                             logarithm};
    if (inner == 1 && length <= kLongestShortRow) {
      return softmax_of_short_rows(forward, outer, length);
    }
    for_each_line(forward, outer, length, inner);
  });
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(prepare_softmax);

// A line has one thread and plain sums, so the longest are left to the reductions.
bool supports(const spec::Softmax& spec, const KernelRequest& request) {
  constexpr int64_t kLongestLine = 1 << 18;
  return float32_only(request) && request.input(0).shape[spec.axis] <= kLongestLine;
}

const Registration<spec::Softmax> kSoftmax(
    [](const spec::Softmax& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_softmax)(spec, request.output(), false);
    },
    supports);

const Registration<spec::SoftmaxGradient> kSoftmaxGradient(
    [](const spec::SoftmaxGradient& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_softmax)(spec.softmax, request.output(), true);
    },
    [](const spec::SoftmaxGradient& spec, const KernelRequest& request) {
      return supports(spec.softmax, request);
    });

}  // namespace
}  // namespace glueball::cpu
#endif
