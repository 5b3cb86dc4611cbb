// Elements that are weighted sums of a few others: resizing, padding and sampling of images.
#pragma once

#include <string_view>
#include <vector>

#include "core/specs/fields.h"
#include "glueball/layout.h"

namespace glueball::spec {

// Changes the extent of one axis. The input is dense, and the output has its axis order.
struct Resample {
  static constexpr std::string_view kName = "resample";
  enum class Method : uint8_t {
    kAverage,        // over windows that cover the axis
    kLinear,         // the outer edges of the two axes meet
    kLinearAligned,  // their first and last elements meet
    kNearest,        // for a whole multiple of the extent
    kReflect,        // pads with a mirror image, without the edge
    kEdge,           // pads with the edge
  };
  friend constexpr std::string_view names_of(Method) {
    return "average, linear, linear_aligned, nearest, reflect, edge";
  }
  Method method;
  int axis;
  int64_t input_extent;
  int64_t output_extent;
  int64_t before = 0;  // of padding

  struct Tap {
    int64_t output;
    int64_t input;
    double weight;
  };
  // In order of output, and then of input. Each output has some, and no weight is zero.
  std::vector<Tap> taps() const;
  bool pads() const { return method == Method::kReflect || method == Method::kEdge; }
  GLUEBALL_FIELDS(Resample, method, axis, input_extent, output_extent, before);
};

// output gradient -> input gradient.
struct ResampleGradient {
  static constexpr std::string_view kName = "resample_gradient";
  Resample resample;
  GLUEBALL_FIELDS(ResampleGradient, resample);
};

// Two in one pass over memory, or with `is_gradient` their gradients from the last to the first.
// The input is dense.
struct ResampleTwice {
  static constexpr std::string_view kName = "resample_twice";
  Resample first;
  Resample second;
  bool is_gradient = false;
  GLUEBALL_FIELDS(ResampleTwice, first, second, is_gradient);
};

// In the rest, operands are row-major. The table is a matrix, and there are `taps` arrays of int64
// row numbers, which are clipped, and of weights. These all have one shape.

// (table, row numbers..., weights...) -> the weighted sums of rows, along a new last axis.
struct Blend {
  static constexpr std::string_view kName = "blend";
  int taps;
  GLUEBALL_FIELDS(Blend, taps);
};

// (output gradient, row numbers..., weights...) -> the table's gradient.
struct BlendTableGradient {
  static constexpr std::string_view kName = "blend_table_gradient";
  int taps;
  int64_t rows;
  GLUEBALL_FIELDS(BlendTableGradient, taps, rows);
};

// (table, row numbers..., output gradient) -> the gradient of each array of weights.
struct BlendWeightGradients {
  static constexpr std::string_view kName = "blend_weight_gradients";
  int taps;
  GLUEBALL_FIELDS(BlendWeightGradients, taps);
};

}  // namespace glueball::spec
