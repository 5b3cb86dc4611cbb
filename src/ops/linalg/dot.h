#pragma once

#include "glueball/array.h"

namespace glueball {

// Sums products over pairs of axes. The other axes of `a`, then those of `b`, make the result.
Array tensordot(const Array& a, const Array& b, const Ints& a_axes, const Ints& b_axes);

}  // namespace glueball
