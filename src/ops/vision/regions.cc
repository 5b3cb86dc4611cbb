// Operators that pool or sample regions of interest.
#include <numbers>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/table.h"
#include "ops/tensor/creation.h"
#include "ops/tensor/indexing.h"
#include "ops/vision/interpolation.h"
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
      .input_if("trans", [](const Attributes& a) { return !a.get<bool>("no_trans"); })
      .casts(CastRule::kFloat32);
}

const Family kRegions(define_regions);

}  // namespace
}  // namespace glueball
