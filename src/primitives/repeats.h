#pragma once

#include "glueball/array.h"

namespace glueball {

// bool: true for the first element of each value, and for few others if there are few values.
Array may_be_new(const Array& x);

}  // namespace glueball
