// Depthwise convolution for what `dot_depthwise.cc` does not take. It multiplies in float32, which
// holds small sums of codes exactly. A *patch* of the image is widened for one block of channels at
// a time. Its lines are split into phases by the stride, so that each tap reads adjacent pixels.
#include <array>

#include "core/check.h"
#include "core/element_types.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/narrow_kernel.h"
#include "cpu/products/product.h"
#include "cpu/simd.h"

#ifndef GLUEBALL_CPU_PRODUCTS_NARROW_DEPTHWISE_ONCE
#define GLUEBALL_CPU_PRODUCTS_NARROW_DEPTHWISE_ONCE
namespace glueball::cpu {
namespace {

constexpr int64_t kPixelGroup = 7;
constexpr int64_t kMostStride = 4;
constexpr int64_t kMostTaps = (1 << 24) / (255 * 255);

// The pixels of a patch that lie in the image. Offsets in the patch count pixels.
struct Widening {
  struct Phase {
    int64_t source;  // bytes into a line
    int64_t target;
    int64_t count;
  };
  const std::byte* source;
  int64_t lines;
  int64_t line_bytes;
  int64_t step_bytes;  // between the pixels of a phase
  int64_t channels;
  float* target;
  int64_t line_pixels;
  std::array<Phase, kMostStride> phases;
};

// sums[line][pixel][channel], and up to a group of pixels beyond.
struct PatchProduct {
  const float* patch;
  int64_t line_pixels;  // of the patch, between two lines of sums
  std::span<const int64_t> taps;
  const float* weights;
  int64_t lines;
  int64_t pixels;
  uint32_t* sums;
};

struct PatchKernels {
  int64_t block;  // of channels
  void (*widen)(const Widening& widening);
  void (*multiply)(const PatchProduct& product);
};

}  // namespace
}  // namespace glueball::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/narrow/depthwise.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = 2 * kLanes;

template <class T>
void widen(const Widening& given) {
  const Widening work = given;  // so that stores cannot alias it
  const auto widen_lines = [&](auto part) HWY_ATTR {
    for (const Widening::Phase& phase : work.phases) {
      for (int64_t line = 0; line < work.lines && phase.count > 0; ++line) {
        const std::byte* source = work.source + line * work.line_bytes + phase.source;
        float* target = work.target + (line * work.line_pixels + phase.target) * kBlock;
        for (int64_t i = 0; i < phase.count; ++i, target += kBlock) {
          const T* pixel = reinterpret_cast<const T*>(source + i * work.step_bytes);
          store(load_real(pixel, part_of_vector(part, 0)), target);
          store(load_real(pixel + kLanes, part_of_vector(part, 1)), target + kLanes);
        }
      }
    }
  };
  if (work.channels == kBlock) return widen_lines(Whole());
  widen_lines(work.channels);
}

// AVX2 has no register to spare for the pixel.
HWY_INLINE void add_product_with(FloatVec& sum, FloatVec weight, const float* pixel) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0"
               : "+x"(sum.raw)
               : "x"(weight.raw), "m"(*reinterpret_cast<const __m256*>(pixel)));
#else
  sum = hn::MulAdd(weight, load(pixel), sum);
#endif
}

template <class Sum>
void multiply(const PatchProduct& given) {
  const PatchProduct product = given;
  constexpr int kVectors = 2 * kPixelGroup;
  for (int64_t line = 0; line < product.lines; ++line) {
    for (int64_t pixel = 0; pixel < product.pixels; pixel += kPixelGroup) {
      const float* corner = product.patch + (line * product.line_pixels + pixel) * kBlock;
      const float* weights = product.weights;
      FloatVec sums[kVectors];
      GLUEBALL_UNROLL for (FloatVec& sum : sums) sum = splat(0.0f);
      for (const int64_t tap : product.taps) {
        const FloatVec weight[2] = {load(weights), load(weights + kLanes)};
        GLUEBALL_UNROLL for (int i = 0; i < kVectors; ++i) {
          add_product_with(sums[i], weight[i % 2], corner + tap + i * kLanes);
        }
        weights += kBlock;
      }
      Sum* target = reinterpret_cast<Sum*>(product.sums) + (line * product.pixels + pixel) * kBlock;
      GLUEBALL_UNROLL for (int i = 0; i < kVectors; ++i) {
        if constexpr (std::is_same_v<Sum, float>) {
          store(sums[i], target + i * kLanes);
        } else {
          store(to_small_integers(sums[i]), target + i * kLanes);
        }
      }
    }
  }
}

PatchKernels find_patch_kernels(DType dtype) {
  if (dtype == DType::kBFloat16) return {kBlock, widen<BFloat16>, multiply<float>};
  return {kBlock, dtype == DType::kInt8 ? widen<int8_t> : widen<uint8_t>, multiply<int32_t>};
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(find_patch_kernels);

// How far a window reaches beyond its first pixel.
int64_t halo_of(const ConvolutionAxis& axis) { return (axis.window - 1) * axis.dilation; }

// A part of the packed weight is a block of channels: [tap][channel], in float32.
class DepthwiseKernel final : public NarrowKernel {
 public:
  DepthwiseKernel(const ConvolutionProblem& problem, const KernelRequest& request)
      : NarrowKernel(problem.epilogue, request, problem.channels),
        problem_(problem),
        weight_dtype_(request.input(1).dtype),
        element_bytes_(static_cast<int64_t>(size_of(request.input(0).dtype))),
        kernels_(HWY_DYNAMIC_DISPATCH(find_patch_kernels)(request.input(0).dtype)) {
    choose_patches();
    for (int64_t i = 0; i < down().window; ++i) {
      for (int64_t j = 0; j < along().window; ++j) {
        const int64_t x = j * along().dilation;
        const int64_t offset = i * down().dilation * line_pixels() +
                               x % along().stride * phase_pixels_ + x / along().stride;
        taps_.push_back(offset * kernels_.block);
      }
    }
    const int64_t multiplications =
        problem.batch * problem.output_pixels() * problem.channels * problem.taps();
    const int64_t tasks = task_count_for(2 * multiplications);
    const int64_t patches = problem.batch * patches_down_ * patches_along_;
    channel_groups_ = std::min(divide_up(problem.channels, kWidestDots), divide_up(tasks, patches));
    const int64_t sums = (lines_ * pixels_ + kPixelGroup) * kernels_.block;
    declare({.parts = divide_up(problem.channels, kernels_.block),
             .part_bytes = problem.taps() * kernels_.block * kWordBytes,
             .kept_format = problem.has_constant_weight
                                ? std::optional(text("depthwise blocks of {}", kernels_.block))
                                : std::nullopt,
             .pieces = patches * channel_groups_,
             .tasks = tasks,
             .thread_bytes = (patch_floats() + sums) * kWordBytes});
  }

 private:
  const ConvolutionAxis& down() const { return problem_.axes[1]; }
  const ConvolutionAxis& along() const { return problem_.axes[2]; }
  int64_t line_pixels() const { return along().stride * phase_pixels_; }
  int64_t source_lines(int64_t lines) const {
    return (lines - 1) * down().stride + halo_of(down()) + 1;
  }
  int64_t patch_floats() const { return source_lines(lines_) * line_pixels() * kernels_.block; }

  // A patch and its sums fit the first-level cache, unless the window is too wide for that.
  void choose_patches() {
    constexpr int64_t kCacheBytes = 26 << 10;
    const int64_t cache_pixels = kCacheBytes / (kernels_.block * kWordBytes);
    const int64_t most_pixels =
        std::max((along().stride == 1 ? 4 : 2) * kPixelGroup, halo_of(along()));
    patches_along_ = divide_up(along().output, round_up(most_pixels, kPixelGroup));
    pixels_ = round_up(divide_up(along().output, patches_along_), kPixelGroup);
    phase_pixels_ = pixels_ + halo_of(along()) / along().stride;
    const int64_t fitting = (cache_pixels - halo_of(down()) * line_pixels()) /
                            (down().stride * line_pixels() + pixels_);
    patches_down_ = divide_up(down().output, std::max(fitting, 2 * halo_of(down()) + 1));
    lines_ = divide_up(down().output, patches_down_);
  }

  void pack_part(const std::byte* weight, int64_t part, std::byte* packed) const override {
    const int64_t taps = problem_.taps();
    const int64_t first = part * kernels_.block;
    const auto element = [&](int64_t index) -> float {
      if (weight_dtype_ == DType::kInt8) return reinterpret_cast<const int8_t*>(weight)[index];
      if (weight_dtype_ == DType::kUInt8) return reinterpret_cast<const uint8_t*>(weight)[index];
      return reinterpret_cast<const BFloat16*>(weight)[index];
    };
    auto* target = reinterpret_cast<float*>(packed);
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t channel = first; channel < first + kernels_.block; ++channel) {
        *target++ = channel < problem_.channels ? element(channel * taps + tap) : 0;
      }
    }
  }

  // For the patch whose output starts at (y, x). What lies in the padding is cleared.
  Widening start_patch(const std::byte* image, int64_t y, int64_t x, int64_t lines, int64_t pixels,
                       float* patch) const {
    const int64_t top = down().source(y, 0);
    const int64_t bottom = top + source_lines(lines);
    const int64_t left = along().source(x, 0);
    const int64_t right = along().source(x + pixels - 1, along().window - 1) + 1;
    if (top < 0 || bottom > down().input || left < 0 || right > along().input) {
      std::fill_n(patch, patch_floats(), 0.0f);
    }
    const int64_t first_line = std::clamp<int64_t>(top, 0, down().input);
    const int64_t pixel_bytes = problem_.channels * element_bytes_;
    const int64_t stride = along().stride;
    Widening widening{.source = image + first_line * along().input * pixel_bytes,
                      .lines = std::min(bottom, down().input) - first_line,
                      .line_bytes = along().input * pixel_bytes,
                      .step_bytes = stride * pixel_bytes,
                      .target = patch,
                      .line_pixels = line_pixels()};
    for (int64_t phase = 0; phase < stride; ++phase) {
      const auto count_before = [&](int64_t bound) {
        return divide_up(std::max<int64_t>(0, bound - left - phase), stride);
      };
      const int64_t first = count_before(0);
      widening.phases[phase] = {(left + phase + first * stride) * pixel_bytes,
                                (first_line - top) * line_pixels() + phase * phase_pixels_ + first,
                                count_before(std::min(right, along().input)) - first};
    }
    return widening;
  }

  void compute(const Operands& operands, int64_t number, Workspace workspace) const override {
    const auto next_digit = [&number](int64_t base) {
      return std::exchange(number, number / base) % base;
    };
    const int64_t group = next_digit(channel_groups_);
    const int64_t x = next_digit(patches_along_) * pixels_;
    const int64_t y = next_digit(patches_down_) * lines_;
    const int64_t image = number;
    const int64_t lines = std::min(lines_, down().output - y);
    const int64_t pixels = std::min(pixels_, along().output - x);
    const int64_t channels = problem_.channels;
    const int64_t block = kernels_.block;
    const auto first_channel = [&](int64_t of_group) {
      const int64_t grains = divide_up(channels, kWidestDots);
      return std::min(channels, grains * of_group / channel_groups_ * kWidestDots);
    };

    auto* patch = reinterpret_cast<float*>(workspace.bytes);
    auto* sums = reinterpret_cast<uint32_t*>(patch + patch_floats());
    const int64_t image_bytes = problem_.input_pixels() * channels * element_bytes_;
    Widening widening =
        start_patch(operands.left + image * image_bytes, y, x, lines, pixels, patch);
    const std::byte* source = widening.source;
    const int64_t joined_lines = pixels == along().output ? lines : 1;
    const int64_t end = first_channel(group + 1);
    for (int64_t channel = first_channel(group); channel < end; channel += block) {
      widening.source = source + channel * element_bytes_;
      widening.channels = std::min(block, end - channel);
      kernels_.widen(widening);
      const float* weights = reinterpret_cast<const float*>(operands.packed);
      kernels_.multiply({patch, down().stride * line_pixels(), taps_,
                         weights + channel * std::ssize(taps_), lines, pixels, sums});
      for (int64_t line = 0; line < lines; line += joined_lines) {
        const int64_t pixel = (image * down().output + y + line) * along().output + x;
        operands.finish({sums + line * pixels * block, block, joined_lines * pixels,
                         widening.channels, channel, pixel * channels + channel, channels});
      }
    }
  }

  ConvolutionProblem problem_;
  DType weight_dtype_;
  int64_t element_bytes_;
  PatchKernels kernels_;
  int64_t lines_ = 0;  // of a patch's output
  int64_t pixels_ = 0;
  int64_t phase_pixels_ = 0;
  int64_t patches_down_ = 0;
  int64_t patches_along_ = 0;
  int64_t channel_groups_ = 0;
  SmallVector<int64_t, 9> taps_;  // their offsets in a patch
};

}  // namespace

bool suits_narrow_depthwise(const ConvolutionProblem& problem) {
  constexpr int64_t kWidestHalo = 72;
  const auto is_compact = [](const ConvolutionAxis& axis) {
    return axis.stride <= kMostStride && halo_of(axis) <= kWidestHalo;
  };
  return problem.groups > 1 && problem.channels == problem.groups &&
         problem.filters == problem.groups && problem.taps() <= kMostTaps &&
         problem.axes[0].is_trivial() && is_compact(problem.axes[1]) && is_compact(problem.axes[2]);
}

std::unique_ptr<Kernel> narrow_depthwise(const ConvolutionProblem& problem,
                                         const KernelRequest& request) {
  return std::make_unique<DepthwiseKernel>(problem, request);
}

}  // namespace glueball::cpu
#endif
