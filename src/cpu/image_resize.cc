// Resizes pictures with a separable filter: down the columns into one row, then along that row.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "core/specs/images.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

double cubic(double distance) {
  constexpr double kSharpness = -0.75;
  const double x = std::abs(distance);
  if (x <= 1) return ((kSharpness + 2) * x - (kSharpness + 3)) * x * x + 1;
  return kSharpness * (((x - 5) * x + 8) * x - 4);
}

double lanczos(double distance) {
  const double x = std::numbers::pi * distance;
  return x == 0 ? 1 : 4 * std::sin(x) * std::sin(x / 4) / (x * x);
}

// For each output position along one axis, the inputs that it mixes. Edges repeat.
class Filter {
 public:
  Filter(int64_t from, int64_t to, ImageInterpolation method, bool only_shrinks) {
    using enum ImageInterpolation;
    const double scale = 1 / (static_cast<double>(to) / static_cast<double>(from));
    const bool averages = method == kArea && only_shrinks;
    constexpr int64_t kTaps[] = {1, 2, 4, 2, 8};
    taps_ = averages ? static_cast<int64_t>(std::ceil(scale)) + 1 : kTaps[static_cast<int>(method)];
    positions_.reserve(to * taps_);
    weights_.reserve(to * taps_);
    for (int64_t i = 0; i < to; ++i) {
      const double begin = i * scale, end = begin + scale, centre = begin + scale / 2 - 0.5;
      const bool is_centred = method != kNearest && method != kArea;
      const double first = is_centred ? std::floor(centre) - (taps_ - 2) * 0.5 : std::floor(begin);
      for (int64_t tap = 0; tap < taps_; ++tap) {
        const double at = first + tap;
        positions_.push_back(std::clamp<int64_t>(static_cast<int64_t>(at), 0, from - 1));
        // Without averaging, the second of two taps takes all that lies beyond the first.
        const double reach = averages || tap == 0 ? std::min(end, at + 1) : end;
        weights_.push_back(method == kNearest  ? 1
                           : method == kLinear ? 1 - std::abs(at - centre)
                           : method == kCubic  ? cubic(at - centre)
                           : method == kArea   ? std::max(reach - std::max(begin, at), 0.0)
                                               : lanczos(at - centre));
      }
      const float total = std::accumulate(weights_.end() - taps_, weights_.end(), 0.0f);
      std::for_each(weights_.end() - taps_, weights_.end(), [&](float& w) { w /= total; });
    }
  }

  int64_t taps() const { return taps_; }
  const int64_t* positions(int64_t i) const { return positions_.data() + i * taps_; }
  const float* weights(int64_t i) const { return weights_.data() + i * taps_; }

 private:
  int64_t taps_;
  std::vector<int64_t> positions_;
  std::vector<float> weights_;
};

template <class T>
class ResizeKernel final : public Kernel {
 public:
  ResizeKernel(const spec::ResizeImages& resize, const Shape& input)
      : resize_(resize),
        input_(input),
        rows_(input[1], resize.height, resize.interpolation, only_shrinks()),
        columns_(input[2], resize.width, resize.interpolation, only_shrinks()) {}

  size_t scratch_bytes() const override {
    return thread_count() * scratch_floats() * sizeof(float);
  }

  void run(const KernelArguments& arguments) const override {
    constexpr int64_t kElementsPerTask = 32768;
    const int64_t rows = input_[0] * resize_.height, output_row = resize_.width * input_[3];
    const int64_t step = std::max<int64_t>(kElementsPerTask / output_row, 1);
    parallel_tasks((rows + step - 1) / step, [&](int64_t task, int thread) {
      float* mixed = static_cast<float*>(arguments.scratch) + thread * scratch_floats();
      for (int64_t row = task * step; row < std::min(rows, (task + 1) * step); ++row) {
        const T* image = arguments.input<T>(0) + row / resize_.height * input_[1] * row_size();
        mix_rows(image, row % resize_.height, mixed);
        T* target = arguments.output<T>() + row * output_row;
        if (input_[3] == 3) {
          mix_columns<3>(mixed, target);
        } else {
          for (int64_t c = 0; c < input_[3]; ++c) mix_columns<1>(mixed + c, target + c);
        }
      }
    });
  }

 private:
  bool only_shrinks() const { return resize_.height <= input_[1] && resize_.width <= input_[2]; }
  int64_t row_size() const { return input_[2] * input_[3]; }
  // With a gap, so that threads share no cache line.
  int64_t scratch_floats() const { return row_size() + 16; }

  void mix_rows(const T* image, int64_t row, float* __restrict mixed) const {
    const int64_t size = row_size();
    std::fill_n(mixed, size, 0.0f);
    for (int64_t tap = 0; tap < rows_.taps(); ++tap) {
      const T* source = image + rows_.positions(row)[tap] * size;
      const float weight = rows_.weights(row)[tap];
      if (weight == 0) continue;
      for (int64_t i = 0; i < size; ++i) mixed[i] += weight * source[i];
    }
  }

  template <int kChannels>
  void mix_columns(const float* mixed, T* __restrict target) const {
    const int64_t stride = input_[3], taps = columns_.taps(), width = resize_.width;
    const int64_t* position = columns_.positions(0);
    const float* weight = columns_.weights(0);
    for (int64_t x = 0; x < width; ++x, target += stride) {
      float sums[kChannels] = {};
      for (int64_t tap = 0; tap < taps; ++tap, ++position, ++weight) {
        for (int c = 0; c < kChannels; ++c) sums[c] += *weight * mixed[*position * stride + c];
      }
      for (int c = 0; c < kChannels; ++c) {
        if constexpr (std::is_integral_v<T>) {
          // NOLINTNEXTLINE(bugprone-incorrect-roundings): negative values are clamped anyway
          target[c] = static_cast<T>(std::clamp(static_cast<int>(sums[c] + 0.5f), 0, 255));
        } else {
          target[c] = sums[c];
        }
      }
    }
  }

  spec::ResizeImages resize_;
  Shape input_;
  Filter rows_;
  Filter columns_;
};

std::unique_ptr<Kernel> prepare_resize(const spec::ResizeImages& resize,
                                       const KernelRequest& request) {
  const Layout& input = request.input(0);
  if (input.dtype == DType::kUInt8)
    return std::make_unique<ResizeKernel<uint8_t>>(resize, input.shape);
  return std::make_unique<ResizeKernel<float>>(resize, input.shape);
}

const Registration<spec::ResizeImages> kResizeImages(prepare_resize, any_dtype);

}  // namespace
}  // namespace glueball::cpu
