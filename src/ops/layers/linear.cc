// Fully connected layers, convolutions and their transposes.
#include <algorithm>

#include "core/axes.h"
#include "core/check.h"
#include "ops/layers/support.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/layers.h"
#include "primitives/products.h"

namespace glueball {
namespace {

void require_bias(const Array& bias, bool no_bias, int64_t count, DType dtype) {
  require_given_if(!no_bias, "no_bias=False", "bias", bias);
  if (bias) require_operand("bias", bias, {count}, dtype);
}

Array fully_connected(const Array& data, const Array& weight, const Array& bias, int64_t num_hidden,
                      bool no_bias, bool flatten) {
  require_floating(data);
  require(data.rank() > 0, "expected data with at least one axis");
  Shape shape(data.shape().begin(), flatten ? data.shape().begin() + 1 : data.shape().end() - 1);
  const int64_t features = extent_product(data.shape(), shape.size(), data.rank());
  require_operand("weight", weight, {num_hidden, features}, data.dtype());
  // A column is accepted too, as that is how a row-sparse bias is stored.
  const bool is_column = bias && bias.shape() == Shape{num_hidden, 1};
  const Array offsets = is_column ? reshape(bias, {num_hidden}) : bias;
  require_bias(offsets, no_bias, num_hidden, data.dtype());
  const Array rows = reshape(data, {element_count(shape), features});
  shape.push_back(num_hidden);
  return reshape(matmul(rows, transpose(weight, {1, 0}), {.bias = offsets}), shape);
}

void infer_fully_connected(Inference& inference) {
  const auto num_hidden = inference.attributes.get<int64_t>("num_hidden");
  require(num_hidden >= 0, "expected num_hidden to be at least 0, got {}", num_hidden);
  const bool flatten = inference.attributes.get<bool>("flatten");
  PartialArray& data = inference.inputs[0];
  PartialArray& output = inference.outputs[0];
  if (inference.inputs.size() > 2 && !inference.inputs[2].has_full_shape()) {
    inference.inputs[2].refine({num_hidden});
  }
  if (!data.shape || data.shape->empty()) return;
  const size_t batch_rank = flatten ? 1 : data.shape->size() - 1;
  const Shape features(data.shape->begin() + batch_rank, data.shape->end());
  const bool is_known = std::count(features.begin(), features.end(), kUnknownExtent) == 0;
  inference.inputs[1].refine({num_hidden, is_known ? element_count(features) : kUnknownExtent});
  Shape shape(batch_rank, kUnknownExtent);
  shape.push_back(num_hidden);
  output.refine(shape);
  for (size_t axis = 0; axis < batch_rank; ++axis) share_extent(data, axis, output, axis);
}

spec::ConvolutionGeometry geometry_of(const spec::Windows& windows, int64_t groups) {
  return {windows.stride, windows.padding, windows.dilation, groups};
}

// The attributes of a convolution or its transpose. Shapes here have channels first, and their
// extents may be unknown.
struct Filters {
  spec::Windows windows;
  int64_t count;
  int64_t groups;
  bool is_transposed = false;
  Ints extra;   // what a transpose adds to the end of each axis
  Ints target;  // if given, sets its padding and `extra`

  int64_t per_group(std::string_view what, int64_t total) const {
    require(groups > 0, "expected a positive num_group, got {}", groups);
    if (total == kUnknownExtent) return total;
    require(total % groups == 0, "num_group={} does not divide the {} {}", groups, total, what);
    return total / groups;
  }

  Shape weight_shape(int64_t channels) const {
    require(count > 0, "expected a positive num_filter, got {}", count);
    const int64_t group_channels = per_group("input channels", channels);
    const int64_t group_filters = per_group("filters", count);
    Shape shape = is_transposed ? Shape{channels, group_filters} : Shape{count, group_channels};
    shape.append(windows.extent.begin(), windows.extent.end());
    return shape;
  }

  int64_t transposed_extent(size_t axis, int64_t extent) {
    const int64_t reach = (extent - 1) * windows.stride[axis] +
                          (windows.extent[axis] - 1) * windows.dilation[axis] + 1;
    if (!target.empty()) {
      require(target[axis] <= reach, "target_shape {} is too large: the windows reach {}", target,
              reach);
      windows.padding[axis] = (reach - target[axis] + 1) / 2;
      extra[axis] = (reach - target[axis]) % 2;
    }
    const int64_t result = reach - 2 * windows.padding[axis] + extra[axis];
    require(extent > 0 && result > 0, "an extent of {} with pad {} leaves no output", extent,
            windows.padding);
    return result;
  }

  Shape output_shape(const Shape& input) {
    Shape shape = {input[0], count};
    for (size_t axis = 0; axis < windows.extent.size(); ++axis) {
      const int64_t extent = input[axis + 2];
      shape.push_back(extent == kUnknownExtent ? extent
                      : is_transposed          ? transposed_extent(axis, extent)
                                               : count_windows(windows, axis, extent));
    }
    return shape;
  }

  void transpose(const Ints& adj, const Ints& target_shape) {
    const size_t rank = windows.extent.size();
    is_transposed = true;
    extra = per_axis("adj", adj, rank, 0);
    if (std::any_of(target_shape.begin(), target_shape.end(), [](int64_t n) { return n != 0; })) {
      target = per_axis("target_shape", target_shape, rank, 1);
    }
  }
};

Array apply_filters(Filters filters, const Array& data, const Array& weight, const Array& bias,
                    bool no_bias, const std::optional<std::string>& layout_name) {
  require_floating(data);
  const ImageLayout layout(layout_name, filters.windows.extent.size());
  const Array image = layout.to_standard(data);
  require_operand("weight", weight, layout.from_standard(filters.weight_shape(image.extent(1))),
                  data.dtype());
  require_bias(bias, no_bias, filters.count, data.dtype());
  filters.output_shape(image.shape());  // checks the extents, and resolves a target shape
  const Array taps = layout.to_standard(weight);
  if (!filters.is_transposed) {
    return layout.from_standard(
        convolution(image, taps, geometry_of(filters.windows, filters.groups), {.bias = bias}));
  }
  const Array output =
      transposed_convolution(image, taps, filters.windows, filters.extra, filters.groups);
  return layout.from_standard(bias ? output + along_axis(bias, 1, output.rank()) : output);
}

void infer_filters(Inference& inference, bool is_transposed) {
  const Attributes& attributes = inference.attributes;
  Filters filters = {make_windows(attributes.get<Ints>("kernel"), attributes.get<Ints>("stride"),
                                  attributes.get<Ints>("pad"), attributes.get<Ints>("dilate")),
                     attributes.get<int64_t>("num_filter"), attributes.get<int64_t>("num_group")};
  if (is_transposed) {
    filters.transpose(attributes.get<Ints>("adj"), attributes.get<Ints>("target_shape"));
  }
  const ImageLayout layout(attributes, filters.windows.extent.size());
  PartialArray& data = inference.inputs[0];
  PartialArray& output = inference.outputs[0];
  if (inference.inputs.size() > 2) inference.inputs[2].refine({filters.count});
  if (!data.shape) return;
  Shape image = layout.to_standard(*data.shape);
  inference.inputs[1].refine(layout.from_standard(filters.weight_shape(image[1])));
  output.refine(layout.from_standard(filters.output_shape(image)));
  share_extent(data, 0, output, 0);
  if (is_transposed) return;
  // With a stride of 1, the output's extent fixes the input's.
  const Shape result = layout.to_standard(*output.shape);
  const spec::Windows& windows = filters.windows;
  for (size_t i = 0; i < windows.extent.size(); ++i) {
    if (windows.stride[i] != 1 || result[i + 2] == kUnknownExtent) continue;
    image[i + 2] =
        result[i + 2] + (windows.extent[i] - 1) * windows.dilation[i] - 2 * windows.padding[i];
  }
  data.refine(layout.from_standard(image));
}

spec::Windows windows_over(const Shape& image, const Ints& kernel, const Ints& stride,
                           const Ints& dilate, const Ints& pad) {
  spec::Windows windows = make_windows(kernel, stride, pad, dilate);
  require(image.size() == kernel.size() + 2, "kernel {} needs images with {} axes, got shape {}",
          kernel, kernel.size() + 2, image);
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    windows.count.push_back(count_windows(windows, axis, image[axis + 2]));
  }
  return windows;
}

Array im2col(const Array& data, const Ints& kernel, const Ints& stride, const Ints& dilate,
             const Ints& pad) {
  const Array taps = unfold(data, windows_over(data.shape(), kernel, stride, dilate, pad), 0);
  return reshape(taps, {taps.extent(0), taps.extent(1) * taps.extent(2), taps.extent(3)});
}

Array col2im(const Array& data, const Ints& output_size, const Ints& kernel, const Ints& stride,
             const Ints& dilate, const Ints& pad) {
  require(data.rank() == 3, "expected data with 3 axes, got shape {}", data.shape());
  Shape image = {data.extent(0), 0};
  const Ints extents = per_axis("output_size", output_size, kernel.size(), 1);
  image.append(extents.begin(), extents.end());
  const spec::Windows windows = windows_over(image, kernel, stride, dilate, pad);
  const int64_t taps = element_count(kernel);
  const int64_t columns = element_count(windows.count);
  require(data.extent(1) % taps == 0 && data.extent(2) == columns,
          "expected a multiple of {} rows and {} columns, got shape {}", taps, columns,
          data.shape());
  image[1] = data.extent(1) / taps;
  return fold(data, windows, image);
}

void define_linear_layers(Table& table) {
  table
      .define("FullyConnected", "data, weight, bias=None, num_hidden, no_bias=False, flatten=True",
              "Computes `data @ weight.T + bias`. With `flatten`, all axes but the first are "
              "features; without it, only the last is.",
              fully_connected)
      .input_if("bias", when_set("no_bias", false))
      .infer_shapes(infer_fully_connected)
      .expose("npx.fully_connected")
      .casts(CastRule::kNarrow);

  table
      .define("Convolution",
              "data, weight, bias=None, kernel, stride=(), dilate=(), pad=(), num_filter, "
              "num_group=1, ~workspace, no_bias=False, ~cudnn_tune, ~cudnn_off, "
              "layout{NCW|NCHW|NCDHW|NWC|NHWC|NDHWC}=None",
              "Correlates images of one to three spatial axes with filters. The weight is "
              "(num_filter, channels / num_group, *kernel), reordered as the layout is.",
              [](const Array& data, const Array& weight, const Array& bias, const Ints& kernel,
                 const Ints& stride, const Ints& dilate, const Ints& pad, int64_t num_filter,
                 int64_t num_group, bool no_bias, const std::optional<std::string>& layout) {
                return apply_filters(
                    {make_windows(kernel, stride, pad, dilate), num_filter, num_group}, data,
                    weight, bias, no_bias, layout);
              })
      .aliases("Convolution_v1")
      .input_if("bias", when_set("no_bias", false))
      .infer_shapes([](Inference& inference) { infer_filters(inference, false); })
      .expose("npx.convolution")
      .casts(CastRule::kNarrow);

  table
      .define(
          "Deconvolution",
          "data, weight, bias=None, kernel, stride=(), dilate=(), pad=(), adj=(), "
          "target_shape=(), num_filter, num_group=1, ~workspace, no_bias=True, ~cudnn_tune, "
          "~cudnn_off, layout{NCW|NCHW|NCDHW|NWC|NHWC|NDHWC}=None",
          "The transpose of a convolution. The weight is (channels, num_filter / num_group, "
          "*kernel). `adj` extends each axis at its end; `target_shape` replaces it and `pad`.",
          [](const Array& data, const Array& weight, const Array& bias, const Ints& kernel,
             const Ints& stride, const Ints& dilate, const Ints& pad, const Ints& adj,
             const Ints& target_shape, int64_t num_filter, int64_t num_group, bool no_bias,
             const std::optional<std::string>& layout) {
            Filters filters = {make_windows(kernel, stride, pad, dilate), num_filter, num_group};
            filters.transpose(adj, target_shape);
            return apply_filters(std::move(filters), data, weight, bias, no_bias, layout);
          })
      .input_if("bias", when_set("no_bias", false))
      .infer_shapes([](Inference& inference) { infer_filters(inference, true); })
      .expose("npx.deconvolution")
      .casts(CastRule::kNarrow);

  table.define("im2col", "data, kernel, stride=(), dilate=(), pad=()",
               "Lays a convolution's windows out as (batch, channels * taps, windows).", im2col);
  table.define("col2im", "data, output_size, kernel, stride=(), dilate=(), pad=()",
               "The transpose of `im2col`: adds each window back into an image.", col2im);
}

const Family kLinearLayers(define_linear_layers);

}  // namespace

Array transposed_convolution(const Array& data, const Array& weight, const spec::Windows& windows,
                             const Ints& extra, int64_t groups) {
  Shape shape = {data.extent(0), weight.extent(1) * groups};
  for (size_t i = 0; i < extra.size(); ++i) {
    shape.push_back((data.shape()[i + 2] - 1) * windows.stride[i] +
                    (windows.extent[i] - 1) * windows.dilation[i] + 1 - 2 * windows.padding[i] +
                    extra[i]);
  }
  // An output that is a whole stride longer has room for more windows, which hold zeros.
  Ints missing = {0, 0};
  for (size_t i = 0; i < extra.size(); ++i) missing.push_back(extra[i] / windows.stride[i]);
  const Ints none(missing.size(), 0);
  return convolution_input_gradient(missing == none ? data : pad(data, none, missing, 0), weight,
                                    geometry_of(windows, groups), shape);
}

}  // namespace glueball
