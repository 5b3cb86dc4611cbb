#include "cpu/tiling.h"

#include "core/axes.h"

namespace glueball::cpu {
namespace {

// Small arrays are one tile, and should not pay for divisions.
int64_t pieces(int64_t extent, int64_t piece) {
  return extent <= piece ? 1 : divide_up(extent, piece);
}

int64_t take_digit(int64_t& number, int64_t base) {
  if (number < base) return std::exchange(number, 0);
  const int64_t digit = number % base;
  number /= base;
  return digit;
}

}  // namespace

Tiling::Tiling(const StridedSpace& space, int64_t columns, int64_t rows)
    : columns_(std::clamp<int64_t>(columns, 1, space.extents[0])),
      rows_(std::clamp<int64_t>(rows, 1, space.extents[1])),
      across_(pieces(space.extents[0], columns_)),
      down_(pieces(space.extents[1], rows_)),
      count_(across_ * down_) {
  for (int axis = 2; axis < space.rank(); ++axis) count_ *= space.extents[axis];
}

void Tiling::locate(const StridedSpace& space, int64_t index, Tile& tile) const {
  tile.first_column = take_digit(index, across_) * columns_;
  const int64_t first_row = take_digit(index, down_) * rows_;
  tile.columns = std::min(columns_, space.extents[0] - tile.first_column);
  tile.rows = std::min(rows_, space.extents[1] - first_row);
  tile.offsets.clear();
  for (const Ints& strides : space.strides) {
    tile.offsets.push_back(tile.first_column * strides[0] + first_row * strides[1]);
  }
  for (int axis = 2; index != 0; ++axis) {
    const int64_t position = take_digit(index, space.extents[axis]);
    for (size_t i = 0; i < space.strides.size(); ++i) {
      tile.offsets[i] += position * space.strides[i][axis];
    }
  }
}

}  // namespace glueball::cpu
