// Reductions in a wider dtype than that of their input.
#pragma once

#include "primitives/reduce.h"

namespace glueball {

// `reduce(reduction, cast(x, dtype), ...)`. A large array of integers is cast a piece at a time,
// since all of it in a wide dtype could take eight times its own memory.
Array reduce_as(Reduction reduction, const Array& x, DType dtype, const Ints& axes,
                bool keep_axes = false);

}  // namespace glueball
