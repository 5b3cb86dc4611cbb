// Operators on one picture, (height, width, channels), or on a batch of them. A random operator
// draws once for a whole batch. Colours run from 0 to 255.
#include "primitives/images.h"

#include <numbers>

#include "core/check.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/random.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

using In = const Array&;
constexpr int kRows = -3;
constexpr int kColumns = -2;

In checked(In image) {
  require(image.rank() == 3 || image.rank() == 4,
          "expected an image of 3 axes or a batch of 4, got {}", image);
  return image;
}

Array constant(const std::vector<double>& values, const Shape& shape, In like) {
  return cast(Array::from_vector(values, shape, like.device()), like.dtype());
}

Array floating(In image) {
  return is_floating(image.dtype()) ? image : cast(image, DType::kFloat32);
}

// One value for each channel, from as many or from one.
std::vector<double> per_channel(std::string_view name, const Floats& values, int64_t channels) {
  require(values.size() == 1 || std::ssize(values) >= channels,
          "expected one {} or one for each of {} channels, got {}", name, channels, values.size());
  if (values.size() == 1) return std::vector<double>(channels, values[0]);
  return {values.begin(), values.begin() + channels};
}

Array normalize(In data, const Floats& mean, const Floats& deviation) {
  const int64_t channels = checked(data).extent(-3);
  require(channels == 1 || channels == 3, "expected 1 or 3 channels before the rows, got {}", data);
  require(is_floating(data.dtype()), "expected floats, as to_tensor gives, got {}", data);
  const auto by_channel = [&](std::string_view name, const Floats& values) {
    return constant(per_channel(name, values, channels), {channels, 1, 1}, data);
  };
  return (data - by_channel("mean", mean)) / by_channel("std", deviation);
}

Array resize_to(In image, int64_t width, int64_t height, int64_t method) {
  require(method >= 0 && method <= 4, "expected an interp from 0 to 4, got {}", method);
  const spec::ResizeImages resize{height, width, static_cast<ImageInterpolation>(method)};
  if (checked(image).rank() == 4) return resize_images(image, resize);
  return squeeze(resize_images(expand_dims(image, 0), resize), {0});
}

Array resize(In image, const Ints& size, bool keep_ratio, int64_t method) {
  require(size.size() == 1 || size.size() == 2, "expected a size or (width, height), got {}", size);
  int64_t width = size.front(), height = size.back();
  const int64_t rows = checked(image).extent(kRows), columns = image.extent(kColumns);
  if (size.size() == 1 && keep_ratio && rows > 0 && columns > 0) {
    height = rows > columns ? rows * size[0] / columns : size[0];
    width = rows > columns ? size[0] : columns * size[0] / rows;
  }
  return resize_to(image, width, height, method);
}

Array crop(In image, int64_t x, int64_t y, int64_t width, int64_t height) {
  require(x >= 0 && y >= 0 && width > 0 && height > 0 &&
              width <= checked(image).extent(kColumns) - x && height <= image.extent(kRows) - y,
          "a crop of {} by {} at ({}, {}) does not lie within {}", width, height, x, y, image);
  return slice_axis(slice_axis(image, kRows, y, y + height), kColumns, x, x + width);
}

// OpenCV's border types other than the constant, for one axis.
Array extend(In image, int axis, int64_t before, int64_t after, int64_t type) {
  const int64_t extent = image.extent(axis);
  std::vector<int64_t> positions;
  const int64_t period =
      type == 3 ? extent : std::max<int64_t>(2 * extent - (type == 4 ? 2 : 0), 1);
  for (int64_t i = -before; i < extent + after; ++i) {
    const int64_t phase = (i % period + period) % period;
    positions.push_back(type == 1 ? i : phase < extent ? phase : period - phase - (type == 2));
  }
  return gather(image, {Array::from_vector(positions, {std::ssize(positions)}, image.device())},
                axis, Bounds::kClip);
}

Array add_border(In image, int64_t top, int64_t bottom, int64_t left, int64_t right, int64_t type,
                 double value, const Floats& values) {
  require(image.rank() == 3 && image.size() > 0, "expected one image, got {}", image);
  require(std::min({top, bottom, left, right}) >= 0, "a border cannot be negative");
  require(type >= 0 && type <= 4, "expected a border type from 0 to 4, got {}", type);
  if (type != 0) return extend(extend(image, 0, top, bottom, type), 1, left, right, type);
  const int64_t rows = image.extent(0), columns = image.extent(1), channels = image.extent(2);
  const Array colour = constant(
      per_channel("value", values.empty() ? Floats{value} : values, channels), {channels}, image);
  const Array canvas =
      broadcast_to(colour, {top + rows + bottom, left + columns + right, channels});
  return row_major(with_slice(canvas, {{top, rows}, {left, columns}}, image));
}

// Bilinear, about the centre, with zeros beyond the edges.
Array rotate(In images, In degrees, bool zoom_in, bool zoom_out) {
  require(images.rank() == 4 && is_floating(images.dtype()) && images.size() > 0,
          "expected floats of shape (images, channels, height, width), got {}", images);
  const int64_t count = images.extent(0), height = images.extent(2), width = images.extent(3);
  require(degrees.size() == count, "expected {} angles, got {}", count, degrees);
  const Array angles =
      reshape(cast(degrees, DType::kFloat64), {count, 1, 1}) * (std::numbers::pi / 180);
  Array cosine = map(ElementOp::kCos, {angles}), sine = map(ElementOp::kSin, {angles});
  if (zoom_in || zoom_out) {
    const double aspect = static_cast<double>(std::max(height, width)) / std::min(height, width);
    const Array growth = abs(cosine) + aspect * abs(sine);
    cosine = zoom_out ? cosine * growth : cosine / growth;
    sine = zoom_out ? sine * growth : sine / growth;
  }
  const auto centred = [&](int64_t extent, const Shape& shape) {
    return reshape(arange((1 - extent) / 2.0, 1, extent, DType::kFloat64, images.device()), shape);
  };
  const Array down = centred(height, {height, 1}), across = centred(width, {width});
  // Positions in the picture once it has a border of zeros.
  const Array x = across * cosine - down * sine + (width + 1) / 2.0;
  const Array y = across * sine + down * cosine + (height + 1) / 2.0;
  const Array framed = pad(move_axis(images, 1, 3), {0, 1, 1, 0}, {0, 1, 1, 0}, 0);
  const Array which = reshape(arange(0, 1, count, DType::kFloat64, images.device()), {count, 1, 1});
  const Array left = map(ElementOp::kFloor, {x}), top = map(ElementOp::kFloor, {y});
  const auto blend = [&](In a, In b, In share) {
    return a + (b - a) * expand_dims(cast(share, images.dtype()), -1);
  };
  const auto along_row = [&](In row) {
    return blend(gather(framed, {which, row, left}, 0, Bounds::kClip),
                 gather(framed, {which, row, left + 1}, 0, Bounds::kClip), x - left);
  };
  return move_axis(blend(along_row(top), along_row(top + 1), y - top), 3, 1);
}

Array draw(In like, double low, double high) {
  require(low <= high, "the lower bound, {}, exceeds the upper, {}", low, high);
  return cast(random_uniform({}, DType::kFloat32, Generator::serial(like.device()), low, high),
              like.dtype());
}

Array flip_at_random(In image, int axis, double p) {
  require(p >= 0 && p <= 1, "expected p from 0 to 1, got {}", p);
  const Array flipped = flip(checked(image), {axis});
  const Array chance = random_uniform({}, DType::kFloat64, Generator::serial(image.device()));
  if (!chance.is_abstract()) return chance.item().real() >= 1 - p ? flipped : image.lazy_copy();
  return select(test(ElementOp::kGreaterEqual, chance, 1 - p), flipped, image);
}

// Applies `change` to the picture as floats. Bytes are clipped to their range afterwards.
Array recolour(In image, const std::function<Array(In)>& change) {
  const int64_t channels = checked(image).extent(-1);
  require(channels == 1 || channels == 3, "expected 1 or 3 channels last, got {}", image);
  const Array changed = change(floating(image));
  return cast(image.dtype() == DType::kUInt8 ? clip(changed, 0, 255) : changed, image.dtype());
}

bool is_grey(In image) { return image.extent(-1) == 1; }

// A reduction over three elements is slow, so channels are taken apart instead.
ArrayList channels_of(In image) { return split(image, -1, {1, 1, 1}); }

Array luma(In image) {
  if (is_grey(image)) return image;
  const ArrayList rgb = channels_of(image);
  return multiply_add(rgb[0], 0.299, multiply_add(rgb[1], 0.587, rgb[2] * 0.114));
}

Array brighten(In image, In factor) { return image * factor; }

Array contrast(In image, In factor) {
  const Array grey = luma(mean(image, {kRows, kColumns}, true));
  return multiply_add(image, factor, grey * (1 - factor));
}

Array saturate(In image, In factor) {
  return is_grey(image) ? image : multiply_add(image, factor, luma(image) * (1 - factor));
}

// Turns the hue by a share of the circle, which keeps each pixel's highest and lowest channel.
Array turn_hue(In image, In turns) {
  if (is_grey(image)) return image;
  const ArrayList rgb = channels_of(image);
  const Array high = maximum(maximum(rgb[0], rgb[1]), rgb[2]);
  const Array range = high - minimum(minimum(rgb[0], rgb[1]), rgb[2]);
  const auto is_highest = [&](int c) { return test(ElementOp::kEqual, rgb[c], high); };
  const auto near = [&](int c) { return rgb[(c + 1) % 3] - rgb[(c + 2) % 3] + 2 * c * range; };
  const Array sixths = select(is_highest(0), near(0), select(is_highest(1), near(1), near(2))) /
                           select(range, range, 1) +
                       6 * turns;
  ArrayList turned;
  for (const int offset : {5, 3, 1}) {
    const Array shifted = sixths + offset;
    const Array phase = shifted - 6 * map(ElementOp::kFloor, {shifted / 6});
    turned.push_back(high - range * clip(minimum(phase, 4 - phase), 0, 1));
  }
  return concatenate(turned, -1);
}

using Adjustment = Array (*)(In image, In amount);
struct Jitter {
  const char* name;
  Adjustment adjust;
  double neutral;
};
constexpr Jitter kJitters[] = {{"brightness", brighten, 1},
                               {"contrast", contrast, 1},
                               {"saturation", saturate, 1},
                               {"hue", turn_hue, 0}};

Array adjust_at_random(In image, Adjustment adjust, double low, double high) {
  return recolour(image, [&](In pixels) { return adjust(pixels, draw(pixels, low, high)); });
}

// The order is drawn too, so this cannot be planned.
Array jitter_colour(In image, double brightness, double contrast, double saturation, double hue) {
  const double spreads[] = {brightness, contrast, saturation, hue};
  Array result = checked(image).lazy_copy();
  for (const int64_t i : random_permutation(4, image.device()).to_vector<int64_t>()) {
    const Jitter& jitter = kJitters[i];
    if (spreads[i] <= 0) continue;
    result = adjust_at_random(result, jitter.adjust, jitter.neutral - spreads[i],
                              jitter.neutral + spreads[i]);
  }
  return result;
}

// Shifts all pixels along the principal components of ImageNet's colours.
Array light(In pixels, In amounts) {
  if (is_grey(pixels)) return pixels;
  const Array directions =
      constant({-0.5675, 0.7192, 0.4009, -0.5808, -0.0045, -0.8140, -0.5836, -0.6948, 0.4203},
               {3, 3}, pixels);
  return pixels + sum(directions * (amounts * constant({55.46, 4.794, 1.148}, {3}, pixels)), {1});
}

// Each of these is in `nd.image` and `npx.image`.
template <class Body>
Definition define(Table& table, const std::string& name, std::string_view signature,
                  std::string_view doc, Body body) {
  return table.define("_image_" + name, signature, doc, body)
      .aliases("_npx__image_" + name)
      .expose("npx.image." + name);
}

void define_geometry(Table& table) {
  define(table, "to_tensor", "data", "Moves the channels first, and divides by 255 into float32.",
         [](In data) { return move_axis(cast(checked(data), DType::kFloat32) / 255, -1, -3); })
      .infer_dtypes(fixed_dtype(DType::kFloat32));
  define(table, "normalize", "data, mean=(0,), std=(1,)",
         "`(data - mean) / std` for each channel, where channels come before rows.", normalize)
      .infer_shapes(same_shapes);
  define(table, "resize", "data, size=(), keep_ratio=False, interp=1",
         "Resizes to `(width, height)`, or to one size: with `keep_ratio`, that of the shorter "
         "side. `interp` is 0 nearest, 1 linear, 2 cubic, 3 area or 4 Lanczos.",
         resize);
  define(table, "crop", "data, x, y, width, height", "The part whose top left corner is (x, y).",
         crop);
  for (const int axis : {kRows, kColumns}) {
    const std::string name = axis == kRows ? "flip_top_bottom" : "flip_left_right";
    define(table, name, "data", "Mirrors an image.", [axis](In data) {
      return flip(checked(data), {axis});
    }).infer_shapes(same_shapes);
    define(table, "random_" + name, "data, p=0.5", "Mirrors an image with the probability `p`.",
           [axis](In data, double p) { return flip_at_random(data, axis, p); })
        .infer_shapes(same_shapes);
  }
  table.define("_cvimresize", "src, w, h, interp=1", "See `mx.image.imresize`.", resize_to);
  table.define("_cvcopyMakeBorder", "src, top, bot, left, right, type=0, value=0, values=()",
               "See `mx.image.copyMakeBorder`.", add_border);
  table.define("_imrotate", "src, degrees, zoom_in=False, zoom_out=False",
               "See `mx.image.imrotate`.", rotate);
}

void define_colour(Table& table) {
  for (const Jitter& jitter : kJitters) {
    define(table, text("random_{}", jitter.name), "data, min_factor, max_factor",
           text("Changes the {} by an amount drawn from the range.", jitter.name),
           [adjust = jitter.adjust](In data, double low, double high) {
             return adjust_at_random(data, adjust, low, high);
           })
        .infer_shapes(same_shapes);
  }
  define(table, "random_color_jitter", "data, brightness, contrast, saturation, hue",
         "Makes the four changes in a random order, each by up to the given amount.", jitter_colour)
      .infer_shapes(same_shapes);
  define(table, "adjust_lighting", "data, alpha",
         "Adds the principal components of natural colours, weighted by the three of `alpha`.",
         [](In data, const Floats& alpha) {
           require(alpha.size() == 3, "expected 3 values in alpha, got {}", alpha.size());
           return recolour(data, [&](In pixels) {
             return light(pixels, constant({alpha.begin(), alpha.end()}, {3}, pixels));
           });
         })
      .infer_shapes(same_shapes);
  define(table, "random_lighting", "data, alpha_std=0.05",
         "`adjust_lighting` with weights drawn from a normal distribution.",
         [](In data, double deviation) {
           return recolour(data, [&](In pixels) {
             const Array amounts = random_normal({3}, DType::kFloat32,
                                                 Generator::serial(pixels.device()), 0, deviation);
             return light(pixels, cast(amounts, pixels.dtype()));
           });
         })
      .infer_shapes(same_shapes);
}

const Family kImageGeometry(define_geometry);
const Family kImageColour(define_colour);

}  // namespace
}  // namespace glueball
