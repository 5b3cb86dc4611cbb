// Activation functions that are both operators and choices of `Activation`.
#pragma once

#include "glueball/array.h"

namespace glueball {

Array log_sigmoid(const Array& x);
Array mish(const Array& x);

}  // namespace glueball
