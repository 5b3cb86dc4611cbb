// bfloat16 for the kernels of layers. Each stays one step, so plans fuse it as they do float32.
#pragma once

#include "core/backend.h"

namespace glueball::cpu {

// For the spec of a layer, a factory that also takes bfloat16 wherever `factory` takes float32. Any
// other spec's is returned as it is.
KernelFactory with_bfloat16(int spec_number, KernelFactory factory);

// Null unless it is a product that should be quicker without widening.
std::unique_ptr<Kernel> bfloat16_product(int spec_number, const void* spec,
                                         const KernelRequest& request);

}  // namespace glueball::cpu
