#pragma once

#include <array>

#include "core/specs/fields.h"
#include "core/specs/products.h"

namespace glueball::spec {

// Three 2-D float32 convolutions in a row, as in MobileNetV2: a pointwise one that widens the
// image, a depthwise 3 x 3 one with a stride and padding of at most 2, and a pointwise one that
// narrows it. Inputs are the image, then the weight and epilogue inputs of each. Only the last has
// a residual.
struct InvertedResidual {
  static constexpr std::string_view kName = "inverted_residual";
  std::array<Convolution, 3> stages;
  GLUEBALL_FIELDS(InvertedResidual, stages);
};

}  // namespace glueball::spec
