// What the bindings of graphs, executors and models share.
#pragma once

#include <vector>

#include "python/arrays.h"

namespace glueball::python {

// A partial array is (shape or None, dtype or None) in Python.
PartialArray to_partial_array(nb::handle pair);
nb::list to_python(const std::vector<PartialArray>& arrays);

void bind_executors(nb::module_& module);
void bind_models(nb::module_& module);

}  // namespace glueball::python
