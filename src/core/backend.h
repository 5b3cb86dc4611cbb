// The interface between the engine and a device.
//
// A *spec* (see `core/specs`) is a plain struct that names one operation and holds its settings.
// A back end turns a spec and the layouts of its operands into a Kernel, which is then run on
// addresses: once in eager code, and on every replay in a plan.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "glueball/device.h"
#include "glueball/layout.h"
#include "glueball/ref.h"

namespace glueball {

// The layouts are borrowed, so a kernel copies what it needs. Outputs are dense unless the spec
// says otherwise. No kernel is prepared if all its outputs are empty.
struct KernelRequest {
  std::span<const Layout* const> inputs;
  std::span<const Layout> outputs;
  uint64_t constant_inputs = 0;  // a bit for each input whose values outlive many runs
  int32_t device_id = 0;

  const Layout& input(size_t index) const { return *inputs[index]; }
  const Layout& output(size_t index = 0) const { return outputs[index]; }
  bool is_constant(size_t index) const { return index < 64 && (constant_inputs >> index & 1) != 0; }
};

// Addresses of first elements, aligned only to their element size. Scratch and packed inputs are
// aligned to 64 bytes.
struct KernelArguments {
  const void* const* inputs;
  void* const* outputs;
  void* scratch;

  template <class T>
  const T* input(size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T>
  T* output(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

// A kernel's wish to have a constant input in a format of its own. The engine calls `Kernel::pack`,
// passes the result in place of the input, and keeps it until the input is written.
struct Packing {
  size_t input = 0;
  size_t bytes = 0;
  // Kernels whose formats are equal, for inputs of equal layout, share the packed copy.
  std::string format;
};

// Where a packed copy keeps the elements of its input. Take the input's memory as a row-major
// matrix: the bytes of element (i, j) lie `rows[i] + columns[j]` bytes into the copy.
struct Placement {
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
};

// Immutable once prepared: many threads may run one kernel at once.
class Kernel : public Pooled {
 public:
  virtual ~Kernel() = default;

  // Allocates nothing. It may throw for values that are out of range, but not from a worker thread.
  // On a GPU it only issues the work, and such errors come when the host next waits.
  virtual void run(const KernelArguments& arguments) const = 0;
  virtual size_t scratch_bytes() const { return 0; }
  // Whether output 0 may be the very memory of this input, when their layouts are equal.
  virtual bool can_overwrite(size_t /*input*/) const { return false; }
  // Whether `run` waits for its device, which rules out recording it for replay.
  virtual bool waits_for_device() const { return false; }

  // Only for inputs that the request marked constant.
  virtual std::span<const Packing> packings() const { return {}; }
  virtual void pack(const Packing& /*packing*/, const void* /*input*/, void* /*packed*/) const {}
  // If the packed copy has every element unchanged, the engine need not keep the input as well.
  virtual Placement placement(const Packing& /*packing*/) const { return {}; }
};

// A kernel with no needs beyond a function of its arguments.
template <class Function>
std::unique_ptr<Kernel> make_kernel(Function function, size_t scratch_bytes = 0) {
  class FunctionKernel final : public Kernel {
   public:
    FunctionKernel(Function&& function, size_t bytes)
        : function_(std::move(function)), scratch_bytes_(bytes) {}
    void run(const KernelArguments& arguments) const override { function_(arguments); }
    size_t scratch_bytes() const override { return scratch_bytes_; }

   private:
    Function function_;
    size_t scratch_bytes_;
  };
  return std::make_unique<FunctionKernel>(std::move(function), scratch_bytes);
}

// How one back end implements one spec. For a request that it does not support, the engine widens
// 16-bit floats, or else uses the primitive's decomposition.
struct KernelFactory {
  std::function<bool(const void* spec, const KernelRequest&)> supports;
  std::function<std::unique_ptr<Kernel>(const void* spec, const KernelRequest&)> prepare;
};

// A small number for each spec name.
int spec_number(std::string_view name);
template <class Spec>
int spec_number() {
  static const int kNumber = spec_number(Spec::kName);
  return kNumber;
}

class Backend {
 public:
  virtual ~Backend() = default;

  // At least 64-byte aligned. Throws if there is no room, or if the device cannot be used.
  virtual void* allocate(size_t bytes, int device_id) = 0;
  virtual void free(void* memory, size_t bytes, int device_id) noexcept = 0;
  virtual void copy_from_host(void* target, const void* source, size_t bytes, int device_id) = 0;
  virtual void copy_to_host(void* target, const void* source, size_t bytes, int device_id) = 0;
  // Waits for all work that has been issued.
  virtual void synchronize() = 0;
  // Null if the back end lacks the spec.
  virtual const KernelFactory* find_kernel(int spec_number) const = 0;
};

Backend& backend_for(Device device);
void install_backend(DeviceKind kind, Backend& backend);

// Marks work that is long and touches no Array, during which Python lets other threads run.
class BlockingScope {
 public:
  struct Hooks {
    void* (*enter)() = nullptr;
    void (*leave)(void* state) = nullptr;
    bool (*is_locked)() = nullptr;
  };
  static void set_hooks(Hooks hooks);
  // Whether this thread has Python's lock. Others then use only Buffers that they hold a `Ref` to.
  static bool excludes_others();

  BlockingScope();
  BlockingScope(const BlockingScope&) = delete;
  BlockingScope& operator=(const BlockingScope&) = delete;
  ~BlockingScope();

 private:
  void* state_;
};

}  // namespace glueball
