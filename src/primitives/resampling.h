// Elements that are weighted sums of a few others.
#pragma once

#include "core/specs/resampling.h"
#include "glueball/array.h"

namespace glueball {

// Gives an axis the extent `extent`. Both it and the old one are positive.
Array resample(const Array& x, spec::Resample::Method method, int axis, int64_t extent,
               int64_t padding_before = 0);

// The sum of `table[rows[i]] * weights[i][..., None]`. Row numbers are int64 and are clipped, and
// they broadcast with the weights.
Array blend(const Array& table, Arrays rows, Arrays weights);

}  // namespace glueball
