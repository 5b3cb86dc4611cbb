#pragma once

#include "core/backend.h"
#include "core/specs/elementwise.h"

namespace glueball::cpu {

// A kernel for the fused map that ends most norms: (x - center) * scale + shift, perhaps with a
// ReLU. Null for any other map, or if its operands lie awkwardly.
std::unique_ptr<Kernel> prepare_centered_map(const spec::FusedMap& spec,
                                             const KernelRequest& request);

}  // namespace glueball::cpu
