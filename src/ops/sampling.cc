// Operators that read images at computed places: warps, regions and deformable convolution.
#include <numbers>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/detection.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/products.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

using enum ElementOp;
using Method = spec::RegionBins::Method;

void require_images(const Array& x, std::string_view name = "data") {
  require(x.rank() == 4 && is_floating(x.dtype()),
          "expected {} to be floats of shape (batch, channels, height, width), got {}", name, x);
}

void require_shape(const Array& x, std::string_view name, const Shape& shape) {
  require(x.shape() == shape, "expected {} of shape {}, got {}", name, shape, x.shape());
}

// Two extents of at least `least`. An empty tuple stands for `fallback`.
Ints pair_of(const Ints& given, std::string_view name, int64_t least, int64_t fallback = -1) {
  Ints pair = given.empty() ? Ints{fallback, fallback} : given;
  require(pair.size() == 2 && std::min(pair[0], pair[1]) >= least &&
              std::max(pair[0], pair[1]) <= INT32_MAX,
          "expected {} to be two numbers of at least {}, got {}", name, least, given);
  return pair;
}

// start, start + step, ..., in the dtype of `like` and followed by `trailing` axes of extent 1.
Array ramp(double start, double step, int64_t count, int trailing, const Array& like) {
  Shape shape(trailing + 1, 1);
  shape[0] = count;
  return reshape(arange(start, step, count, like.dtype(), like.device()), shape);
}

// Fractional places along one axis of an image, and how much each counts.
struct Places {
  Array at;
  Array weight;

  // Pixels beyond the image are zeros.
  static Places padded(const Array& at) { return {at, scalar_like(1, at)}; }
  // Places from `before` ahead of the first pixel to `after` past the last read the nearest edge.
  // Those further out do not count.
  static Places clamped(const Array& at, int64_t extent, double before, double after) {
    const auto last = static_cast<double>(extent - 1);
    const Array fixed = stop_gradient(at);
    return {select(test(kLess, at, last), maximum(at, 0), last),
            map(kGreaterEqual, fixed, -before) * map(kLessEqual, fixed, last + after)};
  }
};

// Bilinear interpolation in images of (count, height, width, channels). `image`, `y` and `x`
// broadcast, and the channels follow their axes. An image that does not exist gives zeros.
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
  Array total;
  for (const Tap& row : taps(rows, height)) {
    const Array row_start = (first_row + row.pixel) * width;
    for (const Tap& column : columns) {
      const Array values = gather(pixels, {row_start + column.pixel}, 0, Bounds::kClip);
      const Array weight = expand_dims(row.weight * column.weight, -1);
      total = total ? multiply_add(values, weight, total) : values * weight;
    }
  }
  return total;
}

Array bilinear_sampler(const Array& data, const Array& grid) {
  require_images(data);
  require_images(grid, "grid");
  require_shape(grid, "a grid", {data.extent(0), 2, grid.extent(2), grid.extent(3)});
  const ArrayList xy = unstack(swap_axes(grid, 0, 1));
  const auto in_pixels = [&](const Array& unit, int axis) {
    return Places::padded((unit + 1) * ((data.extent(axis) - 1) / 2.0));
  };
  return move_axis(interpolate(move_axis(data, 1, -1), positions_along(xy[0], 0),
                               in_pixels(xy[1], 2), in_pixels(xy[0], 3)),
                   -1, 1);
}

Array affine_grid(const Array& transforms, const Ints& target_shape) {
  require(transforms.rank() == 2 && transforms.extent(1) == 6 && is_floating(transforms.dtype()),
          "expected transforms as floats of shape (batch, 6), got {}", transforms);
  const Ints size = pair_of(target_shape, "target_shape", 1);
  const auto across = [&](int axis) {
    const Array places = linspace(-1, 1, size[axis], true, transforms.dtype(), transforms.device());
    return expand_dims(places, 1 - axis);
  };
  const int64_t batch = transforms.extent(0);
  const ArrayList terms = unstack(move_axis(reshape(transforms, {batch, 2, 1, 1, 3}), -1, 0));
  return terms[0] * across(1) + multiply_add(terms[1], across(0), terms[2]);
}

Array warp_grid(const Array& flow) {
  require_images(flow);
  require(flow.extent(1) == 2, "expected a flow with 2 channels, got shape {}", flow.shape());
  ArrayList xy = split(flow, 1, {1, 1});
  for (const int i : {0, 1}) {
    const int64_t extent = flow.extent(3 - i);
    xy[i] = (xy[i] + ramp(0, 1, extent, i, flow)) / (std::max<int64_t>(extent - 1, 1) / 2.0) - 1;
  }
  return concatenate(xy, 1);
}

// Unlike that of `abs`, its gradient at equal values is 1, as in MXNet's Correlation.
Array distance(const Array& a, const Array& b) {
  const Array difference = a - b;
  return maximum(difference, -difference);
}

Array correlation(const Array& data1, const Array& data2, int64_t kernel_size, int64_t reach,
                  int64_t stride1, int64_t stride2, int64_t padding, bool is_multiply) {
  require_images(data1);
  require_shape(data2, "data2", data1.shape());
  require(kernel_size > 0 && kernel_size % 2 == 1, "expected an odd kernel_size, got {}",
          kernel_size);
  require(stride1 > 0 && stride2 > 0 && reach >= 0, "expected positive strides and displacement");
  const Ints margin = {0, 0, padding, padding};
  const Array first = pad(data1, margin, margin, 0);
  const Array second = pad(data2, margin, margin, 0);
  const int64_t room = std::min(first.extent(2), first.extent(3));
  require(kernel_size <= room && reach <= (room - kernel_size) / 2,
          "the kernel and displacement do not fit in the padded shape {}", first.shape());

  // Leaves out `border` at each end of the last two axes, after a shift.
  const auto window = [](const Array& x, int64_t border, int64_t down, int64_t right,
                         int64_t step) {
    const auto range = [&](int axis, int64_t shift) {
      return Range::from_slice(border + shift, x.extent(axis) - border + shift, step,
                               x.extent(axis));
    };
    return slice(x, {{0, x.extent(0)}, {0, x.extent(1)}, range(2, down), range(3, right)});
  };
  // A kernel of 1 needs only the places that are output.
  const int64_t early_step = kernel_size == 1 ? stride1 : 1;
  const Array fixed = window(first, reach, 0, 0, early_step);
  const int64_t radius = reach / stride2;
  ArrayList planes;
  for (int64_t down = -radius; down <= radius; ++down) {
    for (int64_t right = -radius; right <= radius; ++right) {
      const Array moved = window(second, reach, down * stride2, right * stride2, early_step);
      planes.push_back(mean(is_multiply ? fixed * moved : distance(fixed, moved), {1}));
    }
  }
  Array likeness = stack(planes, 1);
  if (kernel_size == 1) return likeness;
  const int64_t half = kernel_size / 2;
  Array total;
  for (int64_t down = -half; down <= half; ++down) {
    for (int64_t right = -half; right <= half; ++right) {
      const Array part = window(likeness, half, down, right, stride1);
      total = total ? total + part : part;
    }
  }
  return total / (kernel_size * kernel_size);
}

// Images as `spec::RegionBins` has them. Each run of `rows * columns` channels has one for each
// map.
Array as_maps(const Array& data, int64_t rows = 1, int64_t columns = 1) {
  require_images(data);
  const Shape& s = data.shape();
  require(rows > 0 && columns > 0 && s[1] % rows == 0 && s[1] / rows % columns == 0,
          "expected channels in multiples of {} by {}, got {}", rows, columns, s[1]);
  return move_axis(reshape(data, {s[0], s[1] / rows / columns, rows, columns, s[2], s[3]}), 1, -1);
}

Array as_position_sensitive_maps(const Array& data, int64_t group_size, int64_t output_dim) {
  Array maps = as_maps(data, group_size, group_size);
  require(maps.extent(-1) == output_dim, "expected {} by {} by {} channels, got {}", output_dim,
          group_size, group_size, data.extent(1));
  return maps;
}

Array roi_align(const Array& data, const Array& rois, const Ints& pooled_size, double scale,
                int64_t sample_ratio, bool position_sensitive, bool aligned) {
  constexpr int64_t kMostSamples = 1 << 16;  // they take time but no memory, which would stop them
  require(sample_ratio <= kMostSamples, "expected a sample_ratio of at most {}, got {}",
          kMostSamples, sample_ratio);
  const Ints size = pair_of(pooled_size, "pooled_size", 1);
  const spec::RegionBins bins = {size[0], size[1], scale,
                                 aligned ? Method::kCenteredBilinear : Method::kBilinear,
                                 std::max<int64_t>(sample_ratio, 0)};
  const Array maps = position_sensitive ? as_maps(data, size[0], size[1]) : as_maps(data);
  return move_axis(average_regions(maps, rois, bins), -1, 1);
}

// The columns of `rois`, each followed by `trailing` axes of extent 1.
ArrayList region_fields(const Array& rois, int64_t fields, int trailing) {
  require(rois.rank() == 2 && rois.extent(1) == fields,
          "expected regions of shape (count, {}), got {}", fields, rois.shape());
  Shape shape = {fields, rois.extent(0)};
  shape.resize(2 + trailing, 1);
  return unstack(reshape(swap_axes(stop_gradient(rois), 0, 1), shape));
}

// Samples have the axes (regions, bin rows, sample rows, bin columns, sample columns).
Array rotated_roi_align(const Array& data, const Array& rois, const Ints& pooled_size, double scale,
                        int64_t sampling_ratio) {
  require_images(data);
  const Ints bins = pair_of(pooled_size, "pooled_size", 1);
  const ArrayList fields = region_fields(rois, 6, 4);
  ArrayList offsets;
  ArrayList shares;
  for (const int axis : {0, 1}) {
    const Array size = maximum(fields[4 - axis] * scale, 1);
    const Array samples =
        sampling_ratio > 0 ? scalar_like(sampling_ratio, size) : map(kCeil, {size / bins[axis]});
    const int64_t most = sampling_ratio > 0 || rois.size() == 0
                             ? std::max<int64_t>(sampling_ratio, 1)
                             : reduce(Reduction::kMax, samples, axis_range(0, 5)).item().integer();
    const Array within = ramp(0.5, 1, most, 2 - 2 * axis, size) / samples;
    offsets.push_back(((ramp(0, 1, bins[axis], 3 - 2 * axis, size) + within) / bins[axis] - 0.5) *
                      size);
    shares.push_back(map(kLess, within, 1) / samples);
  }
  const Array angle = fields[5] * (std::numbers::pi / 180);
  const Array sine = map(kSin, {angle});
  const Array cosine = map(kCos, {angle});
  Places y = Places::clamped(offsets[0] * cosine - offsets[1] * sine + fields[2] * scale,
                             data.extent(2), 1, 1);
  const Places x = Places::clamped(offsets[1] * cosine + offsets[0] * sine + fields[1] * scale,
                                   data.extent(3), 1, 1);
  y.weight = y.weight * shares[0] * shares[1];
  return move_axis(sum(interpolate(move_axis(data, 1, -1), fields[0], y, x), {2, 4}), -1, 1);
}

// Samples have the axes (regions, classes, bin rows, sample rows, bin columns, sample columns).
Array deformable_roi_pooling(const Array& data, const Array& rois, const Array& trans, double scale,
                             int64_t output_dim, int64_t group_size, int64_t bins,
                             int64_t part_size, int64_t samples, double trans_std, bool no_trans) {
  const Array maps = as_position_sensitive_maps(data, group_size, output_dim);
  const ArrayList fields = region_fields(rois, 5, 5);
  require(bins > 0 && samples > 0, "expected a positive pooled_size and sample_per_part");
  require(no_trans || trans, "expected trans, or no_trans");
  const int64_t parts = part_size > 0 ? part_size : bins;
  const int64_t classes = no_trans || trans.rank() != 4 ? 1 : trans.extent(1) / 2;
  require(classes > 0 && output_dim % classes == 0, "cannot share {} channels among {} classes",
          output_dim, classes);
  // For each bin along an axis, which of `count` parts it is in.
  const auto part_of_bins = [&](int64_t count, int axis) {
    const Array scaled = arange(0, count, bins, DType::kInt64, data.device());
    return reshape(scaled / bins, axis == 0 ? Shape{bins, 1, 1, 1} : Shape{bins, 1});
  };
  ArrayList shifts = {scalar_like(0, data), scalar_like(0, data)};  // x, then y
  if (!no_trans) {
    require_shape(trans, "trans", {rois.extent(0), 2 * classes, parts, parts});
    const Array by_part = reshape(trans * trans_std, {rois.extent(0), classes, 2, parts, parts});
    shifts = unstack(gather(move_axis(by_part, 2, 0),
                            {part_of_bins(parts, 0), part_of_bins(parts, 1)}, 3, Bounds::kStrict));
  }
  const auto places = [&](int axis) {
    const Array start = map(kRoundHalfAway, {fields[2 - axis]}) * scale;
    const Array size = maximum((map(kRoundHalfAway, {fields[4 - axis]}) + 1) * scale - start, 0.1);
    const Array steps =
        ramp(0, 1, bins, 3 - 2 * axis, size) + ramp(0, 1.0 / samples, samples, 2 - 2 * axis, size);
    return Places::clamped(start - 0.5 + (steps / bins + shifts[1 - axis]) * size,
                           data.extent(2 + axis), 0.5, 0.5);
  };
  const Places y = places(0);
  const Places x = places(1);

  // Each map of each class is an image of its own.
  const int64_t map_count = data.extent(0) * group_size * group_size;
  const Shape plane = {data.extent(2), data.extent(3), output_dim / classes};
  const Array by_class =
      move_axis(reshape(maps, {map_count, plane[0], plane[1], classes, plane[2]}), 3, 1);
  const Array map_index =
      (cast(fields[0], DType::kInt64) * group_size + part_of_bins(group_size, 0)) * group_size +
      part_of_bins(group_size, 1);
  const Array image = map_index * classes + ramp(0, 1, classes, 4, map_index);
  const Array values = interpolate(
      reshape(by_class, {map_count * classes, plane[0], plane[1], plane[2]}), image, y, x);
  const Array counts = maximum(sum(y.weight * x.weight, {3, 5}), 1);
  return reshape(move_axis(sum(values, {3, 5}) / expand_dims(counts, -1), -1, 2),
                 {rois.extent(0), output_dim, bins, bins});
}

// Gathers each window by interpolation, then multiplies as a convolution does. Samples have the
// axes (batch, rows, columns, window rows, window columns, deformable groups).
Array deformable_convolution(const Array& data, const Array& offset, const Array& mask,
                             const Array& weight, const Array& bias, const Ints& kernel,
                             const Ints& given_stride, const Ints& given_dilation,
                             const Ints& given_padding, int64_t filters, int64_t groups,
                             int64_t deformable_groups, bool no_bias,
                             const std::optional<std::string>& /*layout: only NCHW*/) {
  require_images(data);
  const Ints window = pair_of(kernel, "kernel", 1);
  const Ints stride = pair_of(given_stride, "stride", 1, 1);
  const Ints dilation = pair_of(given_dilation, "dilate", 1, 1);
  const Ints padding = pair_of(given_padding, "pad", 0, 0);
  const int64_t batch = data.extent(0);
  const int64_t channels = data.extent(1);
  require(groups > 0 && deformable_groups > 0 && channels % groups == 0 && filters % groups == 0 &&
              channels % deformable_groups == 0,
          "cannot divide {} channels and {} filters into {} groups and {} deformable groups",
          channels, filters, groups, deformable_groups);
  Ints size(2);
  for (const int axis : {0, 1}) {
    const int64_t room =
        data.extent(2 + axis) + 2 * padding[axis] - dilation[axis] * (window[axis] - 1);
    require(room > 0, "the kernel {} does not fit in the shape {}", window, data.shape());
    size[axis] = divide_up(room, stride[axis]);
  }
  const int64_t taps = window[0] * window[1];
  require_shape(weight, "a weight", {filters, channels / groups, window[0], window[1]});
  require(no_bias != static_cast<bool>(bias), "expected a bias exactly when no_bias is not set");
  if (bias) require_shape(bias, "a bias", {filters});

  const auto by_sample = [&](const Array& x, std::string_view name, int64_t values) {
    require_shape(x, name, {batch, deformable_groups * taps * values, size[0], size[1]});
    const Array parts =
        reshape(x, {batch, deformable_groups, window[0], window[1], values, size[0], size[1]});
    return unstack(row_major(transpose(parts, {4, 0, 5, 6, 2, 3, 1})));
  };
  const ArrayList shifts = by_sample(offset, "offsets", 2);
  const auto places = [&](int axis) {
    const Array at = ramp(-padding[axis], stride[axis], size[axis], 4 - axis, data) +
                     ramp(0, dilation[axis], window[axis], 2 - axis, data) + shifts[axis];
    if (mask) return Places::padded(at);
    // The first version repeats the last pixel up to the next, but drops all before the first.
    const int64_t extent = data.extent(2 + axis);
    Places clamped = Places::clamped(at, extent, 0, 1);
    clamped.weight = clamped.weight * map(kLess, stop_gradient(at), extent);
    return clamped;
  };
  Places y = places(0);
  if (mask) y.weight = by_sample(mask, "a mask", 1)[0];

  const int64_t image_count = batch * deformable_groups;
  const Array images =
      reshape(data, {image_count, channels / deformable_groups, data.extent(2), data.extent(3)});
  const Array image = reshape(arange(0, 1, image_count, DType::kInt64, data.device()),
                              {batch, 1, 1, 1, 1, deformable_groups});
  const Array samples = interpolate(move_axis(images, 1, -1), image, y, places(1));

  const int64_t points = batch * size[0] * size[1];
  const int64_t depth = taps * channels / groups;
  const Array windows =
      move_axis(reshape(samples, {points, taps, groups, channels / groups}), 2, 0);
  const Array kernels = reshape(move_axis(weight, 1, -1), {groups, filters / groups, depth});
  const Array products =
      matmul(reshape(windows, {groups, points, depth}), swap_axes(kernels, 1, 2));
  const Array result = reshape(swap_axes(products, 0, 1), {batch, size[0], size[1], filters});
  return move_axis(bias ? result + bias : result, -1, 1);
}

Definition with_convolution_weights(Definition definition, size_t weight) {
  return definition.input_if("bias", [](const Attributes& a) { return !a.get<bool>("no_bias"); })
      .infer_shapes([weight](Inference& inference) {
        const Attributes& attributes = inference.attributes;
        const int64_t filters = attributes.get<int64_t>("num_filter");
        const Ints window = pair_of(attributes.get<Ints>("kernel"), "kernel", 1);
        const int64_t groups = std::max<int64_t>(attributes.get<int64_t>("num_group"), 1);
        const std::optional<Shape>& data = inference.inputs[0].shape;
        const bool has_channels = data && data->size() == 4 && (*data)[1] >= 0;
        inference.inputs[weight].refine(
            Shape{filters, has_channels ? (*data)[1] / groups : PartialArray::kUnknown, window[0],
                  window[1]});
        if (inference.inputs.size() > weight + 1) inference.inputs.back().refine(Shape{filters});
      });
}

void define_warps(Table& table) {
  table
      .define("BilinearSampler", "data, grid, ~cudnn_off",
              "Interpolates images at the (x, y) of `grid`, where -1 and 1 are the first and last "
              "pixels. Beyond them are zeros.",
              bilinear_sampler)
      .output_names("output");
  table.define("GridGenerator", "data, transform_type{affine|warp}, target_shape=(0, 0)",
               "A grid for `BilinearSampler`, from affine transforms or from a flow in pixels.",
               [](const Array& data, const std::string& type, const Ints& target_shape) {
                 return type == "affine" ? affine_grid(data, target_shape) : warp_grid(data);
               });
  table.define("SpatialTransformer",
               "data, loc, target_shape=(0, 0), transform_type{affine}, sampler_type{bilinear}, "
               "~cudnn_off",
               "Resamples each image through the affine transform in its row of `loc`.",
               [](const Array& data, const Array& loc, const Ints& target_shape,
                  const std::string& /*affine*/, const std::string& /*bilinear*/) {
                 return bilinear_sampler(data, affine_grid(loc, target_shape));
               });
  table.define("Correlation",
               "data1, data2, kernel_size=1, max_displacement=1, stride1=1, stride2=1, pad_size=0, "
               "is_multiply=True",
               "FlowNet's comparison of patches, with a channel for each displacement: their mean "
               "product, or else their mean absolute difference.",
               correlation);

  const std::string settings =
      "kernel, stride=(), dilate=(), pad=(), num_filter, num_group=1, num_deformable_group=1, "
      "~workspace, no_bias=False, ";
  with_convolution_weights(
      table.define("_contrib_DeformableConvolution",
                   "data, offset, weight, bias=None, " + settings + "layout{NCHW}=None",
                   "A convolution in which each tap of each window moves by its own (y, x) offset.",
                   [](const Array& data, const Array& offset, const Array& weight,
                      const Array& bias, const Ints& kernel, const Ints& stride, const Ints& dilate,
                      const Ints& pad, int64_t filters, int64_t groups, int64_t deformable_groups,
                      bool no_bias, const std::optional<std::string>& layout) {
                     return deformable_convolution(data, offset, {}, weight, bias, kernel, stride,
                                                   dilate, pad, filters, groups, deformable_groups,
                                                   no_bias, layout);
                   }),
      2);
  with_convolution_weights(
      table.define(
          "_contrib_ModulatedDeformableConvolution",
          "data, offset, mask, weight, bias=None, " + settings + "~im2col_step, layout{NCHW}=None",
          "A deformable convolution in which `mask` also scales each tap.", deformable_convolution),
      3);
}

void define_regions(Table& table) {
  table
      .define(
          "ROIPooling", "data, rois, pooled_size, spatial_scale",
          "The maximum over each bin of each region. A region is (image, left, top, right, "
          "bottom).",
          [](const Array& data, const Array& rois, const Ints& pooled_size, double scale) {
            const Ints size = pair_of(pooled_size, "pooled_size", 1);
            return move_axis(max_of_regions(as_maps(data), rois, {size[0], size[1], scale}), -1, 1);
          })
      .aliases("_npx_roi_pooling")
      .expose("npx.roi_pooling");
  table.define("_contrib_ROIAlign",
               "data, rois, pooled_size, spatial_scale, sample_ratio=-1, position_sensitive=False, "
               "aligned=False",
               "The mean of bilinear samples over each bin of each region. A region is (image, "
               "left, top, right, bottom).",
               roi_align);
  table
      .define("_contrib_RROIAlign", "data, rois, pooled_size, spatial_scale, sampling_ratio=-1",
              "`ROIAlign` for rotated regions: (image, x, y, width, height, degrees).",
              rotated_roi_align)
      .infer_shapes([](Inference& inference) {
        const std::optional<Shape>& data = inference.inputs[0].shape;
        const std::optional<Shape>& rois = inference.inputs[1].shape;
        if (!data || !rois || data->size() != 4 || rois->empty()) return;
        const Ints bins = pair_of(inference.attributes.get<Ints>("pooled_size"), "pooled_size", 1);
        inference.outputs[0].refine({(*rois)[0], (*data)[1], bins[0], bins[1]});
      });
  table.define(
      "_contrib_PSROIPooling", "data, rois, spatial_scale, output_dim, pooled_size, group_size=0",
      "R-FCN's mean over each bin of each region, from channels that belong to that bin.",
      [](const Array& data, const Array& rois, double scale, int64_t output_dim, int64_t bins,
         int64_t group_size) {
        const Array maps =
            as_position_sensitive_maps(data, group_size != 0 ? group_size : bins, output_dim);
        return move_axis(average_regions(maps, rois, {bins, bins, scale}), -1, 1);
      });
  table
      .define("_contrib_DeformablePSROIPooling",
              "data, rois, trans=None, spatial_scale, output_dim, group_size, pooled_size, "
              "part_size=0, sample_per_part=1, trans_std=0, no_trans=False",
              "`PSROIPooling` by bilinear samples, in which `trans` moves each part of a region.",
              deformable_roi_pooling)
      .input_if("trans", [](const Attributes& a) { return !a.get<bool>("no_trans"); });
}

const Family kWarps(define_warps);
const Family kRegions(define_regions);

}  // namespace
}  // namespace glueball
