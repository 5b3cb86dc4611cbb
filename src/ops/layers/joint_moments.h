#pragma once

#include <string_view>

#include "primitives/layers.h"

namespace glueball {

// The mean and variance of each index of `axis`, over the arrays of `count` calls that have one
// `key`. It waits for the other calls, which must come from other threads. Gradients flow to all
// the arrays.
Moments joint_moments(const Array& x, int axis, std::string_view key, int64_t count);

}  // namespace glueball
