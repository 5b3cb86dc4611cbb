// The specs of views, for code that reads a traced graph. Back ends never see them.
#pragma once

#include <string_view>

#include "primitives/views.h"

namespace glueball::spec {

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Layout result;  // worked out for the input's strides
  bool operator==(const Reshape&) const = default;
};

struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Ints axes;
  bool operator==(const Transpose&) const = default;
};

struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  Shape shape;
  bool operator==(const Broadcast&) const = default;
};

struct Slice {
  static constexpr std::string_view kName = "slice";
  Ranges ranges;
  bool operator==(const Slice&) const = default;
};

struct Diagonal {
  static constexpr std::string_view kName = "diagonal";
  int64_t offset;
  int first_axis;
  int second_axis;
  bool operator==(const Diagonal&) const = default;
};

}  // namespace glueball::spec
