// Where the panels of `DotKernels` keep the elements of a right operand: see `Placement`.
#pragma once

#include "cpu/products/narrow/dot_kernels.h"
#include "cpu/products/placement.h"

namespace glueball::cpu {

inline std::vector<int64_t> depth_places(const DotKernels& kernels, int64_t depth) {
  return places_of({{kernels.words(depth), kernels.panel_row_bytes()},
                    {kernels.word_elements, kernels.right_bytes}},
                   1, depth);
}

// Of each item's columns in turn.
inline std::vector<int64_t> column_places(const DotKernels& kernels, int64_t items, int64_t columns,
                                          int64_t depth) {
  const int64_t panels = divide_up(columns, kernels.width);
  const int64_t panel_bytes = kernels.panel_bytes(depth);
  std::vector<int64_t> first_rows = multiples(items, panels * panel_bytes);
  for (int64_t& place : first_rows) place += kernels.width * kWordBytes;  // past the first sums
  const Walk in_item{{panels, panel_bytes},
                     {kernels.width, kernels.word_elements * kernels.right_bytes}};
  return nested_places(first_rows, places_of(in_item, 1, columns));
}

}  // namespace glueball::cpu
