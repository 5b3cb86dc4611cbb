// Batch and layer normalisation of a matrix whose columns are the channels. Sums over rows are made
// in pieces that depend only on the shape, so they do not vary with the number of threads.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/axes.h"
#include "core/specs/clipped_norm.h"
#include "core/specs/layers.h"
#include "core/thread_pool.h"
#include "cpu/in_place.h"
#include "cpu/registry.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalization.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

// The matrix as a sequence of spans of whole rows, which are shared out among tasks. Scratch holds
// tables that are one span long: first a few of per-channel values, then two of sums for each task.
struct Spans {
  static constexpr int kValueTables = 6;

  // One row in each span.
  static Spans of_rows(const Layout& layout, int axis) {
    return {layout.size(), layout.shape[axis], layout.shape[axis]};
  }
  // Enough rows to fill several vectors exactly, however few or odd the channels are.
  static Spans of_vectors(const Layout& layout, int axis) {
    const int64_t channels = layout.shape[axis];
    return {layout.size(), channels, round_up(8 * kLanes, std::lcm(channels, kLanes))};
  }

  Spans(int64_t size, int64_t channels, int64_t length)
      : size(size), channels(channels), length(length), count(divide_up(size, length)) {
    constexpr int64_t kElementsPerTask = 16384;
    constexpr int64_t kSpansPerTask = 16;  // so that adding up the tasks' sums costs little
    const int64_t wanted = std::min(size / kElementsPerTask, count / kSpansPerTask);
    tasks = std::clamp<int64_t>(wanted, 1, 64);
  }

  float rows() const { return static_cast<float>(size) / static_cast<float>(channels); }
  int64_t first_span(int64_t task) const { return count * task / tasks; }
  size_t scratch_bytes() const { return (kValueTables + 2 * tasks) * length * sizeof(float); }

  // Fills a table with `value(channel)`.
  template <class Value>
  const float* tabulate(void* scratch, int table, const Value& value) const {
    float* values = static_cast<float*>(scratch) + table * length;
    for (int64_t channel = 0; channel < channels; ++channel) values[channel] = value(channel);
    for (int64_t i = channels; i < length; ++i) values[i] = values[i - channels];
    return values;
  }
  const float* tabulate(void* scratch, int table, const float* vector) const {
    if (length == channels) return vector;
    return tabulate(scratch, table, [=](int64_t channel) { return vector[channel]; });
  }

  float* sums(void* scratch, int64_t task) const {
    return static_cast<float*>(scratch) + (kValueTables + 2 * task) * length;
  }
  // Adds up the tasks' two tables of sums.
  void collect_sums(void* scratch, float* first_totals, float* second_totals) const {
    float* total = sums(scratch, 0);
    for (int64_t task = 1; task < tasks; ++task) add_to(total, sums(scratch, task), 2 * length);
    std::copy_n(total, channels, first_totals);
    std::copy_n(total + length, channels, second_totals);
    for (int64_t row = channels; row < length; row += channels) {
      add_to(first_totals, total + row, channels);
      add_to(second_totals, total + length + row, channels);
    }
  }
  template <class T>
  static HWY_NOINLINE void add_to(float* total, const T* addend, int64_t count) {
    for_each_vector(count, [=](int64_t i, auto part) HWY_ATTR {
      store(load(total + i, part) + load_real(addend + i, part), total + i, part);
    });
  }

  // Calls `body(element, index in the tables, part)` for each vector of a task.
  template <class Body>
  HWY_INLINE void sweep(int64_t task, Body body) const {
    const int64_t step = length;
    const int64_t end = std::min(size, first_span(task + 1) * step);
    for (int64_t start = first_span(task) * step; start < end; start += step) {
      for_each_vector(std::min(step, end - start),
                      [&](int64_t j, auto part) HWY_ATTR { body(start + j, j, part); });
    }
  }
  template <class Body>
  void sweep_all(const Body& body) const {
    parallel_tasks(tasks, [&](int64_t task, int /*thread*/) HWY_ATTR { sweep(task, body); });
  }

  // Sums `a` and `a * b` over each channel, where `terms(element, index, part, a, b)` sets them.
  template <class Terms>
  void sum_channels(void* scratch, float* a_totals, float* product_totals,
                    const Terms& terms) const {
    parallel_tasks(tasks, [&](int64_t task, int /*thread*/) HWY_ATTR {
      float* a_sums = sums(scratch, task);
      float* product_sums = a_sums + length;
      std::fill_n(a_sums, 2 * length, 0.0f);
      sweep(task, [=](int64_t i, int64_t j, auto part) HWY_ATTR {
        FloatVec a;
        FloatVec b;
        terms(i, j, part, a, b);
        store(a + load(a_sums + j, part), a_sums + j, part);
        store(hn::MulAdd(a, b, load(product_sums + j, part)), product_sums + j, part);
      });
    });
    collect_sums(scratch, a_totals, product_totals);
  }

  int64_t size;
  int64_t channels;
  int64_t length;
  int64_t count;
  int64_t tasks;
};

// The mean and variance of one channel, for when float32 cannot hold its squares. It stops at an
// element that is not finite.
template <class T>
std::pair<double, double> wide_moments(const Spans& spans, const T* x) {
  const double origin = float{x[0]};
  double total = 0;
  double squares = 0;
  for (int64_t i = 0; i < spans.size && std::isfinite(total); i += spans.channels) {
    const double term = float{x[i]} - origin;
    total += term;
    squares += term * term;
  }
  const int64_t rows = spans.size / spans.channels;
  const double offset = total / static_cast<double>(rows);
  return {origin + offset, std::max(squares / static_cast<double>(rows) - offset * offset, 0.0)};
}

template <class T>
void batch_moments(const Spans& spans, const KernelArguments& arguments) {
  const T* x = arguments.input<T>(0);
  float* mean = arguments.output<float>(0);
  float* variance = arguments.output<float>(1);
  // One pass is accurate if it measures from near the mean, which a few rows are enough to find.
  const int64_t rows = spans.size / spans.channels;
  const int64_t samples = std::min<int64_t>(rows, 8);
  std::fill_n(mean, spans.channels, 0.0f);
  for (int64_t i = 0; i < samples; ++i) {
    Spans::add_to(mean, x + rows * (2 * i + 1) / (2 * samples) * spans.channels, spans.channels);
  }
  const float* origin = spans.tabulate(
      arguments.scratch, 0, [=](int64_t c) { return mean[c] / static_cast<float>(samples); });
  spans.sum_channels(arguments.scratch, mean, variance,
                     [=](int64_t i, int64_t j, auto part, FloatVec& a, FloatVec& b)
                         HWY_ATTR { a = b = load_real(x + i, part) - load(origin + j, part); });
  const FloatVec count = splat(spans.rows());
  for_each_vector(spans.channels, [&](int64_t c, auto part) HWY_ATTR {
    const FloatVec offset = load(mean + c, part) / count;
    const FloatVec spread = hn::NegMulAdd(offset, offset, load(variance + c, part) / count);
    store(load(origin + c, part) + offset, mean + c, part);
    // Adding 0 * spread keeps an overflow to minus infinity from passing for zero.
    store(hn::MulAdd(spread, splat(0.0f), at_least(spread, splat(0.0f))), variance + c, part);
  });
  for (int64_t c = 0; c < spans.channels; ++c) {
    if (std::isfinite(variance[c])) continue;
    const auto [wide_mean, wide_variance] = wide_moments(spans, x + c);
    mean[c] = static_cast<float>(wide_mean);
    variance[c] = static_cast<float>(wide_variance);
  }
}

// Both directions compute the output through this, so that they agree on a ReLU's mask.
struct ChannelTransform {
  // The data, mean, variance, gamma and beta are consecutive inputs.
  template <class T>
  ChannelTransform(const Spans& spans, const KernelArguments& arguments, int first, const T* x,
                   float epsilon) {
    const float* variance = arguments.input<float>(first + 2);
    const float* gamma = arguments.input<float>(first + 3);
    mean = spans.tabulate(arguments.scratch, 0, arguments.input<float>(first + 1));
    shift = spans.tabulate(arguments.scratch, 1, arguments.input<float>(first + 4));
    deviation = spans.tabulate(arguments.scratch, 5, [=](int64_t c) {
      if (HWY_LIKELY(!std::isinf(variance[c]))) return std::sqrt(variance[c] + epsilon);
      return static_cast<float>(std::sqrt(wide_moments(spans, x + c).second));
    });
    scale =
        spans.tabulate(arguments.scratch, 2, [&](int64_t c) { return gamma[c] / deviation[c]; });
  }

  template <class Part>
  HWY_INLINE FloatVec center(FloatVec x, int64_t j, Part part) const {
    return x - load(mean + j, part);
  }
  template <class Part>
  HWY_INLINE FloatVec output(FloatVec centered, int64_t j, Part part) const {
    return hn::MulAdd(centered, load(scale + j, part), load(shift + j, part));
  }

  const float* mean;
  const float* deviation;
  const float* scale;
  const float* shift;
};

template <class T>
void batch_norm(const spec::ClippedNorm& clipped, const Spans& spans,
                const KernelArguments& arguments) {
  const spec::BatchNorm& spec = clipped.norm;
  const ChannelTransform transform(spans, arguments, 0, arguments.input<T>(0),
                                   static_cast<float>(spec.epsilon));
  const T* x = arguments.input<T>(0);
  const T* residual = spec.has_residual ? arguments.input<T>(5) : nullptr;
  T* y = arguments.output<T>();
  spans.sweep_all([=, low = clipped.low, high = clipped.high](int64_t i, int64_t j,
                                                              auto part) HWY_ATTR {
    FloatVec result = transform.output(transform.center(load_real(x + i, part), j, part), j, part);
    if (residual != nullptr) result += load_real(residual + i, part);
    store_real(clamp(result, splat(low), splat(high)), y + i, part);
  });
}

HWY_INLINE FloatVec where_positive(FloatVec output, FloatVec gradient) {
  return hn::IfThenElseZero(output > splat(0.0f), gradient);
}

template <class T>
void batch_norm_gradient(const spec::ClippedNorm& clipped, const Spans& spans,
                         const KernelArguments& arguments) {
  const spec::BatchNormGradient spec{clipped.norm};
  const ChannelTransform transform(spans, arguments, 1, arguments.input<T>(1),
                                   static_cast<float>(spec.norm.epsilon));
  const T* dy = arguments.input<T>(0);
  const T* x = arguments.input<T>(1);
  const T* y = spec.reads_output() ? arguments.input<T>(6) : nullptr;
  T* dx = arguments.output<T>(0);
  float* dgamma = arguments.output<float>(1);
  float* dbeta = arguments.output<float>(2);
  T* dresidual = spec.reads_output() ? arguments.output<T>(3) : nullptr;
  const bool has_clip = clipped != as_clipped(spec.norm);
  const bool recomputes_mask = has_clip || (spec.norm.has_relu && !spec.reads_output());
  const auto mask = [has_clip, low = clipped.low, high = clipped.high](FloatVec output,
                                                                       FloatVec gradient) HWY_ATTR {
    if (!has_clip) return where_positive(output, gradient);
    return hn::IfThenElseZero(hn::And(output >= splat(low), output <= splat(high)), gradient);
  };

  spans.sum_channels(arguments.scratch, dbeta, dgamma,
                     [=](int64_t i, int64_t j, auto part, FloatVec& gradient, FloatVec& centered)
                         HWY_ATTR {
                           centered = transform.center(load_real(x + i, part), j, part);
                           gradient = load_real(dy + i, part);
                           if (recomputes_mask) {
                             gradient = mask(transform.output(centered, j, part), gradient);
                           } else if (y != nullptr) {
                             gradient = where_positive(load_real(y + i, part), gradient);
                             store_real(gradient, dresidual + i, part);
                           }
                         });

  const float share = 1 / spans.rows();
  const float* mean_gradient =
      spans.tabulate(arguments.scratch, 3, [=](int64_t c) { return dbeta[c] * share; });
  for (int64_t c = 0; c < spans.channels; ++c) dgamma[c] /= transform.deviation[c];
  const float* slope = spans.tabulate(
      arguments.scratch, 4, [&](int64_t c) { return dgamma[c] * share / transform.deviation[c]; });

  const T* incoming = dresidual != nullptr ? dresidual : dy;
  spans.sweep_all([=](int64_t i, int64_t j, auto part) HWY_ATTR {
    const FloatVec centered = transform.center(load_real(x + i, part), j, part);
    FloatVec gradient = load_real(incoming + i, part);
    if (recomputes_mask) gradient = mask(transform.output(centered, j, part), gradient);
    gradient -= hn::MulAdd(centered, load(slope + j, part), load(mean_gradient + j, part));
    store_real(gradient * load(transform.scale + j, part), dx + i, part);
  });
}

template <class Term>
HWY_INLINE FloatVec sum_of_block(const float* x, int64_t length, const Term& term) {
  const FloatVec zero = splat(0.0f);
  FloatVec total = zero;
  int64_t i = 0;
  if (length >= 8 * kLanes) {
    FloatVec sums[4] = {zero, zero, zero, zero};
    for (; i + 4 * kLanes <= length; i += 4 * kLanes) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) sums[j] += term(load(x + i + j * kLanes));
    }
    total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  for_each_vector(length - i, [&](int64_t j, auto part) HWY_ATTR {
    total += first_lanes(term(load(x + i + j, part)), part, zero);
  });
  return total;
}

// The mean of `term(vector)` over a row. Blocks keep a long row from drifting.
template <class Term>
HWY_INLINE float mean_of_row(const float* x, int64_t length, const Term& term) {
  constexpr int64_t kBlock = 256 * kLanes;
  const auto count = static_cast<float>(length);
  if (HWY_LIKELY(length <= kBlock)) return sum_of_lanes(sum_of_block(x, length, term)) / count;
  double total = 0;
  for (int64_t i = 0; i < length; i += kBlock) {
    total += sum_of_lanes(sum_of_block(x + i, std::min(kBlock, length - i), term));
  }
  return static_cast<float>(total) / count;
}

// How to standardise one row. Backward finds this again while the row is in the nearest cache,
// which costs less than keeping it.
class RowMoments {
 public:
  HWY_INLINE RowMoments(const float* x, int64_t length, float epsilon) {
    constexpr float kFarthestMean = 4;  // in deviations; beyond that, its rounding shows
    const float spread = measure(x, length, [](FloatVec v) HWY_ATTR { return v; }) + epsilon;
    precision_ = 1 / std::sqrt(spread);
    gain_ = precision_;
    if (HWY_UNLIKELY(!std::isnormal(spread) ||
                     mean_ * mean_ > kFarthestMean * kFarthestMean * spread)) {
      *this = measured_again(mean_, precision_, x, length, epsilon);
    }
  }

  HWY_INLINE FloatVec standardize(FloatVec x) const {
    return (moved(x) - splat(mean_)) * splat(precision_);
  }
  // One over the deviation of the row as it was given.
  float gain() const { return gain_; }

 private:
  RowMoments() = default;

  HWY_INLINE FloatVec moved(FloatVec x) const {
    return hn::MulSub(x, splat(scale_), splat(origin_));
  }

  // Sets the mean of `read(vector)`, and returns the variance.
  template <class Read>
  HWY_INLINE float measure(const float* x, int64_t length, const Read& read) {
    mean_ = mean_of_row(x, length, read);
    return mean_of_row(x, length, [&](FloatVec v) HWY_ATTR {
      const FloatVec centered = read(v) - splat(mean_);
      return centered * centered;
    });
  }

  // Measures from near the mean, in units near the largest element. Both changes are exact.
  static HWY_NOINLINE RowMoments measured_again(float mean, float rough_precision, const float* x,
                                                int64_t length, float epsilon) {
    RowMoments row;
    if (std::isnormal(rough_precision) && std::abs(mean) < 0x1p40f) {
      row.origin_ = mean;
    } else {
      FloatVec largest = splat(std::numeric_limits<float>::min());
      for_each_vector(length, [&](int64_t i, auto part) HWY_ATTR {
        largest = hn::Max(largest, hn::Abs(load(x + i, part)));
      });
      row.scale_ = std::ldexp(1.0f, -std::clamp(std::ilogb(max_of_lanes(largest)), -100, 100));
      row.origin_ = mean_of_row(x, length, [&](FloatVec v) HWY_ATTR { return row.moved(v); });
    }
    const double variance =
        row.measure(x, length, [&](FloatVec v) HWY_ATTR { return row.moved(v); });
    const double precision = 1 / std::sqrt(variance + double{epsilon} * row.scale_ * row.scale_);
    row.precision_ = static_cast<float>(precision);
    row.gain_ = static_cast<float>(precision * row.scale_);
    return row;
  }

  float scale_ = 1;
  float origin_ = 0;
  float mean_ = 0;
  float precision_ = 1;
  float gain_ = 1;
};

// A plan may ask for a second output, which is the first in bfloat16.
template <bool kHasCast>
void layer_norm_rows(const KernelArguments& arguments, int64_t length, float epsilon, int64_t first,
                     int64_t end) {
  const float* gamma = arguments.input<float>(1);
  const float* beta = arguments.input<float>(2);
  for (int64_t row = first; row < end; ++row) {
    const float* x = arguments.input<float>(0) + row * length;
    float* y = arguments.output<float>() + row * length;
    BFloat16* rounded = kHasCast ? arguments.output<BFloat16>(1) + row * length : nullptr;
    const RowMoments moments(x, length, epsilon);
    for_each_vector(length, [&](int64_t i, auto part) HWY_ATTR {
      const FloatVec standard = moments.standardize(load(x + i, part));
      const FloatVec result = hn::MulAdd(standard, load(gamma + i, part), load(beta + i, part));
      store(result, y + i, part);
      if constexpr (kHasCast) store_real(result, rounded + i, part);
    });
  }
}

void layer_norm_gradient_task(const Spans& spans, const KernelArguments& arguments, float epsilon,
                              int64_t task) {
  const int64_t length = spans.length;
  const float* gamma = arguments.input<float>(2);
  float* dgamma = spans.sums(arguments.scratch, task);
  float* dbeta = dgamma + length;
  std::fill_n(dgamma, 2 * length, 0.0f);
  const int64_t end = spans.first_span(task + 1);
  for (int64_t row = spans.first_span(task); row < end; ++row) {
    const float* dy = arguments.input<float>(0) + row * length;
    const float* x = arguments.input<float>(1) + row * length;
    float* dx = arguments.output<float>() + row * length;
    const RowMoments moments(x, length, epsilon);
    FloatVec offset = splat(0.0f);
    FloatVec slope = splat(0.0f);
    for_each_vector(length, [&](int64_t i, auto part) HWY_ATTR {
      const FloatVec standard =
          first_lanes(moments.standardize(load(x + i, part)), part, splat(0.0f));
      const FloatVec gradient = load(dy + i, part);
      const FloatVec scaled = gradient * load(gamma + i, part);
      offset += scaled;
      slope = hn::MulAdd(scaled, standard, slope);
      store(hn::MulAdd(gradient, standard, load(dgamma + i, part)), dgamma + i, part);
      store(gradient + load(dbeta + i, part), dbeta + i, part);
    });
    offset = splat(sum_of_lanes(offset) / static_cast<float>(length));
    slope = splat(sum_of_lanes(slope) / static_cast<float>(length));
    for_each_vector(length, [&](int64_t i, auto part) HWY_ATTR {
      const FloatVec common = hn::MulAdd(moments.standardize(load(x + i, part)), slope, offset);
      const FloatVec own = hn::MulSub(load(dy + i, part), load(gamma + i, part), common);
      store(own * splat(moments.gain()), dx + i, part);
    });
  }
}

bool is_narrow(const KernelRequest& request) { return request.input(0).dtype == DType::kBFloat16; }

std::unique_ptr<Kernel> prepare_batch_moments(const spec::BatchMoments& spec,
                                              const KernelRequest& request) {
  const Spans spans = Spans::of_vectors(request.input(0), spec.axis);
  const auto run = is_narrow(request) ? batch_moments<BFloat16> : batch_moments<float>;
  return make_kernel([=](const KernelArguments& arguments) { run(spans, arguments); },
                     spans.scratch_bytes());
}

std::unique_ptr<Kernel> prepare_batch_norm(const spec::ClippedNorm& spec,
                                           const KernelRequest& request) {
  const Spans spans = Spans::of_vectors(request.input(0), spec.norm.axis);
  const auto run = is_narrow(request) ? batch_norm<BFloat16> : batch_norm<float>;
  return make_in_place_kernel(
      [=](const KernelArguments& arguments) { run(spec, spans, arguments); },
      spans.scratch_bytes());
}

std::unique_ptr<Kernel> prepare_batch_norm_gradient(const spec::ClippedNorm& spec,
                                                    const KernelRequest& request) {
  const Spans spans = Spans::of_vectors(request.input(0), spec.norm.axis);
  const auto run = is_narrow(request) ? batch_norm_gradient<BFloat16> : batch_norm_gradient<float>;
  return make_in_place_kernel(
      [=](const KernelArguments& arguments) { run(spec, spans, arguments); },
      spans.scratch_bytes());
}

std::unique_ptr<Kernel> prepare_layer_norm(const spec::LayerNorm& spec,
                                           const KernelRequest& request) {
  constexpr int64_t kElementsPerTask = 8192;
  const int64_t length = request.input(0).shape[spec.axis];
  const int64_t rows = request.input(0).size() / length;
  const auto epsilon = static_cast<float>(spec.epsilon);
  const auto normalize =
      request.outputs.size() > 1 ? layer_norm_rows<true> : layer_norm_rows<false>;
  return make_in_place_kernel([=](const KernelArguments& arguments) {
    parallel_for(rows, kElementsPerTask / length, [&](int64_t first, int64_t end) {
      normalize(arguments, length, epsilon, first, end);
    });
  });
}

std::unique_ptr<Kernel> prepare_layer_norm_gradient(const spec::LayerNormGradient& spec,
                                                    const KernelRequest& request) {
  const Spans spans = Spans::of_rows(request.input(0), spec.norm.axis);
  const auto epsilon = static_cast<float>(spec.norm.epsilon);
  return make_in_place_kernel(
      [=](const KernelArguments& arguments) {
        parallel_tasks(spans.tasks, [&](int64_t task, int /*thread*/) {
          layer_norm_gradient_task(spans, arguments, epsilon, task);
        });
        spans.collect_sums(arguments.scratch, arguments.output<float>(1),
                           arguments.output<float>(2));
      },
      spans.scratch_bytes());
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(prepare_batch_moments);
HWY_EXPORT(prepare_batch_norm);
HWY_EXPORT(prepare_batch_norm_gradient);
HWY_EXPORT(prepare_layer_norm);
HWY_EXPORT(prepare_layer_norm_gradient);

bool supports(const KernelRequest& request) {
  return float32_only(request) && request.input(0).size() > 0;
}

// The images may be bfloat16, if the vectors are float32.
bool supports_batches(const KernelRequest& request) {
  const Layout& image = request.input(0);
  const auto fits = [&](const Layout& layout) {
    return layout.dtype == (layout.shape == image.shape ? DType::kBFloat16 : DType::kFloat32);
  };
  return supports(request) ||
         (image.size() > 0 && image.rank() > 1 && std::ranges::all_of(request.outputs, fits) &&
          std::ranges::all_of(request.inputs, [&](const Layout* input) { return fits(*input); }));
}

const Registration<spec::BatchMoments> kBatchMoments(
    [](const spec::BatchMoments& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_batch_moments)(spec, request);
    },
    supports_batches);
const Registration<spec::BatchNorm> kBatchNorm(
    [](const spec::BatchNorm& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_batch_norm)(as_clipped(spec), request);
    },
    supports_batches);
const Registration<spec::BatchNormGradient> kBatchNormGradient(
    [](const spec::BatchNormGradient& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_batch_norm_gradient)(as_clipped(spec.norm), request);
    },
    supports_batches);
const Registration<spec::ClippedNorm> kClippedNorm(
    [](const spec::ClippedNorm& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_batch_norm)(spec, request);
    },
    supports);
const Registration<spec::ClippedNormGradient> kClippedNormGradient(
    [](const spec::ClippedNormGradient& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_batch_norm_gradient)(spec.clipped, request);
    },
    supports);
const Registration<spec::LayerNorm> kLayerNorm(
    [](const spec::LayerNorm& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_layer_norm)(spec, request);
    },
    [](const KernelRequest& request) {
      KernelRequest without_cast = request;
      without_cast.outputs = request.outputs.first(1);
      return supports(without_cast);
    });
const Registration<spec::LayerNormGradient> kLayerNormGradient(
    [](const spec::LayerNormGradient& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_layer_norm_gradient)(spec, request);
    },
    supports);

}  // namespace
}  // namespace glueball::cpu
#endif
