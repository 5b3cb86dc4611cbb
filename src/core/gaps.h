// A range of the channels of a channels-last image is itself such an image, but for a *gap* after
// each pixel. Where kernels take gaps, a plan joins and splits channels without copying them.
#pragma once

#include <optional>

#include "core/specs/assemble.h"

namespace glueball {

// `image` with channels-last strides, and `gap` elements after each pixel.
inline Layout with_gap(Layout image, int64_t gap) {
  int64_t stride = image.shape[1] + gap;
  image.strides[1] = 1;
  for (int axis = image.rank() - 1; axis > 1; --axis) {
    image.strides[axis] = stride;
    stride *= image.shape[axis];
  }
  image.strides[0] = stride;
  return image;
}

// Null for anything but a channels-last image, with or without gaps.
inline std::optional<int64_t> gap_of(const Layout& image) {
  if (image.rank() < 3) return std::nullopt;
  if (image.is_channels_last()) return 0;
  int fastest = image.rank() - 1;
  while (fastest > 0 && (fastest == 1 || image.shape[fastest] == 1)) --fastest;
  const int64_t gap = image.strides[fastest] - image.shape[1];
  return gap > 0 && image.has_strides_of(with_gap(image, gap)) ? std::optional(gap) : std::nullopt;
}

// The layout of a part of a concatenation, whose output may have got gaps.
inline Layout part_layout(const spec::Assemble& assemble, size_t part, const Layout& output) {
  Layout layout = assemble.parts[part].layout;
  if (output != assemble.output) layout.strides = output.strides;
  return layout;
}

// A second base for a kernel that takes gaps where its spec asks for a dense image. A plan asks the
// kernel that it got for dense operands, so gaps must not change which kind of kernel is chosen.
class TakesGaps {
 public:
  virtual bool reads_gaps(size_t input) const = 0;
  // In output 0. The gaps belong to others, and must not be written.
  virtual bool writes_gaps() const = 0;

 protected:
  ~TakesGaps() = default;
};

}  // namespace glueball
