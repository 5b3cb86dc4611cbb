// Pooling over windows.
#include "ops/layers/pooling.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/layers/support.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "trace/derived_size.h"

namespace glueball {

using PoolKind = spec::Pool::Kind;

Array pool_globally(const Array& image, PoolKind kind) {
  const Ints axes = axis_range(2, image.rank());
  if (kind == PoolKind::kSum) return sum(image, axes, true);
  if (kind != PoolKind::kMax) return mean(image, axes, true);
  if (!modes().recording) return reduce(Reduction::kMax, image, axes, true);
  // Unlike a reduction, pooling gives the gradient to only one of equal maxima.
  const Shape extent(image.shape().begin() + 2, image.shape().end());
  const Ints ones(extent.size(), 1);
  return pool(image, kind, {extent, ones, Ints(extent.size(), 0), ones, ones});
}

namespace {

// Their counts are unknown where the image's extents are.
spec::Windows pooling_windows(const Shape& image, const Ints& kernel, const Ints& stride,
                              const Ints& pad, const std::string& convention) {
  const bool is_same = convention == "same";
  require(!is_same || pad == Ints(pad.size(), 0),
          "pooling_convention='same' allows no padding, got pad {}", pad);
  spec::Windows windows = make_windows(kernel, stride, is_same ? Ints() : pad, {});
  require(image.size() == kernel.size() + 2, "kernel {} needs data with {} axes, got shape {}",
          kernel, kernel.size() + 2, image);
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const int64_t extent = image[axis + 2];
    windows.count.push_back(extent == kUnknownExtent ? extent
                            : is_same ? derived_quotient_up(extent, windows.stride[axis])
                                      : count_windows(windows, axis, extent, convention == "full"));
  }
  return windows;
}

size_t spatial_rank_of(const Shape& shape) {
  require(shape.size() >= 3 && shape.size() <= 5, "expected data with 3 to 5 axes, got shape {}",
          shape);
  return shape.size() - 2;
}

Array pooling(const Array& data, const Ints& kernel, const std::string& pool_type, bool global_pool,
              const std::string& convention, const Ints& stride, const Ints& pad,
              std::optional<int64_t> p_value, std::optional<bool> count_include_pad,
              const std::optional<std::string>& layout_name) {
  require_floating(data);
  const ImageLayout layout(layout_name, spatial_rank_of(data.shape()));
  const auto pooled = [&](const Array& x, PoolKind kind) {
    const Array image = layout.to_standard(x);
    if (global_pool) return layout.from_standard(pool_globally(image, kind));
    return layout.from_standard(
        pool(image, kind, pooling_windows(image.shape(), kernel, stride, pad, convention)));
  };
  if (pool_type == "max") return pooled(data, PoolKind::kMax);
  if (pool_type == "avg") {
    return pooled(data,
                  count_include_pad.value_or(true) ? PoolKind::kMean : PoolKind::kMeanOfImage);
  }
  if (pool_type == "sum" || p_value == 1) return pooled(data, PoolKind::kSum);
  require(p_value == 2 || p_value == 3, "pool_type='lp' needs a p_value of 1, 2 or 3");
  const Array x = widened(data);
  const Array total = pooled(p_value == 2 ? square(x) : square(x) * x, PoolKind::kSum);
  // The root's slope is infinite at 0, which a window of zeros would turn into NaN.
  const Array is_zero = test(ElementOp::kEqual, total, 0);
  const Array root =
      map(p_value == 2 ? ElementOp::kSqrt : ElementOp::kCbrt, {select(is_zero, 1, total)});
  return cast(select(is_zero, 0, root), data.dtype());
}

// The padding is zeros like any others, a mean counts the whole kernel even where it overhangs, and
// each of equal maxima gets the gradient.
Array pooling_v1(const Array& data, const Ints& kernel, const std::string& pool_type,
                 bool global_pool, const std::string& convention, const Ints& stride,
                 const Ints& padding) {
  require_floating(data);
  const Ints axes = axis_range(2, static_cast<int>(spatial_rank_of(data.shape())) + 2);
  const bool is_max = pool_type == "max";
  if (global_pool) {
    if (is_max) return reduce(Reduction::kMax, data, axes, true);
    return pool_type == "avg" ? mean(data, axes, true) : sum(data, axes, true);
  }
  spec::Windows windows = pooling_windows(data.shape(), kernel, stride, padding, convention);
  if (!is_max) {
    const Array sums = pool(widened(data), PoolKind::kSum, windows);
    return cast(pool_type == "avg" ? sums / element_count(kernel) : sums, data.dtype());
  }
  Ints margins = {0, 0};
  for (int64_t& margin : windows.padding) margins.push_back(std::exchange(margin, 0));
  const Array image = margins == Ints(margins.size(), 0) ? data : pad(data, margins, margins, 0);
  if (!modes().recording) return pool(image, PoolKind::kMax, windows);
  Shape shape = {data.extent(0), data.extent(1)};
  shape.append(windows.count.begin(), windows.count.end());
  const Array taps = unfold(image, windows, -std::numeric_limits<double>::infinity());
  return reshape(reduce(Reduction::kMax, taps, {2}), shape);
}

void infer_pooling(Inference& inference, bool has_layout) {
  const Attributes& attributes = inference.attributes;
  PartialArray& data = inference.inputs[0];
  if (!data.shape) return;
  const size_t rank = spatial_rank_of(*data.shape);
  const ImageLayout layout =
      has_layout ? ImageLayout(attributes, rank) : ImageLayout(std::nullopt, rank);
  Shape shape = layout.to_standard(*data.shape);
  const Shape counts =
      attributes.get<bool>("global_pool")
          ? Shape(shape.size() - 2, 1)
          : pooling_windows(shape, attributes.get<Ints>("kernel"), attributes.get<Ints>("stride"),
                            attributes.get<Ints>("pad"),
                            attributes.get<std::string>("pooling_convention"))
                .count;
  std::copy(counts.begin(), counts.end(), shape.begin() + 2);
  inference.outputs[0].refine(layout.from_standard(shape));
  share_extent(data, 0, inference.outputs[0], 0);
}

void define_pooling(Table& table) {
  table
      .define("Pooling",
              "data, kernel=(), pool_type{max|avg|sum|lp}=max, global_pool=False, ~cudnn_off, "
              "pooling_convention{valid|full|same}=valid, stride=(), pad=(), p_value=None, "
              "count_include_pad=None, layout{NCW|NCHW|NCDHW|NWC|NHWC|NDHWC}=None",
              "Reduces each window of an image. 'valid' keeps the windows that fit, 'full' adds "
              "one that overhangs, and 'same' starts one at every stride.",
              pooling)
      .infer_shapes([](Inference& inference) { infer_pooling(inference, true); })
      .expose("npx.pooling")
      .casts(CastRule::kFollowsData)
      .float32_if("pool_type", "sum, lp");
  table
      .define("Pooling_v1",
              "data, kernel=(), pool_type{max|avg|sum}=max, global_pool=False, "
              "pooling_convention{valid|full}=valid, stride=(), pad=()",
              "The first `Pooling`, whose padding of zeros takes part in maxima, and whose means "
              "count the whole kernel.",
              pooling_v1)
      .infer_shapes([](Inference& inference) { infer_pooling(inference, false); })
      .casts(CastRule::kFollowsData)
      .float32_if("pool_type", "sum");
}

const Family kPooling(define_pooling);

}  // namespace
}  // namespace glueball
