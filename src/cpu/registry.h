// Where CPU kernels announce themselves. At the end of a kernel's file:
//
//   const Registration<spec::Pool> kPool(prepare_pool, float32_only);
#pragma once

#include "core/backend.h"

namespace glueball::cpu {

// Common answers to whether a kernel supports a request.
bool any_dtype(const KernelRequest& request);
bool no_halves(const KernelRequest& request);     // no operand is a 16-bit float
bool reals_only(const KernelRequest& request);    // no halves, and input 0 is float32 or float64
bool float32_only(const KernelRequest& request);  // no halves, and input 0 is float32

void add_kernel(int spec_number, KernelFactory factory);

template <class Spec>
struct Registration {
  using Prepare = std::unique_ptr<Kernel> (*)(const Spec&, const KernelRequest&);

  // `supports` takes the request, or the spec and the request.
  template <class Supports>
  Registration(Prepare prepare, Supports supports) {
    add_kernel(spec_number<Spec>(),
               {[supports]([[maybe_unused]] const void* spec, const KernelRequest& request) {
                  if constexpr (std::is_invocable_v<Supports, const KernelRequest&>) {
                    return supports(request);
                  } else {
                    return supports(*static_cast<const Spec*>(spec), request);
                  }
                },
                [prepare](const void* spec, const KernelRequest& request) {
                  return prepare(*static_cast<const Spec*>(spec), request);
                }});
  }
};

}  // namespace glueball::cpu
