// Where GPU kernels announce themselves. At the end of a kernel's file:
//
//   const Registration<spec::Pool> kPool(prepare_pool, supports_pool);
//
// Kernels of specs that can be compared are prepared once for each request, and kept. So preparing
// may be slow, even in eager code, while `supports` is asked on every call and has to be quick.
#pragma once

#include <concepts>

#include "core/backend.h"
#include "cuda/gpu.h"

namespace glueball::cuda {

struct GpuKernelFactory {
  std::function<bool(const void* spec, const KernelRequest&)> supports;
  std::function<std::unique_ptr<Kernel>(const void* spec, const KernelRequest&, Gpu&)> prepare;
  // Both null if the spec cannot be compared.
  std::shared_ptr<const void> (*copy_spec)(const void* spec) = nullptr;
  bool (*are_equal)(const void* spec, const void* other) = nullptr;
};

void add_kernel(int spec_number, GpuKernelFactory factory);

template <class Spec>
struct Registration {
  using Prepare = std::unique_ptr<Kernel> (*)(const Spec&, const KernelRequest&, Gpu&);
  using Supports = bool (*)(const Spec&, const KernelRequest&);

  // Without `supports`, it supports every request.
  explicit Registration(Prepare prepare, Supports supports = nullptr) {
    GpuKernelFactory factory{[supports](const void* spec, const KernelRequest& request) {
                               return supports == nullptr || supports(typed(spec), request);
                             },
                             [prepare](const void* spec, const KernelRequest& request, Gpu& gpu) {
                               return prepare(typed(spec), request, gpu);
                             }};
    if constexpr (std::equality_comparable<Spec>) {
      factory.copy_spec = [](const void* spec) -> std::shared_ptr<const void> {
        return std::make_shared<Spec>(typed(spec));
      };
      factory.are_equal = [](const void* a, const void* b) { return typed(a) == typed(b); };
    }
    add_kernel(spec_number<Spec>(), std::move(factory));
  }

 private:
  static const Spec& typed(const void* spec) { return *static_cast<const Spec*>(spec); }
};

// The kernel of another spec, for a kernel that is made of several. Throws if there is none.
std::unique_ptr<Kernel> prepare_part(int spec_number, const void* spec,
                                     std::span<const Layout> inputs,
                                     std::span<const Layout> outputs, Gpu& gpu);

template <class Spec>
std::unique_ptr<Kernel> prepare_part(const Spec& spec, const std::vector<Layout>& inputs,
                                     const std::vector<Layout>& outputs, Gpu& gpu) {
  return prepare_part(spec_number<Spec>(), &spec, inputs, outputs, gpu);
}

}  // namespace glueball::cuda
