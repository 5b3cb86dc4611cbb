// Crops at random places, of one picture or alike for a batch. They read what they draw, so they
// cannot be planned.
#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/images.h"
#include "primitives/random.h"

namespace glueball {
namespace {

constexpr int kRows = -3;
constexpr int kColumns = -2;

struct Extents {
  int64_t width;
  int64_t height;
};

Extents extents_of(const Array& image, Extents wanted) {
  require((image.rank() == 3 || image.rank() == 4) && image.size() > 0,
          "expected an image of 3 axes or a batch of 4, got {}", image);
  require(wanted.width > 0 && wanted.height > 0, "expected a positive size, got {} by {}",
          wanted.width, wanted.height);
  return {image.extent(kColumns), image.extent(kRows)};
}

void check_range(std::string_view name, const Floats& range, double most) {
  require(range.size() == 2 && range[0] >= 0 && range[0] <= range[1] && range[1] <= most,
          "expected {} to be a lower and an upper bound from 0 to {}, got {}", name, most, range);
}

double draw(double low, double high) {
  if (low == high) return low;
  return random_uniform({}, DType::kFloat64, Device(), low, high).item().real();
}

// Where a part starts on an axis that has `room` to spare, by its share of that.
int64_t start_within(int64_t room, const Floats& shares) {
  const auto at = [&](double share) { return std::floor(share * static_cast<double>(room)); };
  if (at(shares[0]) == at(shares[1])) return static_cast<int64_t>(at(shares[0]));
  return std::min(room, static_cast<int64_t>(draw(at(shares[0]), at(shares[1]) + 1)));
}

Array resized_part(const Array& image, Extents part, const Floats& across, const Floats& down,
                   Extents wanted, int64_t method) {
  require(method >= 0 && method <= 4, "expected an interp from 0 to 4, got {}", method);
  const int64_t x = start_within(image.extent(kColumns) - part.width, across);
  const int64_t y = start_within(image.extent(kRows) - part.height, down);
  Array cut = slice_axis(slice_axis(image, kRows, y, y + part.height), kColumns, x, x + part.width);
  if (part.width == wanted.width && part.height == wanted.height) return cut;
  const spec::ResizeImages resize{wanted.height, wanted.width,
                                  static_cast<ImageInterpolation>(method)};
  if (image.rank() == 4) return resize_images(cut, resize);
  return squeeze(resize_images(expand_dims(cut, 0), resize), {0});
}

// The largest part of these proportions, up to their own size.
Extents fitted(Extents wanted, Extents whole) {
  const double scale =
      std::min({1.0, static_cast<double>(whole.width) / static_cast<double>(wanted.width),
                static_cast<double>(whole.height) / static_cast<double>(wanted.height)});
  const auto scaled = [scale](int64_t extent, int64_t most) {
    return std::clamp<int64_t>(std::llround(scale * static_cast<double>(extent)), 1, most);
  };
  return {scaled(wanted.width, whole.width), scaled(wanted.height, whole.height)};
}

Array random_crop(const Array& image, const Floats& across, const Floats& down, int64_t width,
                  int64_t height, int64_t method) {
  check_range("xrange", across, 1);
  check_range("yrange", down, 1);
  const Extents wanted{width, height};
  if (image.is_abstract() && (across[0] != across[1] || down[0] != down[1])) throw NeedsValues();
  return resized_part(image, fitted(wanted, extents_of(image, wanted)), across, down, wanted,
                      method);
}

Array random_resized_crop(const Array& image, int64_t width, int64_t height, const Floats& area,
                          const Floats& ratio, int64_t method, int64_t trials) {
  check_range("area", area, 1e6);
  check_range("ratio", ratio, 1e6);
  require(ratio[0] > 0, "expected a positive ratio, got {}", ratio);
  const Extents wanted{width, height};
  const Extents whole = extents_of(image, wanted);
  if (image.is_abstract()) throw NeedsValues();
  for (int64_t trial = 0; trial < trials; ++trial) {
    const double pixels = draw(area[0], area[1]) * static_cast<double>(whole.width * whole.height);
    const double aspect = std::exp(draw(std::log(ratio[0]), std::log(ratio[1])));
    const Extents part{std::llround(std::sqrt(pixels * aspect)),
                       std::llround(std::sqrt(pixels / aspect))};
    if (std::min(part.width, part.height) > 0 && part.width <= whole.width &&
        part.height <= whole.height) {
      return resized_part(image, part, {0, 1}, {0, 1}, wanted, method);
    }
  }
  return resized_part(image, fitted(wanted, whole), {0.5, 0.5}, {0.5, 0.5}, wanted, method);
}

void infer_cropped_shape(Inference& inference) {
  std::optional<Shape> shape = inference.inputs[0].shape;
  if (!shape || shape->size() < 3) return;
  *(shape->end() + kRows) = inference.attributes.get<int64_t>("height");
  *(shape->end() + kColumns) = inference.attributes.get<int64_t>("width");
  inference.outputs[0].refine(*shape);
}

void define_random_crops(Table& table) {
  table
      .define("_image_random_crop", "data, xrange=(0, 1), yrange=(0, 1), width, height, interp=1",
              "A part of this size, whose place is drawn from the given shares of the spare room. "
              "A picture that is too small is enlarged.",
              random_crop)
      .aliases("_npx__image_random_crop")
      .expose("npx.image.random_crop")
      .infer_shapes(infer_cropped_shape);
  table
      .define("_image_random_resized_crop",
              "data, width, height, area=(0.08, 1), ratio=(0.75, 1.3333333333333333), interp=1, "
              "max_trial=10",
              "Resizes a random part, whose share of the area and whose aspect are drawn from the "
              "ranges. If `max_trial` draws do not fit, it takes the middle.",
              random_resized_crop)
      .aliases("_npx__image_random_resized_crop")
      .expose("npx.image.random_resized_crop")
      .infer_shapes(infer_cropped_shape);
}

const Family kRandomCrops(define_random_crops);

}  // namespace
}  // namespace glueball
