#include <cstring>
#include <vector>

#include "core/host_allocator.h"
#include "cpu/bfloat16.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  void* allocate(size_t bytes, int /*device_id*/) override { return allocate_host(bytes); }
  void free(void* memory, size_t bytes, int /*device_id*/) noexcept override {
    free_host(memory, bytes);
  }
  void copy_from_host(void* target, const void* source, size_t bytes, int /*device_id*/) override {
    std::memcpy(target, source, bytes);
  }
  void copy_to_host(void* target, const void* source, size_t bytes, int /*device_id*/) override {
    std::memcpy(target, source, bytes);
  }
  void synchronize() override {}

  const KernelFactory* find_kernel(int spec_number) const override {
    const auto index = static_cast<size_t>(spec_number);
    return index < factories_.size() && factories_[index].prepare ? &factories_[index] : nullptr;
  }

  void add(size_t spec_number, KernelFactory factory) {
    if (factories_.size() <= spec_number) factories_.resize(spec_number + 1);
    factories_[spec_number] = std::move(factory);
  }

 private:
  std::vector<KernelFactory> factories_;
};

// Installed by the first kernel to register, and never destroyed: arrays in static storage need it.
CpuBackend& backend() {
  static CpuBackend* const kBackend = [] {
    auto* created = new CpuBackend;
    install_backend(DeviceKind::kCpu, *created);
    return created;
  }();
  return *kBackend;
}

}  // namespace

void add_kernel(int spec_number, KernelFactory factory) {
  backend().add(spec_number, with_bfloat16(spec_number, std::move(factory)));
}

bool any_dtype(const KernelRequest& /*request*/) { return true; }

bool no_halves(const KernelRequest& request) {
  for (const Layout* input : request.inputs) {
    if (is_half(input->dtype)) return false;
  }
  for (const Layout& output : request.outputs) {
    if (is_half(output.dtype)) return false;
  }
  return true;
}

bool reals_only(const KernelRequest& request) {
  return is_floating(request.input(0).dtype) && no_halves(request);
}

bool float32_only(const KernelRequest& request) {
  return request.input(0).dtype == DType::kFloat32 && no_halves(request);
}

}  // namespace glueball::cpu
