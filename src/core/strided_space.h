#pragma once

#include <span>

#include "glueball/layout.h"

namespace glueball {

// The axes that some operands share, fastest first, with each operand's strides in elements.
struct StridedSpace {
  // The operands broadcast to the first, whose strides give the order. Axes of extent 1 are
  // dropped, neighbours are merged where every operand allows it, and at least two axes remain.
  explicit StridedSpace(std::span<const Layout* const> operands);

  int rank() const { return static_cast<int>(extents.size()); }
  void add_unit_axis();
  // Moves an axis to an earlier place.
  void promote(int axis, int place);
  // Puts second the axis that makes the best tiles with the first. Returns whether some operand is
  // transposed: contiguous along the second axis, and scattered along the first.
  bool choose_second_axis();

  Ints extents;
  SmallVector<Ints, 4> strides;
};

}  // namespace glueball
