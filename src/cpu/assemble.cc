#include "core/specs/assemble.h"

#include "core/gaps.h"
#include "core/specs/append.h"
#include "core/specs/elementwise.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

bool joins_channels(const spec::Assemble& assemble) {
  const Layout& whole = assemble.output;
  return gap_of(whole) == 0 &&
         std::all_of(assemble.parts.begin(), assemble.parts.end(), [&](const auto& part) {
           Layout widened = part.layout;
           if (widened.rank() != whole.rank() || part.offset + widened.shape[1] > whole.shape[1]) {
             return false;
           }
           widened.shape[1] = whole.shape[1];
           return widened == whole;
         });
}

class AssembleKernel final : public Kernel, public TakesGaps {
 public:
  AssembleKernel(const spec::Assemble& assemble, const KernelRequest& request)
      : starts_from_base_(assemble.has_base && request.input(0) == assemble.output),
        joins_channels_(!assemble.has_base && joins_channels(assemble)) {
    const KernelFactory& factory = *backend_for({}).find_kernel(spec_number<spec::Copy>());
    const spec::Copy copy;
    const auto element_bytes = static_cast<int64_t>(size_of(assemble.output.dtype));
    for (size_t input = 0; input < assemble.parts.size(); ++input) {
      const Layout layout = part_layout(assemble, input, request.output());
      if (layout.size() == 0) continue;
      auto kernel = factory.prepare(&copy, {request.inputs.subspan(input, 1), {&layout, 1}});
      scratch_bytes_ = std::max(scratch_bytes_, kernel->scratch_bytes());
      copies_.push_back({std::move(kernel), input, assemble.parts[input].offset * element_bytes});
    }
  }

  void run(const KernelArguments& arguments) const override {
    for (const PartCopy& copy : copies_) {
      void* target = arguments.output<std::byte>() + copy.byte_offset;
      if (target == arguments.inputs[copy.input]) continue;  // it is already in place
      copy.kernel->run({arguments.inputs + copy.input, &target, arguments.scratch});
    }
  }
  size_t scratch_bytes() const override { return scratch_bytes_; }
  bool can_overwrite(size_t input) const override { return input == 0 && starts_from_base_; }
  bool reads_gaps(size_t /*input*/) const override { return true; }
  bool writes_gaps() const override { return joins_channels_; }

 private:
  struct PartCopy {
    std::unique_ptr<Kernel> kernel;
    size_t input;
    int64_t byte_offset;
  };

  SmallVector<PartCopy, 4> copies_;
  size_t scratch_bytes_ = 0;
  bool starts_from_base_;
  bool joins_channels_;
};

std::unique_ptr<Kernel> prepare_assemble(const spec::Assemble& assemble,
                                         const KernelRequest& request) {
  return std::make_unique<AssembleKernel>(assemble, request);
}

template <class T>
std::unique_ptr<Kernel> arange_kernel(T start, T step, int64_t count) {
  return make_kernel([=](const KernelArguments& arguments) {
    T* output = arguments.output<T>();
    for (int64_t i = 0; i < count; ++i) output[i] = start + static_cast<T>(i) * step;
  });
}

std::unique_ptr<Kernel> prepare_arange(const spec::Arange& range, const KernelRequest& request) {
  if (request.output().dtype == DType::kInt64) {
    // Unsigned, so that overflow wraps.
    return arange_kernel<uint64_t>(range.start.integer(), range.step.integer(), range.count);
  }
  return arange_kernel(range.start.real(), range.step.real(), range.count);
}

const Registration<spec::Assemble> kAssemble(prepare_assemble, any_dtype);
const Registration<spec::Append> kAppend(
    [](const spec::Append& append, const KernelRequest& request) {
      return prepare_assemble(append, request);
    },
    any_dtype);
const Registration<spec::Arange> kArange(prepare_arange, any_dtype);

}  // namespace
}  // namespace glueball::cpu
