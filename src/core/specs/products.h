// Matrix products and convolutions.
#pragma once

#include <string_view>

#include "core/specs/fields.h"
#include "glueball/layout.h"

namespace glueball::spec {

// What a product does to each result before storing it:
//   activation((product - center[channel]) * scale[channel] + bias[channel] + residual)
// The channel is a matrix's column. The extra inputs follow the two operands, in the order scale,
// bias, residual, slopes, center. Vectors are contiguous, and the residual has the output's layout.
// A center is only for float32 on a CPU, and the two swishes only for a CPU.
struct Epilogue {
  enum class Activation : uint8_t {
    kNone,
    kClip,   // to [low, high], which covers ReLU and ReLU6; NaN stays NaN
    kLeaky,  // negative values times slopes[channel]
    kGelu,
    kSwish,      // x * sigmoid(slope * x)
    kHardSwish,  // x * clip(slope * x + intercept, 0, 1)
  };
  friend constexpr std::string_view names_of(Activation) {
    return "none, clip, leaky, gelu, swish, hard_swish";
  }
  bool has_scale = false;
  bool has_bias = false;
  bool has_residual = false;
  Activation activation = Activation::kNone;
  float low = 0;
  float high = 0;
  float slope = 0;
  float intercept = 0;
  bool has_center = false;

  size_t input_count() const {
    return size_t{activation == Activation::kLeaky} + has_scale + has_bias + has_residual +
           has_center;
  }
  GLUEBALL_FIELDS(Epilogue, has_scale, has_bias, has_residual, activation, low, high, slope,
                  intercept, has_center);
};

// (batch..., m, k) times (batch..., k, n). Operands have equal batch shapes and any strides; the
// output is row-major.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  Epilogue epilogue;
  GLUEBALL_FIELDS(MatMul, epilogue);
};

// One entry for each spatial axis, of which there are one to three.
struct ConvolutionGeometry {
  Ints stride;
  Ints padding;  // on both sides
  Ints dilation;
  int64_t groups = 1;
  GLUEBALL_FIELDS(ConvolutionGeometry, stride, padding, dilation, groups);
};

// In all three, images are (batch, channels, spatial...) with channels-last strides, and weights
// are (filters, channels / groups, window...), row-major.

// (input, weight, epilogue inputs...) -> output.
struct Convolution {
  static constexpr std::string_view kName = "convolution";
  ConvolutionGeometry geometry;
  Epilogue epilogue;
  GLUEBALL_FIELDS(Convolution, geometry, epilogue);
};

// (output gradient, weight) -> input gradient, which is also a transposed convolution.
struct ConvolutionInputGradient {
  static constexpr std::string_view kName = "convolution_input_gradient";
  ConvolutionGeometry geometry;
  Shape input_shape;
  GLUEBALL_FIELDS(ConvolutionInputGradient, geometry, input_shape);
};

// (input, output gradient) -> weight gradient.
struct ConvolutionWeightGradient {
  static constexpr std::string_view kName = "convolution_weight_gradient";
  ConvolutionGeometry geometry;
  Shape weight_shape;
  GLUEBALL_FIELDS(ConvolutionWeightGradient, geometry, weight_shape);
};

}  // namespace glueball::spec
