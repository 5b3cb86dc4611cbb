// Reading and writing by arrays of positions. Positions may have any dtype; floats are truncated.
#pragma once

#include "core/specs/indexing.h"
#include "glueball/array.h"

namespace glueball {

// `positions` broadcast together, and index the consecutive axes from `first_axis`. Their shape
// takes the place of those axes in the result, as in NumPy's `x[:, i, j]`.
Array gather(const Array& x, Arrays positions, int64_t first_axis, Bounds bounds);
// `base` with `updates` put where `gather` would read. They broadcast to the shape it would give.
Array scatter(const Array& base, Arrays positions, int64_t first_axis, const Array& updates,
              Combine combine, Bounds bounds);
// `scatter` into zeros.
Array scatter_into_zeros(const Shape& shape, Arrays positions, int64_t first_axis,
                         const Array& updates, Combine combine, Bounds bounds);
// `scatter` with kReplace and kRaise, in place: see `write.h`.
void assign_gathered(const Array& target, Arrays positions, int64_t first_axis,
                     const Array& values);
// NumPy's `take_along_axis`.
Array take_along_axis(const Array& x, const Array& positions, int64_t axis, Bounds bounds);
// `base` with `updates` put where `take_along_axis` would read.
Array put_along_axis(const Array& base, const Array& positions, int64_t axis, const Array& updates,
                     Combine combine, Bounds bounds);

// int64 (count, rank). The shape depends on the values, so this cannot be planned.
Array nonzero(const Array& x);
// Stable, with NaN last in ascending order. Gives int64.
Array argsort(const Array& x, int64_t axis, bool descending);
// The first `count` positions that `argsort` would give.
Array top_positions(const Array& x, int64_t axis, int64_t count, bool descending);
// int64: for each element, how many of the ascending 1-D `edges` are at most that large.
Array count_edges_below(const Array& edges, const Array& x);
Array cumulative_sum(const Array& x, int64_t axis);

}  // namespace glueball
