#pragma once

#include "glueball/symbol.h"

namespace glueball {

// The graph of the operators that made `array` while recording. Arrays with gradients become the
// variables var0, var1..., and each use of an array that is not tracked becomes null0, null1...
Symbol recorded_symbol(const Array& array);

}  // namespace glueball
