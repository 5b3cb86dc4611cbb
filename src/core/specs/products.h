// Matrix products and convolutions.
#pragma once

#include <string_view>

#include "glueball/layout.h"

namespace glueball::spec {

// What a product does to each result before storing it:
//   activation(product * scale[channel] + bias[channel] + residual)
// The channel is a matrix's column. The extra inputs follow the two operands, in the order scale,
// bias, residual, slopes. Vectors are contiguous, and the residual has the output's layout.
struct Epilogue {
  enum class Activation : uint8_t {
    kNone,
    kClip,   // to [low, high], which covers ReLU and ReLU6; NaN stays NaN
    kLeaky,  // negative values times slopes[channel]
    kGelu,
  };
  bool has_scale = false;
  bool has_bias = false;
  bool has_residual = false;
  Activation activation = Activation::kNone;
  float low = 0;
  float high = 0;

  size_t input_count() const {
    return size_t{activation == Activation::kLeaky} + has_scale + has_bias + has_residual;
  }
  bool operator==(const Epilogue&) const = default;
};

// (batch..., m, k) times (batch..., k, n). Operands have equal batch shapes and any strides; the
// output is row-major.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  Epilogue epilogue;
  bool operator==(const MatMul&) const = default;
};

// One entry for each spatial axis, of which there are one to three.
struct ConvolutionGeometry {
  Ints stride;
  Ints padding;  // on both sides
  Ints dilation;
  int64_t groups = 1;
  bool operator==(const ConvolutionGeometry&) const = default;
};

// In all three, images are (batch, channels, spatial...) with channels-last strides, and weights
// are (filters, channels / groups, window...), row-major.

// (input, weight, epilogue inputs...) -> output.
struct Convolution {
  static constexpr std::string_view kName = "convolution";
  ConvolutionGeometry geometry;
  Epilogue epilogue;
  bool operator==(const Convolution&) const = default;
};

// (output gradient, weight) -> input gradient, which is also a transposed convolution.
struct ConvolutionInputGradient {
  static constexpr std::string_view kName = "convolution_input_gradient";
  ConvolutionGeometry geometry;
  Shape input_shape;
  bool operator==(const ConvolutionInputGradient&) const = default;
};

// (input, output gradient) -> weight gradient.
struct ConvolutionWeightGradient {
  static constexpr std::string_view kName = "convolution_weight_gradient";
  ConvolutionGeometry geometry;
  Shape weight_shape;
  bool operator==(const ConvolutionWeightGradient&) const = default;
};

}  // namespace glueball::spec
