#pragma once

#include "glueball/autograd.h"

namespace glueball {

// `mark_variable` that does not cut the graph: `backward` gives a recorded result its gradient, and
// carries on. With `GradReq::kNull`, the array no longer has one.
void keep_gradient(const Array& result, const Array& gradient, GradReq request);

}  // namespace glueball
