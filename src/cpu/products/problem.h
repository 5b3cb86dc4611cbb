// What the kernels in this folder are asked to compute, in the terms that they share.
#pragma once

#include <array>
#include <cstdint>

#include "core/axes.h"
#include "core/backend.h"
#include "core/specs/products.h"

namespace glueball::cpu {

// A `spec::Epilogue` with its operands, of which null ones are left out.
template <class T>
struct BoundEpilogue {
  using Activation = spec::Epilogue::Activation;

  const T* scale = nullptr;
  const T* bias = nullptr;
  const T* residual = nullptr;  // addressed like the output, which it may be
  const T* slopes = nullptr;
  Activation activation = Activation::kNone;
  float low = 0;
  float high = 0;
  float slope = 0;
  float intercept = 0;
  const T* center = nullptr;

  // Whether it at most centres, scales, shifts and clips.
  bool is_simple() const { return !residual && activation <= Activation::kClip; }
  // Whether the activation multiplies a value by a function of itself.
  bool has_gate() const { return activation >= Activation::kGelu; }
  BoundEpilogue without_activation() const {
    BoundEpilogue linear = *this;
    linear.activation = Activation::kNone;
    return linear;
  }

  // Its operands are the inputs from `first` on.
  static BoundEpilogue of(const spec::Epilogue& spec, const KernelArguments& arguments,
                          size_t first = 2) {
    const auto next_if = [&](bool is_present) {
      return is_present ? arguments.input<T>(first++) : nullptr;
    };
    return {next_if(spec.has_scale),
            next_if(spec.has_bias),
            next_if(spec.has_residual),
            next_if(spec.activation == Activation::kLeaky),
            spec.activation,
            spec.low,
            spec.high,
            spec.slope,
            spec.intercept,
            next_if(spec.has_center)};
  }

  // For the part of the output that starts at this channel, `offset` elements in.
  BoundEpilogue at(int64_t channel, int64_t offset) const {
    const auto moved = [](const T* operand, int64_t by) {
      return operand ? operand + by : nullptr;
    };
    return {moved(scale, channel),
            moved(bias, channel),
            moved(residual, offset),
            moved(slopes, channel),
            activation,
            low,
            high,
            slope,
            intercept,
            moved(center, channel)};
  }

  // For one of several stages that each add a part of the sum to `output`.
  BoundEpilogue stage(bool is_first, bool is_last, const T* output) const {
    return {scale,
            is_first ? bias : nullptr,
            is_first ? residual : output,
            slopes,
            is_last ? activation : Activation::kNone,
            low,
            high,
            slope,
            intercept,
            is_first ? center : nullptr};
  }
};

inline bool is_residual(const spec::Epilogue& epilogue, size_t input) {
  return epilogue.has_residual && input == size_t{2} + epilogue.has_scale + epilogue.has_bias;
}

// Output position `o` and tap `t` meet at input position `o * stride + t * dilation - padding`.
struct ConvolutionAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  int64_t source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - padding;
  }
  bool holds(int64_t source) const { return source >= 0 && source < input; }
  bool is_trivial() const { return input == 1 && output == 1 && window == 1 && padding == 0; }
};

// Which of a convolution's three arrays is computed from the other two.
enum class ConvolutionPass : uint8_t { kForward, kInputGradient, kWeightGradient };

// Every convolution is treated as 3-D, with trivial leading axes.
struct ConvolutionProblem {
  ConvolutionPass pass = ConvolutionPass::kForward;
  int64_t batch = 0;
  int64_t groups = 1;
  int64_t channels = 0;  // of all groups together, like `filters`
  int64_t filters = 0;
  std::array<ConvolutionAxis, 3> axes;
  spec::Epilogue epilogue;
  bool has_constant_weight = false;
  // After each pixel, in the forward pass alone: see `core/gaps.h`.
  int64_t input_gap = 0;
  int64_t output_gap = 0;

  int64_t group_channels() const { return channels / groups; }
  int64_t group_filters() const { return filters / groups; }
  int64_t taps() const { return axes[0].window * axes[1].window * axes[2].window; }
  int64_t input_pixels() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_pixels() const { return axes[0].output * axes[1].output * axes[2].output; }

  // The target is the image that the pass makes, or the output; the source is the other one.
  bool is_backward() const { return pass == ConvolutionPass::kInputGradient; }
  int64_t source_channels() const { return is_backward() ? filters : channels; }
  int64_t target_channels() const { return is_backward() ? channels : filters; }
  int64_t source_pitch() const { return source_channels() + input_gap; }  // between pixels
  int64_t target_pitch() const { return target_channels() + output_gap; }
  int64_t source_pixels() const { return is_backward() ? output_pixels() : input_pixels(); }
  int64_t target_pixels() const { return is_backward() ? input_pixels() : output_pixels(); }
  int64_t source_extent(size_t axis) const {
    return is_backward() ? axes[axis].output : axes[axis].input;
  }
  int64_t target_extent(size_t axis) const {
    return is_backward() ? axes[axis].input : axes[axis].output;
  }
};

ConvolutionProblem make_problem(ConvolutionPass pass, const spec::ConvolutionGeometry& geometry,
                                const Shape& input, const Shape& weight);
// The forward pass of a request whose first inputs are the image and the weight.
ConvolutionProblem forward_problem(const spec::ConvolutionGeometry& geometry,
                                   const spec::Epilogue& epilogue, const KernelRequest& request);

}  // namespace glueball::cpu
