// Pooling, softmax and normalisation, each with its gradient. A gradient has the layout of the
// array that it belongs to.
#pragma once

#include <string_view>

#include "core/specs/fields.h"
#include "glueball/layout.h"

namespace glueball::spec {

// Windows that slide over an image's spatial axes, with one entry for each axis. Window `w` starts
// at `w * stride - padding`, and the last ones may overhang the padding. A window's elements are
// its taps, numbered row-major.
struct Windows {
  Shape extent;
  Ints stride;
  Ints padding;
  Ints dilation;
  Shape count;
  GLUEBALL_FIELDS(Windows, extent, stride, padding, dilation, count);
};

// Images are (batch, channels, spatial...) with channels-last strides, and windows are not dilated.
// NaN wins a maximum. A window with nothing in it gives 0, or the lowest number for a maximum.
struct Pool {
  static constexpr std::string_view kName = "pool";
  enum class Kind : uint8_t {
    kMax,
    kSum,
    kMean,  // padding counts as zeros, but the overhang does not count
    kMeanOfImage,
  };
  friend constexpr std::string_view names_of(Kind) { return "max, sum, mean, mean_of_image"; }
  Kind kind;
  Windows windows;
  bool gives_taps = false;  // a second output says which tap was the first maximum

  DType tap_dtype() const {
    return element_count(windows.extent) <= 256 ? DType::kUInt8 : DType::kInt64;
  }
  GLUEBALL_FIELDS(Pool, kind, windows, gives_taps);
};

// (output gradient, the taps of a maximum) -> input gradient.
struct PoolGradient {
  static constexpr std::string_view kName = "pool_gradient";
  Pool pool;
  Shape input_shape;
  GLUEBALL_FIELDS(PoolGradient, pool, input_shape);
};

// The softmax of `scale * x` along an axis, or its logarithm. The input is dense, and the output
// has its layout.
struct Softmax {
  static constexpr std::string_view kName = "softmax";
  int axis;
  bool logarithm = false;
  double scale = 1;  // positive
  GLUEBALL_FIELDS(Softmax, axis, logarithm, scale);
};

// (output gradient, output) -> input gradient.
struct SoftmaxGradient {
  static constexpr std::string_view kName = "softmax_gradient";
  Softmax softmax;
  GLUEBALL_FIELDS(SoftmaxGradient, softmax);
};

// In the rest, the data is dense and varies fastest along `axis`. Means, variances, gamma and beta
// are contiguous vectors as long as that axis.

// data -> (mean, biased variance) over all other axes.
struct BatchMoments {
  static constexpr std::string_view kName = "batch_moments";
  int axis;
  GLUEBALL_FIELDS(BatchMoments, axis);
};

// (data, mean, variance, gamma, beta, residual if any) -> relu(normalised data + residual).
// The mean and variance must be the data's `BatchMoments`, so they get no gradient of their own.
// Having them as inputs lets the tape keep them without keeping the output.
struct BatchNorm {
  static constexpr std::string_view kName = "batch_norm";
  int axis;
  double epsilon;
  bool has_residual = false;
  bool has_relu = false;
  GLUEBALL_FIELDS(BatchNorm, axis, epsilon, has_residual, has_relu);
};

// (output gradient, data, mean, variance, gamma, beta) -> the gradients of data, gamma and beta.
// A ReLU's mask is computed again from these. With a residual too it cannot be, so the output is a
// seventh input, and the residual's gradient a fourth result.
struct BatchNormGradient {
  static constexpr std::string_view kName = "batch_norm_gradient";
  BatchNorm norm;

  bool reads_output() const { return norm.has_relu && norm.has_residual; }
  GLUEBALL_FIELDS(BatchNormGradient, norm);
};

// (data, gamma, beta) -> output, normalised along `axis`.
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  int axis;
  double epsilon;
  GLUEBALL_FIELDS(LayerNorm, axis, epsilon);
};

// (output gradient, data, gamma) -> the gradients of data, gamma and beta.
struct LayerNormGradient {
  static constexpr std::string_view kName = "layer_norm_gradient";
  LayerNorm norm;
  GLUEBALL_FIELDS(LayerNormGradient, norm);
};

}  // namespace glueball::spec
