#pragma once

#include "glueball/operator.h"

namespace glueball {

// Runs an operator that has a sparse input. Those without a sparse method run on dense values, and
// their results are sparse where MXNet's are.
ArrayList call_on_sparse(const Operator& op, Arguments arguments, const Array& out);

}  // namespace glueball
