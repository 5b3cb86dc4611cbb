#include "ops/vision/interpolation.h"

#include <array>

#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/tensor/creation.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/resampling.h"

namespace glueball {

using enum ElementOp;

void require_images(const Array& x, std::string_view name) {
  require(x.rank() == 4 && is_floating(x.dtype()),
          "expected {} to be floats of shape (batch, channels, height, width), got {}", name, x);
}

void require_shape(const Array& x, std::string_view name, const Shape& shape) {
  require(x.shape() == shape, "expected {} of shape {}, got {}", name, shape, x.shape());
}

Ints pair_of(const Ints& given, std::string_view name, int64_t least, int64_t fallback) {
  Ints pair = given.empty() ? Ints{fallback, fallback} : given;
  require(pair.size() == 2 && std::min(pair[0], pair[1]) >= least &&
              std::max(pair[0], pair[1]) <= INT32_MAX,
          "expected {} to be two numbers of at least {}, got {}", name, least, given);
  return pair;
}

Array ramp(double start, double step, int64_t count, int trailing, const Array& like) {
  Shape shape(trailing + 1, 1);
  shape[0] = count;
  return reshape(arange(start, step, count, like.dtype(), like.device()), shape);
}

Places Places::padded(const Array& at) { return {at, scalar_like(1, at)}; }

Places Places::clamped(const Array& at, int64_t extent, double before, double after) {
  const auto last = static_cast<double>(extent - 1);
  const Array fixed = stop_gradient(at);
  return {select(test(kLess, at, last), maximum(at, 0), last),
          map(kGreaterEqual, fixed, -before) * map(kLessEqual, fixed, last + after)};
}

Array interpolate(const Array& images, const Array& image, const Places& y, const Places& x) {
  struct Tap {
    Array pixel;
    Array weight;
  };
  const auto taps = [](const Places& places, int64_t extent) {
    const Array below = map(kFloor, {stop_gradient(places.at)});
    const Array fraction = places.at - below;
    const auto tap = [&](const Array& pixel, const Array& share) {
      const Array nearest = clip(pixel, 0, extent - 1);
      return Tap{cast(nearest, DType::kInt64),
                 select(map(kEqual, pixel, nearest), share * places.weight, 0)};
    };
    return std::array{tap(below, 1 - fraction), tap(below + 1, fraction)};
  };
  const int64_t height = images.extent(1);
  const int64_t width = images.extent(2);
  const Array pixels =
      row_major(reshape(images, {images.extent(0) * height * width, images.extent(3)}));
  const Array wanted = cast(image, DType::kInt64);
  const Array existing = clip(wanted, 0, images.extent(0) - 1);
  const Places rows = {y.at, select(map(kEqual, wanted, existing), y.weight, 0)};
  const Array first_row = existing * height;
  const auto columns = taps(x, width);
  ArrayList positions;
  ArrayList weights;
  for (const Tap& row : taps(rows, height)) {
    const Array row_start = (first_row + row.pixel) * width;
    for (const Tap& column : columns) {
      positions.push_back(row_start + column.pixel);
      weights.push_back(row.weight * column.weight);
    }
  }
  return blend(pixels, positions, weights);
}

}  // namespace glueball
