// Elements that are weighted sums of a few others.
#pragma once

#include "core/specs/resampling.h"
#include "glueball/array.h"

namespace glueball {

// Takes the steps in turn. They are on different axes, and their extents are positive.
Array resample(const Array& x, std::span<const spec::Resample> steps);

// The sum of `table[rows[i]] * weights[i][..., None]`. Row numbers are int64 and are clipped, and
// they broadcast with the weights.
Array blend(const Array& table, Arrays rows, Arrays weights);

}  // namespace glueball
