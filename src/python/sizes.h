// A Size is an `int` in Python if it is constant, and otherwise a `Formula`.
#pragma once

#include "python/arrays.h"
#include "trace/size.h"

namespace glueball::python {

nb::object wrap_size(const Size& size);
nb::tuple wrap_sizes(const Sizes& sizes);
Sizes to_sizes(nb::handle sequence);

}  // namespace glueball::python
