#include "cpu/bfloat16.h"

#include <algorithm>
#include <vector>

#include "core/axes.h"
#include "core/gaps.h"
#include "core/specs/elementwise.h"
#include "core/specs/layers.h"
#include "core/specs/products.h"
#include "core/specs/reduce.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kAlignment = 64;

template <class... Specs>
bool is_one_of(int number) {
  return ((number == spec_number<Specs>()) || ...);
}

bool is_narrow(const Layout& layout) { return layout.dtype == DType::kBFloat16; }

bool has_bfloat16(const KernelRequest& request) {
  bool found = false;
  for (const Layout* input : request.inputs) found |= is_narrow(*input);
  return found;
}

// A request with float32 in place of bfloat16.
class WideRequest {
 public:
  explicit WideRequest(const KernelRequest& narrow) : request_(narrow) {
    for (const Layout* input : narrow.inputs) {
      layouts_.push_back(is_narrow(*input) ? Layout::dense_like(*input, DType::kFloat32) : *input);
    }
    for (const Layout& output : narrow.outputs) {
      layouts_.push_back(is_narrow(output) ? Layout::dense_like(output, DType::kFloat32) : output);
    }
    for (size_t i = 0; i < narrow.inputs.size(); ++i) inputs_.push_back(&layouts_[i]);
    request_.inputs = inputs_;
    request_.outputs = {layouts_.data() + inputs_.size(), narrow.outputs.size()};
  }
  WideRequest(const WideRequest&) = delete;
  WideRequest& operator=(const WideRequest&) = delete;

  const KernelRequest& operator*() const { return request_; }
  const KernelRequest* operator->() const { return &request_; }

 private:
  SmallVector<Layout, 8> layouts_;
  SmallVector<const Layout*, 8> inputs_;
  KernelRequest request_;
};

// Runs a float32 kernel on copies in scratch. Constant inputs are widened once.
class WideningKernel final : public Kernel, public TakesGaps {
 public:
  WideningKernel(const KernelFactory& factory, const void* spec, const KernelRequest& request)
      : input_count_(request.inputs.size()), output_count_(request.outputs.size()) {
    const WideRequest wide(request);
    inner_ = factory.prepare(spec, *wide);
    shared_bytes_ = inner_->scratch_bytes();
    packings_.assign(inner_->packings().begin(), inner_->packings().end());
    for (size_t i = 0; i < input_count_; ++i) {
      if (!is_narrow(request.input(i))) continue;
      Cast cast = make_cast(i, request.input(i), wide->input(i));
      if (!request.is_constant(i)) {
        inputs_.push_back(in_scratch(std::move(cast)));
        continue;
      }
      if (inner_packing(i) == nullptr) packings_.push_back({i, cast.wide_bytes, "float32"});
      constants_.push_back(std::move(cast));
    }
    for (size_t i = 0; i < output_count_; ++i) {
      if (!is_narrow(request.output(i))) continue;
      outputs_.push_back(in_scratch(make_cast(i, wide->output(i), request.output(i))));
    }
  }

  void run(const KernelArguments& arguments) const override {
    auto* scratch = static_cast<std::byte*>(arguments.scratch);
    void* shared = scratch + copies_bytes_;
    SmallVector<const void*, 8> inputs(arguments.inputs, arguments.inputs + input_count_);
    SmallVector<void*, 8> outputs(arguments.outputs, arguments.outputs + output_count_);
    for (const Cast& cast : inputs_) {
      void* wide = scratch + cast.offset;
      cast.run(std::exchange(inputs[cast.operand], wide), wide, shared);
    }
    for (const Cast& cast : outputs_) outputs[cast.operand] = scratch + cast.offset;
    inner_->run({inputs.data(), outputs.data(), shared});
    for (const Cast& cast : outputs_) {
      cast.run(outputs[cast.operand], arguments.outputs[cast.operand], shared);
    }
  }

  size_t scratch_bytes() const override { return copies_bytes_ + shared_bytes_; }
  bool writes_gaps() const override { return !outputs_.empty() && outputs_[0].operand == 0; }
  bool can_overwrite(size_t input) const override { return reads_gaps(input); }
  bool reads_gaps(size_t input) const override {
    return std::any_of(inputs_.begin(), inputs_.end(),
                       [&](const Cast& cast) { return cast.operand == input; });
  }
  std::span<const Packing> packings() const override { return packings_; }

  void pack(const Packing& packing, const void* input, void* packed) const override {
    const Packing* own = inner_packing(packing.input);
    const auto cast = std::find_if(constants_.begin(), constants_.end(),
                                   [&](const Cast& each) { return each.operand == packing.input; });
    if (cast == constants_.end()) return inner_->pack(*own, input, packed);
    const size_t scratch_lines = divide_up(cast->kernel->scratch_bytes(), kAlignment);
    std::vector<Line> room(scratch_lines + (own ? divide_up(cast->wide_bytes, kAlignment) : 0));
    void* wide = own != nullptr ? room.data() + scratch_lines : packed;
    cast->run(input, wide, room.data());
    if (own != nullptr) inner_->pack(*own, wide, packed);
  }

 private:
  struct alignas(kAlignment) Line {
    std::byte bytes[kAlignment];
  };
  struct Cast {
    void run(const void* from, void* to, void* scratch) const {
      if (kernel != nullptr) kernel->run({&from, &to, scratch});
    }

    size_t operand;
    std::unique_ptr<Kernel> kernel;  // null for an empty operand
    size_t wide_bytes;
    size_t offset = 0;
  };

  static Cast make_cast(size_t operand, const Layout& from, const Layout& to) {
    const spec::Copy copy;
    const Layout* input = &from;
    const KernelFactory& factory = *backend_for({}).find_kernel(spec_number<spec::Copy>());
    return {operand, to.size() == 0 ? nullptr : factory.prepare(&copy, {{&input, 1}, {&to, 1}}),
            to.size() * sizeof(float)};
  }

  Cast in_scratch(Cast cast) {
    cast.offset = copies_bytes_;
    copies_bytes_ += round_up(static_cast<int64_t>(cast.wide_bytes), kAlignment);
    if (cast.kernel != nullptr)
      shared_bytes_ = std::max(shared_bytes_, cast.kernel->scratch_bytes());
    return cast;
  }

  const Packing* inner_packing(size_t input) const {
    for (const Packing& packing : inner_->packings()) {
      if (packing.input == input) return &packing;
    }
    return nullptr;
  }

  size_t input_count_;
  size_t output_count_;
  std::unique_ptr<Kernel> inner_;
  std::vector<Packing> packings_;
  std::vector<Cast> constants_;
  std::vector<Cast> inputs_;
  std::vector<Cast> outputs_;
  size_t copies_bytes_ = 0;
  size_t shared_bytes_ = 0;  // the scratch of whichever kernel is running
};

}  // namespace

KernelFactory with_bfloat16(int number, KernelFactory factory) {
  if (!is_one_of<spec::MatMul, spec::Convolution, spec::ConvolutionInputGradient,
                 spec::ConvolutionWeightGradient, spec::Pool, spec::PoolGradient, spec::Softmax,
                 spec::SoftmaxGradient, spec::BatchMoments, spec::BatchNorm,
                 spec::BatchNormGradient, spec::LayerNorm, spec::LayerNormGradient, spec::Reduce>(
          number)) {
    return factory;
  }
  return {[supports = factory.supports](const void* spec, const KernelRequest& request) {
            return supports(spec, request) ||
                   (has_bfloat16(request) && supports(spec, *WideRequest(request)));
          },
          [number, factory](const void* spec, const KernelRequest& request) {
            if (!has_bfloat16(request) || factory.supports(spec, request)) {
              return factory.prepare(spec, request);
            }
            std::unique_ptr<Kernel> kernel = bfloat16_product(number, spec, request);
            return kernel ? std::move(kernel)
                          : std::make_unique<WideningKernel>(factory, spec, request);
          }};
}

}  // namespace glueball::cpu
