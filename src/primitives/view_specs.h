// The specs of views, for code that reads a traced graph. Back ends never see them.
#pragma once

#include <string_view>

#include "core/specs/fields.h"
#include "primitives/views.h"
#include "trace/size.h"

namespace glueball {

// Slices with bounds beyond this select what they would with this.
inline constexpr int64_t kBeyondEveryExtent = int64_t{1} << 48;

// `Range::from_slice` over named sizes. An empty range may start anywhere.
struct SizedRange {
  Size start;
  Size count;
};
SizedRange sized_range(const Size& begin, const Size& end, int64_t step, const Size& extent);

}  // namespace glueball

namespace glueball::spec {

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Layout result;  // worked out for the input's strides
  GLUEBALL_FIELDS(Reshape, result);
};

struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Ints axes;
  GLUEBALL_FIELDS(Transpose, axes);
};

struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  Shape shape;
  GLUEBALL_FIELDS(Broadcast, shape);
};

struct Slice {
  static constexpr std::string_view kName = "slice";
  Ranges ranges;
  GLUEBALL_FIELDS(Slice, ranges);
};

struct Diagonal {
  static constexpr std::string_view kName = "diagonal";
  int64_t offset;
  int first_axis;
  int second_axis;
  GLUEBALL_FIELDS(Diagonal, offset, first_axis, second_axis);
};

}  // namespace glueball::spec
