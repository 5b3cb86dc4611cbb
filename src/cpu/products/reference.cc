#include "cpu/products/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/element_types.h"
#include "core/thread_pool.h"
#include "cpu/products/links.h"

namespace glueball::cpu {
namespace {

// Integers wrap, which only unsigned arithmetic may do.
template <class T>
using Sum = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
Sum<T> widen(T value) {
  return static_cast<Sum<T>>(value);  // NOLINT(bugprone-signed-char-misuse)
}

template <class T>
T finish(Sum<T> value, const BoundEpilogue<T>& epilogue, int64_t channel, int64_t offset) {
  if (epilogue.center) value -= widen(epilogue.center[channel]);
  if (epilogue.scale) value *= widen(epilogue.scale[channel]);
  if (epilogue.bias) value += widen(epilogue.bias[channel]);
  if (epilogue.residual) value += widen(epilogue.residual[offset]);
  if constexpr (std::is_floating_point_v<T>) {
    switch (epilogue.activation) {
      case spec::Epilogue::Activation::kNone:
        break;
      case spec::Epilogue::Activation::kClip:
        if (value < epilogue.low) value = epilogue.low;
        if (value > epilogue.high) value = epilogue.high;
        break;
      case spec::Epilogue::Activation::kLeaky:
        if (value < 0) value *= epilogue.slopes[channel];
        break;
      case spec::Epilogue::Activation::kGelu:
        value *= std::erfc(-value / std::numbers::sqrt2) / 2;
        break;
      case spec::Epilogue::Activation::kSwish:
        value /= 1 + std::exp(-epilogue.slope * value);
        break;
      case spec::Epilogue::Activation::kHardSwish:
        value *= std::clamp<Sum<T>>(epilogue.slope * value + epilogue.intercept, 0, 1);
        break;
    }
  }
  return static_cast<T>(value);
}

// How many items, each of `cost` multiplications, are worth a task.
int64_t grain_for(int64_t cost) { return divide_up(20'000, std::max<int64_t>(cost, 1)); }

struct Matrices {
  Shape batch;
  Ints a_strides;
  Ints b_strides;
  int64_t m, n, k;
  spec::Epilogue epilogue;
};

template <class T>
void multiply_matrices(const Matrices& shape, const KernelArguments& arguments) {
  const auto epilogue = BoundEpilogue<T>::of(shape.epilogue, arguments);
  const size_t row_axis = shape.batch.size();
  const int64_t rows = element_count(shape.batch) * shape.m;
  parallel_for(rows, grain_for(shape.n * shape.k), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* a = arguments.input<T>(0) + row % shape.m * shape.a_strides[row_axis];
      const T* b = arguments.input<T>(1);
      int64_t matrix = row / shape.m;
      for (size_t axis = row_axis; axis-- > 0; matrix /= shape.batch[axis]) {
        a += matrix % shape.batch[axis] * shape.a_strides[axis];
        b += matrix % shape.batch[axis] * shape.b_strides[axis];
      }
      for (int64_t column = 0; column < shape.n; ++column) {
        Sum<T> sum = 0;
        for (int64_t i = 0; i < shape.k; ++i) {
          sum += widen(a[i * shape.a_strides.back()]) *
                 widen(b[i * shape.b_strides[row_axis] + column * shape.b_strides.back()]);
        }
        const int64_t offset = row * shape.n + column;
        arguments.output<T>()[offset] = finish(sum, epilogue, column, offset);
      }
    }
  });
}

// The forward pass and the input gradient, which differ in the weight axis that they sum over.
template <class T>
void compute_image(const ConvolutionProblem& problem, const KernelArguments& arguments) {
  const bool is_forward = problem.pass == ConvolutionPass::kForward;
  const auto epilogue = BoundEpilogue<T>::of(problem.epilogue, arguments);
  const int64_t taps = problem.taps();
  const int64_t filter_size = problem.group_channels() * taps;
  const int64_t summed = problem.source_channels() / problem.groups;
  const int64_t made = problem.target_channels() / problem.groups;
  const int64_t summed_stride = is_forward ? taps : filter_size;
  const int64_t made_stride = is_forward ? filter_size : taps;
  const int64_t channels = problem.target_channels();

  const int64_t count = problem.batch * problem.target_pixels() * channels;
  parallel_for(count, grain_for(summed * taps), [&](int64_t begin, int64_t end) {
    for (int64_t offset = begin; offset < end; ++offset) {
      const int64_t channel = offset % channels;
      const int64_t group = channel / made;
      const T* weight = arguments.input<T>(1) + group * problem.group_filters() * filter_size +
                        channel % made * made_stride;
      double sum = 0;
      for_each_link(problem, offset / channels, is_forward, [&](int64_t tap, int64_t pixel) {
        const T* values = arguments.input<T>(0) + (pixel * problem.groups + group) * summed;
        for (int64_t i = 0; i < summed; ++i) {
          sum += widen(values[i]) * widen(weight[i * summed_stride + tap]);
        }
      });
      arguments.output<T>()[offset] = finish(sum, epilogue, channel, offset);
    }
  });
}

// Scratch holds a filter's sums for each thread.
template <class T>
void compute_weight(const ConvolutionProblem& problem, const KernelArguments& arguments) {
  const int64_t taps = problem.taps();
  const int64_t channels = problem.group_channels();
  parallel_tasks(problem.filters, [&](int64_t filter, int thread) {
    double* sums = static_cast<double*>(arguments.scratch) + thread * channels * taps;
    std::fill_n(sums, channels * taps, 0.0);
    const T* image = arguments.input<T>(0) + filter / problem.group_filters() * channels;
    for (int64_t pixel = 0; pixel < problem.batch * problem.output_pixels(); ++pixel) {
      const double gradient = arguments.input<T>(1)[pixel * problem.filters + filter];
      for_each_link(problem, pixel, true, [&](int64_t tap, int64_t source) {
        for (int64_t i = 0; i < channels; ++i) {
          sums[i * taps + tap] += gradient * image[source * problem.channels + i];
        }
      });
    }
    std::copy_n(sums, channels * taps, arguments.output<T>() + filter * channels * taps);
  });
}

}  // namespace

void finish_float64(const spec::Epilogue& spec, const KernelArguments& arguments, int64_t rows,
                    int64_t channels) {
  if (spec == spec::Epilogue{}) return;
  const auto epilogue = BoundEpilogue<double>::of(spec, arguments);
  auto* values = arguments.output<double>();
  parallel_for(rows, grain_for(channels), [&](int64_t begin, int64_t end) {
    for (int64_t offset = begin * channels; offset < end * channels; offset += channels) {
      for (int64_t i = 0; i < channels; ++i) {
        values[offset + i] = finish(values[offset + i], epilogue, i, offset + i);
      }
    }
  });
}

std::unique_ptr<Kernel> reference_matmul(const spec::MatMul& spec, const KernelRequest& request) {
  const Layout& a = request.input(0);
  const Layout& b = request.input(1);
  Matrices shape{Shape(a.shape.begin(), a.shape.end() - 2),
                 a.strides,
                 b.strides,
                 a.shape[a.rank() - 2],
                 b.shape.back(),
                 a.shape.back(),
                 spec.epilogue};
  void (*multiply)(const Matrices&, const KernelArguments&) = multiply_matrices<bool>;
  if (is_floating(a.dtype)) {
    multiply = visit_real(a.dtype, []<class T>() { return multiply_matrices<T>; });
  } else if (is_integer(a.dtype)) {  // wrapping products do not depend on signedness
    multiply = visit_width(a.dtype, []<class T>() { return multiply_matrices<T>; });
  }
  return make_kernel([multiply, shape = std::move(shape)](const KernelArguments& arguments) {
    multiply(shape, arguments);
  });
}

std::unique_ptr<Kernel> reference_convolution(const ConvolutionProblem& problem, DType dtype) {
  const bool makes_weight = problem.pass == ConvolutionPass::kWeightGradient;
  const auto compute = visit_real(
      dtype, [&]<class T>() { return makes_weight ? &compute_weight<T> : &compute_image<T>; });
  const int64_t sums =
      makes_weight ? thread_count() * problem.group_channels() * problem.taps() : 0;
  return make_kernel(
      [compute, problem](const KernelArguments& arguments) { compute(problem, arguments); },
      sums * sizeof(double));
}

}  // namespace glueball::cpu
