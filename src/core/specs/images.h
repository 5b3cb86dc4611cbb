#pragma once

#include <cstdint>
#include <string_view>

#include "core/specs/fields.h"

namespace glueball {

// The numbers and the sampling conventions are OpenCV's. Only kArea averages when it shrinks.
enum class ImageInterpolation : uint8_t { kNearest, kLinear, kCubic, kArea, kLanczos };
constexpr std::string_view names_of(ImageInterpolation) {
  return "nearest, linear, cubic, area, lanczos";
}

namespace spec {

// Input and output are row-major (images, height, width, channels), both uint8 or both float32.
struct ResizeImages {
  static constexpr std::string_view kName = "resize_images";
  int64_t height;
  int64_t width;
  ImageInterpolation interpolation;
  GLUEBALL_FIELDS(ResizeImages, height, width, interpolation);
};

}  // namespace spec
}  // namespace glueball
