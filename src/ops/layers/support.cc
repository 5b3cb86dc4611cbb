#include "ops/layers/support.h"

#include <algorithm>

#include "core/axes.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "trace/derived_size.h"

namespace glueball {

void require_floating(const Array& data) {
  require(is_floating(data.dtype()), "expected floating data, got {}", data.dtype());
}

void require_operand(std::string_view name, const Array& operand, const Shape& shape, DType dtype) {
  require(static_cast<bool>(operand), "{} is missing", name);
  require(operand.shape() == shape && operand.dtype() == dtype, "expected {} to be {} {}, got {}",
          name, dtype, shape, operand);
}

void require_given_if(bool wanted, std::string_view flag, std::string_view name,
                      const Array& operand) {
  require(!wanted || operand, "{} is missing, but {} needs it", name, flag);
  require(wanted || !operand, "{} was given, but is only used with {}", name, flag);
}

Array widened(const Array& x) { return is_half(x.dtype()) ? cast(x, DType::kFloat32) : x; }

Ints per_axis(std::string_view name, const Ints& values, size_t rank, int64_t least) {
  if (values.empty()) return Ints(rank, least);
  require(values.size() == rank, "expected {} to have {} entries, got {}", name, rank, values);
  constexpr int64_t kMost = (int64_t{1} << 31) - 1;  // so that products of two cannot overflow
  for (const int64_t value : values) {
    require(value >= least && value <= kMost, "expected {} to be from {} to {}, got {}", name,
            least, kMost, values);
  }
  return values;
}

spec::Windows make_windows(const Ints& kernel, const Ints& stride, const Ints& pad,
                           const Ints& dilate) {
  const size_t rank = kernel.size();
  require(rank >= 1 && rank <= 3, "expected a kernel of one to three axes, got {}", kernel);
  return {per_axis("kernel", kernel, rank, 1), per_axis("stride", stride, rank, 1),
          per_axis("pad", pad, rank, 0), per_axis("dilate", dilate, rank, 1)};
}

int64_t count_windows(const spec::Windows& windows, size_t axis, int64_t extent, bool overhang) {
  const int64_t padded = extent + 2 * windows.padding[axis];
  const int64_t reach = (windows.extent[axis] - 1) * windows.dilation[axis] + 1;
  require(reach <= padded, "the kernel spans {} on spatial axis {}, but the padded input only {}",
          reach, axis, padded);
  const int64_t stride = windows.stride[axis];
  const int64_t slack = 2 * windows.padding[axis] - reach + (overhang ? stride - 1 : 0);
  return derived_size([=](auto n) { return (n + slack) / stride + 1; }, extent);
}

ImageLayout::ImageLayout(const std::optional<std::string>& name, size_t spatial_rank)
    : rank_(spatial_rank + 2), has_channels_last_(name && name->back() == 'C') {
  if (name) {
    require(name->size() == rank_, "layout {} does not have {} spatial axes", *name, spatial_rank);
  }
}

ImageLayout::ImageLayout(const Attributes& attributes, size_t spatial_rank)
    : ImageLayout(attributes.is_none("layout")
                      ? std::nullopt
                      : std::optional(attributes.get<std::string>("layout")),
                  spatial_rank) {}

void ImageLayout::check_rank(const Shape& shape) const {
  require(shape.size() == rank_, "expected data with {} axes, got shape {}", rank_, shape);
}

Array ImageLayout::to_standard(const Array& x) const {
  check_rank(x.shape());
  return has_channels_last_ ? move_axis(x, -1, 1) : x;
}

Shape ImageLayout::to_standard(Shape shape) const {
  check_rank(shape);
  if (has_channels_last_) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

Array ImageLayout::from_standard(const Array& x) const {
  return has_channels_last_ ? move_axis(x, 1, -1) : x;
}

Shape ImageLayout::from_standard(Shape shape) const {
  if (has_channels_last_) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

std::function<bool(const Attributes&)> when_set(const char* flag, bool value) {
  return [=](const Attributes& attributes) {
    return (!attributes.is_none(flag) && attributes.get<bool>(flag)) == value;
  };
}

void share_extent(PartialArray& a, size_t a_axis, PartialArray& b, size_t b_axis) {
  if (!a.shape || !b.shape || a_axis >= a.shape->size() || b_axis >= b.shape->size()) return;
  const auto learn = [](PartialArray& value, size_t axis, int64_t extent) {
    Shape known(value.shape->size(), kUnknownExtent);
    known[axis] = extent;
    value.refine(known);
  };
  learn(a, a_axis, (*b.shape)[b_axis]);
  learn(b, b_axis, (*a.shape)[a_axis]);
}

}  // namespace glueball
