// Reductions of two-dimensional blocks along one axis, on one thread.
#pragma once

#include "core/specs/reduce.h"

namespace glueball::cpu {

// `count` lines of `length` elements, which give one result each. Distances are in elements.
struct FoldShape {
  int64_t length;
  int64_t step;  // within a line
  int64_t count;
  int64_t stride;  // between lines
  int64_t target_stride;

  bool has_short_packed_lines() const {
    return length >= 2 && length <= 4 && step == 1 && stride == length && target_stride == 1 &&
           count >= 16;
  }
};

using Fold = void (*)(const void* source, void* target, const FoldShape& shape);

// Callers keep lines short enough for plain summation to be accurate. No dtype is a 16-bit float.
Fold scalar_fold(Reduction reduction, DType dtype);
// The results are the int64 positions of the extremes.
Fold scalar_search(Reduction reduction, DType dtype);
// Faster equivalents for blocks like `shape`, or null.
Fold vector_fold(Reduction reduction, DType dtype, const FoldShape& shape);
Fold vector_search(Reduction reduction, DType dtype, const FoldShape& shape);

}  // namespace glueball::cpu
