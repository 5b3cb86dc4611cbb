// Reading and writing by arrays of positions, and finding positions. All operands are row-major.
#pragma once

#include <string_view>

#include "core/specs/fields.h"
#include "glueball/layout.h"

namespace glueball {

// What to do with a position outside [0, extent).
enum class Bounds : uint8_t {
  kClip,
  kWrap,
  kRaise,   // negative positions count from the end; the rest throw an index error
  kStrict,  // all of them throw
};
constexpr std::string_view names_of(Bounds) { return "clip, wrap, raise, strict"; }
enum class Combine : uint8_t { kReplace, kAdd };  // with kReplace, the last of equal positions wins
constexpr std::string_view names_of(Combine) { return "replace, add"; }

namespace spec {

// Which elements of an array some positions select. The positions have one shape and any dtypes.
struct Selection {
  int first_axis;
  int axes;  // indexed by one array of positions each
  Bounds bounds;
  // False: the positions' shape takes the place of the axes. True: there is one axis, and each
  // position selects within its own line along it, so the positions have the shape of the result.
  bool is_per_line = false;
  GLUEBALL_FIELDS(Selection, first_axis, axes, bounds, is_per_line);
};

// (positions..., x) -> the selected elements.
struct Gather {
  static constexpr std::string_view kName = "gather";
  Selection selection;
  GLUEBALL_FIELDS(Gather, selection);
};

// (positions..., updates, base if there is one) -> base, or zeros, with the selection updated. The
// output may be the base itself. Nothing is written if a position is refused.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  Selection selection;
  Combine combine;
  Shape shape;
  GLUEBALL_FIELDS(Scatter, selection, combine, shape);
};

// bool -> int64 (count, rank). Exactly `count` elements are true.
struct NonZero {
  static constexpr std::string_view kName = "nonzero";
  int64_t count;
  GLUEBALL_FIELDS(NonZero, count);
};

// The int64 positions of the first `count` elements of each row in a stable order, in which NaN is
// the largest value.
struct TopPositions {
  static constexpr std::string_view kName = "top_positions";
  int64_t count;
  bool descending;
  GLUEBALL_FIELDS(TopPositions, count, descending);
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
  GLUEBALL_FIELDS(CumulativeSum, axis);
};

}  // namespace spec
}  // namespace glueball
