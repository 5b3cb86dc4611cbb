// Runs one kernel at once, as eager code does.
#pragma once

#include "core/backend.h"
#include "glueball/array.h"

namespace glueball {

// From this many elements read and written, work is long enough for a `BlockingScope` to pay.
inline constexpr int64_t kBlockingElements = 1 << 16;

// A broadcast can have more elements than any memory. Throws for so many that a kernel could never
// finish, and the size of its scratch might overflow.
void check_not_endless(const Layout& operand);

class Launch {
 public:
  // Everything is borrowed. With `keep_packed`, the kernel may keep packed copies of parameters.
  Launch(Device device, int spec_number, const void* spec, Arrays inputs,
         std::span<const Layout> outputs, bool keep_packed = false);

  // Whether the device's back end has a kernel for this.
  bool is_supported() const;
  void run(void* const* outputs) const;

 private:
  KernelRequest request() const { return {input_layouts_, outputs_, constant_inputs_, device_.id}; }

  Device device_;
  const KernelFactory* factory_;
  const void* spec_;
  Arrays inputs_;
  SmallVector<const Layout*, 8> input_layouts_;
  std::span<const Layout> outputs_;
  uint64_t constant_inputs_ = 0;
  int64_t output_elements_ = 0;
};

}  // namespace glueball
