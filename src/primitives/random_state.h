// There are two kinds of generator, and with neither do results depend on threads.
//
// - A GPU's is counter-based: a sampler is a pure function of a key and an element's position.
// - A CPU has MXNet's Mersenne twisters, which each sampler moves on. So a plan runs every one of
//   those samplers, in its forward pass, in the order in which they were traced.
#pragma once

#include <array>
#include <optional>

#include "glueball/array.h"

namespace glueball {

using RandomKey = std::array<uint64_t, 2>;  // the seed, and the number of earlier draws

// Without a device, gives every device keys of its own. The twisters restart in either case, as in
// MXNet, whose initializers draw on the CPU for all devices.
void seed_random(uint64_t seed, std::optional<Device> device = std::nullopt);
RandomKey draw_random_key(Device device);
// The next key as a uint64 array of shape (2,). While tracing, the plan draws it on each call.
Array next_random_key(Device device);

// True of a CPU, unless `GLUEBALL_CPU_RANDOM=philox` or a `KeyedSampling` says otherwise.
bool has_twisters(Device device);

// Until the end of the scope, this thread's samplers are functions of keys on every device.
class KeyedSampling {
 public:
  KeyedSampling();
  KeyedSampling(const KeyedSampling&) = delete;
  KeyedSampling& operator=(const KeyedSampling&) = delete;
  ~KeyedSampling();

 private:
  bool was_keyed_;
};

}  // namespace glueball
