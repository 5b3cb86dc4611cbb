#include "core/strided_space.h"

#include <cstdlib>

namespace glueball {
namespace {

int64_t broadcast_stride(const Layout& operand, int axis, int rank) {
  const int own_axis = axis - rank + operand.rank();
  return own_axis < 0 || operand.shape[own_axis] == 1 ? 0 : operand.strides[own_axis];
}

// Axes that repeat one element come last.
Ints fastest_axes_first(const Layout& layout) {
  const auto slowness = [&](int64_t axis) {
    return static_cast<uint64_t>(std::abs(layout.strides[axis])) - 1;
  };
  Ints order;
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    if (layout.shape[axis] == 1) continue;
    order.push_back(axis);
    for (size_t i = order.size() - 1; i > 0 && slowness(order[i]) < slowness(order[i - 1]); --i) {
      std::swap(order[i], order[i - 1]);
    }
  }
  return order;
}

}  // namespace

StridedSpace::StridedSpace(std::span<const Layout* const> operands) {
  const Layout& leader = *operands[0];
  strides.resize(operands.size());
  for (const int64_t axis : fastest_axes_first(leader)) {
    const auto stride = [&](size_t i) {
      return broadcast_stride(*operands[i], static_cast<int>(axis), leader.rank());
    };
    bool merges = !extents.empty();
    for (size_t i = 0; merges && i < operands.size(); ++i) {
      merges = stride(i) == strides[i].back() * extents.back();
    }
    if (merges) {
      extents.back() *= leader.shape[axis];
    } else {
      extents.push_back(leader.shape[axis]);
      for (size_t i = 0; i < operands.size(); ++i) strides[i].push_back(stride(i));
    }
  }
  while (rank() < 2) add_unit_axis();
}

void StridedSpace::add_unit_axis() {
  extents.push_back(1);
  for (Ints& operand : strides) operand.push_back(0);
}

void StridedSpace::promote(int axis, int place) {
  for (; axis > place; --axis) {
    std::swap(extents[axis], extents[axis - 1]);
    for (Ints& operand : strides) std::swap(operand[axis], operand[axis - 1]);
  }
}

bool StridedSpace::choose_second_axis() {
  for (const Ints& operand : strides) {
    if (std::abs(operand[0]) <= 1) continue;
    const int64_t* contiguous = std::find(operand.begin() + 1, operand.end(), 1);
    if (contiguous == operand.end()) continue;
    promote(static_cast<int>(contiguous - operand.begin()), 1);
    return true;
  }
  constexpr int64_t kSmallestUsefulTile = 32;
  if (rank() > 2 && extents[0] * extents[1] < kSmallestUsefulTile) {
    const int64_t* longest = std::max_element(extents.begin() + 1, extents.end());
    promote(static_cast<int>(longest - extents.begin()), 1);
  }
  return false;
}

}  // namespace glueball
