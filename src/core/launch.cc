#include "core/launch.h"

#include "core/buffer.h"
#include "core/check.h"

namespace glueball {

void check_not_endless(const Layout& operand) {
  constexpr int64_t kMostElements = int64_t{1} << 48;
  if (operand.size() > kMostElements) [[unlikely]] {
    fail(ErrorKind::kMemory, "out of memory: an array of {} is too large to work on", operand);
  }
}

Launch::Launch(Device device, int spec_number, const void* spec, Arrays inputs,
               std::span<const Layout> outputs, bool keep_packed)
    : device_(device),
      factory_(backend_for(device).find_kernel(spec_number)),
      spec_(spec),
      inputs_(inputs),
      outputs_(outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    input_layouts_.push_back(&inputs[i].layout());
    if (keep_packed && i < 64 && is_constant(inputs[i])) constant_inputs_ |= uint64_t{1} << i;
  }
  for (const Layout& output : outputs) output_elements_ += output.size();
}

bool Launch::is_supported() const {
  return output_elements_ == 0 || (factory_ != nullptr && factory_->supports(spec_, request()));
}

void Launch::run(void* const* outputs) const {
  if (output_elements_ == 0) return;
  int64_t elements = output_elements_;
  for (const Array& input : inputs_) {
    const int64_t size = input.size();
    if (size >= kBlockingElements) check_not_endless(input.layout());
    elements += size;
  }
  const std::unique_ptr<Kernel> kernel = factory_->prepare(spec_, request());
  SmallVector<Ref<Buffer>, 8> held;
  SmallVector<const void*, 8> inputs;
  inputs.resize(inputs_.size(), nullptr);
  if (constant_inputs_ != 0) {
    for (const Packing& packing : kernel->packings()) {
      const Array& input = inputs_[packing.input];
      held.push_back(input.buffer()->packed(input, *kernel, packing));
      inputs[packing.input] = held.back()->data();
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) inputs[i] = inputs_[i].data();
  }
  KernelArguments arguments{inputs.data(), outputs, nullptr};
  if (const size_t bytes = kernel->scratch_bytes(); bytes != 0) {
    arguments.scratch = held.emplace_back(aligned_buffer(bytes, device_))->data();
  }

  if (elements < kBlockingElements) return kernel->run(arguments);
  // Another thread that writes to an input meanwhile finds its Buffer shared, and leaves it be.
  for (const Array& input : inputs_) held.push_back(input.buffer());
  const BlockingScope blocking;
  kernel->run(arguments);
}

}  // namespace glueball
