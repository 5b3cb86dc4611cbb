// Views that are too small a share of their Buffer to be handed to a user.
#pragma once

#include "core/buffer.h"
#include "primitives/copies.h"

namespace glueball {

// A small view would keep all of a large Buffer alive, and make its owner's next write copy it.
inline bool is_sliver(const Array& array) {
  constexpr size_t kLargeBytes = 1 << 12;
  constexpr size_t kSmallShare = 8;
  if (array.is_abstract() || array.sparse_form() != nullptr) return false;
  const size_t whole = array.buffer()->bytes();
  return whole >= kLargeBytes && array.layout().bytes() < whole / kSmallShare;
}

// `array`, in memory of its own if it is a sliver.
inline Array compacted(Array array) {
  if (!is_sliver(array)) return array;
  return copy_as(array, Layout::dense_like(array.layout(), array.dtype()));
}

}  // namespace glueball
