#pragma once

#include "primitives/layers.h"

namespace glueball {

// One window over all the axes after the batch and the channels.
Array pool_globally(const Array& image, spec::Pool::Kind kind);

}  // namespace glueball
