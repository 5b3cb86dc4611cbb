// Random numbers are counter-based: a sampler is a pure function of a key and an element's
// position. So results do not depend on threads, and a plan draws what the same eager code would.
#pragma once

#include <array>
#include <optional>

#include "glueball/array.h"

namespace glueball {

using RandomKey = std::array<uint64_t, 2>;  // the seed, and the number of earlier draws

// Without a device, seeds every device, each with a stream of its own.
void seed_random(uint64_t seed, std::optional<Device> device = std::nullopt);
RandomKey draw_random_key(Device device);
// The next key as a uint64 array of shape (2,). While tracing, the plan draws it on each call.
Array next_random_key(Device device);

}  // namespace glueball
