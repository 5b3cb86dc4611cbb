// Reading and writing by arrays of positions, and finding positions. All operands are row-major.
#pragma once

#include <string_view>

#include "glueball/layout.h"

namespace glueball {

// What to do with a position outside [0, extent).
enum class Bounds : uint8_t {
  kClip,
  kWrap,
  kRaise,   // negative positions count from the end; the rest throw an index error
  kStrict,  // all of them throw
};
enum class Combine : uint8_t { kReplace, kAdd };  // with kReplace, the last of equal positions wins

namespace spec {

// Which elements of an array some positions select. The positions have one shape and any dtypes.
struct Selection {
  int first_axis;
  int axes;  // indexed by one array of positions each
  Bounds bounds;
  // False: the positions' shape takes the place of the axes. True: there is one axis, and each
  // position selects within its own line along it, so the positions have the shape of the result.
  bool is_per_line = false;
  bool operator==(const Selection&) const = default;
};

// (positions..., x) -> the selected elements.
struct Gather {
  static constexpr std::string_view kName = "gather";
  Selection selection;
  bool operator==(const Gather&) const = default;
};

// (positions..., updates, base if there is one) -> base, or zeros, with the selection updated. The
// output may be the base itself. Nothing is written if a position is refused.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  Selection selection;
  Combine combine;
  Shape shape;
  bool operator==(const Scatter&) const = default;
};

// bool -> int64 (count, rank). Exactly `count` elements are true.
struct NonZero {
  static constexpr std::string_view kName = "nonzero";
  int64_t count;
  bool operator==(const NonZero&) const = default;
};

// The int64 positions of the first `count` elements of each row in a stable order, in which NaN is
// the largest value.
struct TopPositions {
  static constexpr std::string_view kName = "top_positions";
  int64_t count;
  bool descending;
  bool operator==(const TopPositions&) const = default;
};

// (ascending 1-D edges, x), both float64 -> int64: how many edges are at most each element.
struct CountEdgesBelow {
  static constexpr std::string_view kName = "count_edges_below";
  bool operator==(const CountEdgesBelow&) const = default;
};

// Of any dtype but bool. Integers wrap around.
struct CumulativeSum {
  static constexpr std::string_view kName = "cumulative_sum";
  int axis;
  bool operator==(const CumulativeSum&) const = default;
};

}  // namespace spec
}  // namespace glueball
