// Reading images at computed places, and the checks that warps and regions share.
#pragma once

#include <string_view>

#include "glueball/array.h"

namespace glueball {

void require_images(const Array& x, std::string_view name = "data");
void require_shape(const Array& x, std::string_view name, const Shape& shape);
// Two extents of at least `least`. An empty tuple stands for `fallback`.
Ints pair_of(const Ints& given, std::string_view name, int64_t least, int64_t fallback = -1);

// start, start + step, ..., in the dtype of `like` and followed by `trailing` axes of extent 1.
Array ramp(double start, double step, int64_t count, int trailing, const Array& like);

// Fractional places along one axis of an image, and how much each counts.
struct Places {
  Array at;
  Array weight;

  // Pixels beyond the image are zeros.
  static Places padded(const Array& at);
  // Places from `before` ahead of the first pixel to `after` past the last read the nearest edge.
  // Those further out do not count.
  static Places clamped(const Array& at, int64_t extent, double before, double after);
};

// Bilinear interpolation in images of (count, height, width, channels). `image`, `y` and `x`
// broadcast, and the channels follow their axes. An image that does not exist gives zeros.
Array interpolate(const Array& images, const Array& image, const Places& y, const Places& x);

}  // namespace glueball
