// Layers that change the size of an image: upsampling, resizing, padding and cropping.
#include <algorithm>
#include <cmath>
#include <vector>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/layers/pooling.h"
#include "ops/layers/support.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/layers.h"
#include "primitives/primitive.h"
#include "primitives/resampling.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

using Method = spec::Resample::Method;
using PoolKind = spec::Pool::Kind;

void require_2d_images(const Array& data) {
  require(data.rank() == 4, "expected (batch, channels, height, width), got shape {}",
          data.shape());
}

// Eagerly on a CPU, making planes channels-last costs more than resampling them does.
bool suits_resampling(const Array& image) {
  return image.dtype() == DType::kFloat32 && image.device().is_host() && !image.is_abstract() &&
         !is_tracing() && image.size() > 0 && !image.layout().is_channels_last();
}

// Whole rows are the cheaper to resample, so the width changes while the height is least.
Array resize(const Array& data, const Ints& size, Method method) {
  require_floating(data);
  require(size[0] > 0 && size[1] > 0 && data.extent(2) > 0 && data.extent(3) > 0,
          "expected positive sizes, got {} for data of shape {}", size, data.shape());
  per_axis("the output's size", size, 2, 1);
  const bool grows = size[0] > data.extent(2) && !DerivationLog::is_open();
  SmallVector<spec::Resample, 2> steps;
  for (const int axis : {grows ? 3 : 2, grows ? 2 : 3}) {
    if (data.extent(axis) == size[axis - 2]) continue;
    steps.push_back({method, axis, data.extent(axis), size[axis - 2]});
  }
  return cast(resample(widened(data), steps), data.dtype());
}

Array adaptive_average(const Array& data, const Ints& output_size) {
  require_2d_images(data);
  require_floating(data);
  const Ints size = per_axis("output_size",
                             output_size.size() == 1 ? Ints(2, output_size[0]) : output_size, 2, 1);
  if (size == Ints{1, 1}) return pool_globally(data, PoolKind::kMean);
  const Ints window = {data.extent(2) / size[0], data.extent(3) / size[1]};
  if (data.size() > 0 && !suits_resampling(data) && window[0] * size[0] == data.extent(2) &&
      window[1] * size[1] == data.extent(3)) {
    return pool(data, PoolKind::kMean, {window, window, {0, 0}, {1, 1}, size});
  }
  return resize(data, size, Method::kAverage);
}

int64_t resized_extent(int64_t extent, int64_t given, std::optional<double> scale,
                       const std::string& mode) {
  // MXNet holds the scale in float32, and its rounding decides the size.
  const auto factor = static_cast<float>(scale.value_or(1));
  if (mode == "size") {
    return scale ? derived_size([=](auto n) { return scaled(n, factor); }, extent) : given;
  }
  if (mode == "odd_scale") {
    require(scale.has_value(), "mode='odd_scale' needs scale_height and scale_width");
    return derived_size([=](auto n) { return scaled(n - n % 2, factor) + n % 2; }, extent);
  }
  const int64_t remainder = mode.starts_with("to_odd") ? 1 : 0;
  const int64_t direction = mode.ends_with("up") ? 1 : -1;
  return derived_size([=](auto n) { return n + (n + remainder) % 2 * direction; }, extent);
}

Array bilinear_resize(const Array& data, const Array& like, int64_t height, int64_t width,
                      std::optional<double> scale_height, std::optional<double> scale_width,
                      const std::string& mode, bool align_corners) {
  require_2d_images(data);
  require_given_if(mode == "like", "mode='like'", "like", like);
  if (like) require_2d_images(like);
  const Ints size = like ? Ints{like.extent(2), like.extent(3)}
                         : Ints{resized_extent(data.extent(2), height, scale_height, mode),
                                resized_extent(data.extent(3), width, scale_width, mode)};
  return resize(data, size, align_corners ? Method::kLinearAligned : Method::kLinear);
}

Array repeat_pixels(const Array& image, int64_t height, int64_t width) {
  const Shape& shape = image.shape();
  require(shape[2] > 0 && shape[3] > 0 && height % shape[2] == 0 && width % shape[3] == 0,
          "an input of shape {} does not divide the output's size ({}, {})", shape, height, width);
  if (suits_resampling(image)) return resize(image, {height, width}, Method::kNearest);
  const Array pixels =
      reshape(move_axis(image, 1, -1), {shape[0], shape[2], 1, shape[3], 1, shape[1]});
  const Array repeated =
      broadcast_to(pixels, {shape[0], shape[2], derived_quotient(height, shape[2]), shape[3],
                            derived_quotient(width, shape[3]), shape[1]});
  return move_axis(reshape(repeated, {shape[0], height, width, shape[1]}), -1, 1);
}

Shape upsampling_weight_shape(int64_t channels, int64_t scale) {
  const int64_t extent = 2 * scale - scale % 2;
  return {channels, 1, extent, extent};
}

Array upsampling(Arrays inputs, int64_t scale, const std::string& sample_type,
                 const std::string& multi_input_mode) {
  require(!inputs.empty(), "expected at least one input");
  const Ints stride = per_axis("scale", {scale, scale}, 2, 1);
  const Array& first = inputs[0];
  require_2d_images(first);
  if (sample_type == "bilinear") {
    require(inputs.size() == 2, "sample_type='bilinear' needs data and a weight, got {} inputs",
            inputs.size());
    require_floating(first);
    const Shape weight = upsampling_weight_shape(first.extent(1), scale);
    require_operand("weight", inputs[1], weight, first.dtype());
    return transposed_convolution(first, inputs[1],
                                  {{weight[2], weight[3]}, stride, Ints(2, scale / 2), {1, 1}},
                                  {0, 0}, first.extent(1));
  }
  ArrayList parts;
  for (const Array& input : inputs) {
    require_2d_images(input);
    parts.push_back(repeat_pixels(input, derived_product(first.extent(2), scale),
                                  derived_product(first.extent(3), scale)));
  }
  if (parts.size() > 1 && multi_input_mode == "concat") return concatenate(parts, 1);
  Array total = parts[0];
  for (size_t i = 1; i < parts.size(); ++i) {
    require_operand("each enlarged input", parts[i], total.shape(), total.dtype());
    total = total + parts[i];
  }
  return total;
}

void infer_upsampling(Inference& inference) {
  const std::optional<Shape>& data = inference.inputs[0].shape;
  if (inference.attributes.get<std::string>("sample_type") != "bilinear" ||
      inference.inputs.size() != 2 || !data || data->size() != 4) {
    return;
  }
  inference.inputs[1].refine(
      upsampling_weight_shape((*data)[1], inference.attributes.get<int64_t>("scale")));
}

Array pad_image(const Array& data, const std::string& mode, const Ints& pad_width,
                double constant_value) {
  const Ints widths = per_axis("pad_width", pad_width, 2 * data.shape().size(), 0);
  Ints before;
  Ints after;
  for (size_t i = 0; i < widths.size(); ++i) (i % 2 == 0 ? before : after).push_back(widths[i]);
  if (mode == "constant") return pad(data, before, after, constant_value);
  const bool reflects = mode == "reflect";
  SmallVector<spec::Resample, 2> steps;
  for (int axis = data.rank() - 1; axis >= 0; --axis) {
    if (before[axis] + after[axis] == 0) continue;
    const int64_t extent = data.extent(axis);
    require(extent > (reflects ? std::max(before[axis], after[axis]) : 0),
            "axis {} of shape {} is too short to be padded by ({}, {})", axis, data.shape(),
            before[axis], after[axis]);
    steps.push_back({reflects ? Method::kReflect : Method::kEdge, axis, extent,
                     before[axis] + extent + after[axis], before[axis]});
  }
  return resample(data, steps);
}

Array crop(Arrays inputs, const Ints& offset, const Ints& h_w, bool center_crop) {
  require(inputs.size() == 1 || inputs.size() == 2, "expected one or two inputs, got {}",
          inputs.size());
  for (const Array& input : inputs) require_2d_images(input);
  const Array& data = inputs[0];
  const Ints size = inputs.size() == 2 ? Ints{inputs[1].extent(2), inputs[1].extent(3)}
                                       : per_axis("h_w", h_w, 2, 1);
  const Ints corner = per_axis("offset", offset, 2, 0);
  const auto margin = [](auto whole, auto part) { return (whole - part) / 2; };
  Ranges ranges = {{0, data.extent(0)}, {0, data.extent(1)}};
  for (int i = 0; i < 2; ++i) {
    const int64_t room = data.extent(i + 2) - size[i];
    const int64_t start =
        center_crop ? derived_size(margin, data.extent(i + 2), size[i]) : corner[i];
    require(room >= 0 && start <= room, "a crop of size {} at {} does not fit in shape {}", size,
            corner, data.shape());
    ranges.push_back({start, size[i]});
  }
  return slice(data, ranges);
}

void define_resizing_layers(Table& table) {
  using Names = std::vector<std::string>;
  table.casts(CastRule::kFollowsAll);
  table.define("_contrib_AdaptiveAvgPooling2D", "data, output_size=()",
               "Averages over a grid of `output_size` windows that cover the image.",
               adaptive_average);

  table
      .define("_contrib_BilinearResize2D",
              "data, like=None, height=1, width=1, scale_height=None, scale_width=None, "
              "mode{size|odd_scale|like|to_even_down|to_even_up|to_odd_down|to_odd_up}=size, "
              "align_corners=True",
              "Resizes images by bilinear interpolation. `mode` says how the new size is found.",
              bilinear_resize)
      .input_if("like", [](const Attributes& attributes) {
        return attributes.get<std::string>("mode") == "like";
      });

  table
      .define("UpSampling",
              "*data, scale, ~num_filter, sample_type{nearest|bilinear}, "
              "multi_input_mode{concat|sum}=concat, ~num_args, ~workspace",
              "Enlarges images by a whole factor. 'nearest' brings all inputs to the size of the "
              "first and joins them; 'bilinear' takes data and a weight for each channel.",
              upsampling)
      .infer_shapes(infer_upsampling)
      .name_list([](const Attributes& a, size_t /*count*/) {
        return a.get<std::string>("sample_type") == "bilinear" ? Names{"data", "weight"} : Names();
      })
      .initializer("weight", R"(["bilinear", {}])");

  table
      .define("Pad", "data, mode{constant|edge|reflect}, pad_width, constant_value=0",
              "Pads each axis. `pad_width` gives the widths before and after, axis by axis.",
              pad_image)
      .aliases("pad")
      .expose("NDArray.pad");

  table
      .define("Crop", "*data, ~num_args, offset=(0, 0), h_w=(0, 0), center_crop=False",
              "Cuts images to the size `h_w`, or to that of a second input.", crop)
      .name_list([](const Attributes&, size_t count) {
        return count == 1 ? Names{"data"} : count == 2 ? Names{"data", "crop_like"} : Names();
      });
}

const Family kResizingLayers(define_resizing_layers);

}  // namespace
}  // namespace glueball
