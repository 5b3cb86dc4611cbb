// Operators' attributes to and from Python. MXNet passes them all as text, so programs spell each
// type in many ways.
#pragma once

#include <string>

#include "glueball/operator.h"
#include "python/arrays.h"

namespace glueball::python {

// Throws if the object cannot stand for the parameter's type.
Argument to_attribute(const Parameter& parameter, nb::handle object);
// `str(object)`, but the name of a dtype for a class such as `numpy.float32`.
std::string to_attribute_text(nb::handle object);
nb::object to_python(const Argument& argument);

}  // namespace glueball::python
