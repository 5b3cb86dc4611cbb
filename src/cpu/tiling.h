// Walking several strided arrays together, a two-dimensional tile at a time.
#pragma once

#include <span>

#include "glueball/layout.h"

namespace glueball::cpu {

inline bool repeats_one_element(const Layout& layout) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] != 0 && layout.shape[axis] != 1) return false;
  }
  return true;
}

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

// Columns run along the first axis, and rows along the second.
struct Tile {
  int64_t first_column = 0;
  int64_t columns = 0;
  int64_t rows = 0;
  Ints offsets;  // of each operand's first element
};

class Tiling {
 public:
  Tiling() = default;
  Tiling(const StridedSpace& space, int64_t columns, int64_t rows);

  int64_t columns() const { return columns_; }
  int64_t rows() const { return rows_; }
  int64_t count() const { return count_; }
  // How many tiles hold about this many elements.
  int64_t tiles_of(int64_t elements) const {
    return count_ == 1 ? 1 : std::max<int64_t>(elements / (columns_ * rows_), 1);
  }
  void locate(const StridedSpace& space, int64_t index, Tile& tile) const;

 private:
  int64_t columns_ = 0;
  int64_t rows_ = 0;
  int64_t across_ = 0;
  int64_t down_ = 0;
  int64_t count_ = 0;
};

}  // namespace glueball::cpu
