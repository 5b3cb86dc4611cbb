// What the layer operators share: checks of their operands, and pieces of their inference rules.
#pragma once

#include <optional>
#include <string>

#include "core/specs/layers.h"
#include "glueball/operator.h"

namespace glueball {

inline constexpr int64_t kUnknownExtent = PartialArray::kUnknown;

void require_floating(const Array& data);
// Throws unless the operand is given, and has this shape and dtype.
void require_operand(std::string_view name, const Array& operand, const Shape& shape, DType dtype);
// Throws unless the operand is given just when `flag`, the name of an attribute, asks for it.
void require_given_if(bool wanted, std::string_view flag, std::string_view name,
                      const Array& operand);

// float16 is only stored: sums over it are made in float32.
Array widened(const Array& x);

// An attribute with one entry for each of `rank` spatial axes, none below `least`. If it is empty,
// all are `least`.
Ints per_axis(std::string_view name, const Ints& values, size_t rank, int64_t least);
// From attributes. The windows' count is left to `count_windows`.
spec::Windows make_windows(const Ints& kernel, const Ints& stride, const Ints& pad,
                           const Ints& dilate);
// The windows that fit along one padded axis, or that cover it if `overhang` is allowed.
int64_t count_windows(const spec::Windows& windows, size_t axis, int64_t extent,
                      bool overhang = false);

// MXNet's `layout` attribute. Operators work on (batch, channels, spatial...), and their weights'
// axes move as their images' do.
class ImageLayout {
 public:
  ImageLayout(const std::optional<std::string>& name, size_t spatial_rank);
  ImageLayout(const Attributes& attributes, size_t spatial_rank);

  // These throw if the rank is wrong.
  Array to_standard(const Array& x) const;
  Shape to_standard(Shape shape) const;
  Array from_standard(const Array& x) const;
  Shape from_standard(Shape shape) const;

 private:
  void check_rank(const Shape& shape) const;

  size_t rank_;
  bool has_channels_last_;
};

// For `input_if`.
std::function<bool(const Attributes&)> when_set(const char* flag, bool value = true);
// Gives two values' extents on one axis each, if their ranks are known, what either knows.
void share_extent(PartialArray& a, size_t a_axis, PartialArray& b, size_t b_axis);

// Operators that other operators are made of.
Array transposed_convolution(const Array& data, const Array& weight, const spec::Windows& windows,
                             const Ints& extra, int64_t groups);

}  // namespace glueball
