#include "plan/cast_weights.h"

#include "core/buffer.h"
#include "core/host_allocator.h"
#include "core/specs/products.h"
#include "primitives/assemble.h"

namespace glueball::plan {
namespace {

class CastingKernel final : public Kernel {
 public:
  CastingKernel(std::unique_ptr<Kernel> product, std::unique_ptr<Kernel> cast, size_t cast_bytes)
      : product_(std::move(product)), cast_(std::move(cast)), cast_bytes_(cast_bytes) {
    Packing of_weight{kWeightInput, cast_bytes};  // just the cast, unless the product packs that
    for (const Packing& packing : product_->packings()) {
      if (packing.input == kWeightInput) {
        of_weight = *(own_packing_ = &packing);
      } else {
        packings_.push_back(packing);
      }
    }
    of_weight.format += ", cast to bfloat16";
    packings_.push_back(std::move(of_weight));
  }

  void run(const KernelArguments& arguments) const override { product_->run(arguments); }
  size_t scratch_bytes() const override { return product_->scratch_bytes(); }
  bool can_overwrite(size_t input) const override { return product_->can_overwrite(input); }
  std::span<const Packing> packings() const override { return packings_; }

  void pack(const Packing& packing, const void* input, void* packed) const override {
    if (packing.input != kWeightInput) return product_->pack(packing, input, packed);
    const Ref<Buffer> scratch = aligned_buffer(cast_->scratch_bytes(), {});
    if (own_packing_ == nullptr) return cast_->run({&input, &packed, scratch->data()});
    // Not a Buffer, of which the allocator would keep one for each size.
    const auto room = std::make_unique_for_overwrite<uint16_t[]>(cast_bytes_ / sizeof(uint16_t));
    void* weight = room.get();
    cast_->run({&input, &weight, scratch->data()});
    product_->pack(*own_packing_, weight, packed);
  }

 private:
  std::unique_ptr<Kernel> product_;
  std::unique_ptr<Kernel> cast_;
  size_t cast_bytes_;
  const Packing* own_packing_ = nullptr;  // the product's, of its weight
  std::vector<Packing> packings_;
};

}  // namespace

const Graph::Node* weight_cast_of(const Graph& graph, const Graph::Node& node) {
  if (node.primitive->as<spec::Convolution>() == nullptr) return nullptr;
  const Graph::Value& weight = graph.values[node.inputs[kWeightInput]];
  if (weight.source != Graph::Source::kNode || weight.layout.dtype != DType::kBFloat16 ||
      !weight.device.is_host() || weight.layout.bytes() < kMappedBytes) {
    return nullptr;
  }
  const Graph::Node& maker = graph.nodes[weight.index];
  if (maker.primitive->as<CopyAs>() == nullptr) return nullptr;
  const Graph::Value& parameter = graph.values[maker.inputs[0]];
  const bool is_cast =
      parameter.source == Graph::Source::kInput && parameter.layout.has_strides_of(weight.layout);
  return is_cast ? &maker : nullptr;
}

std::unique_ptr<Kernel> with_weight_cast(std::unique_ptr<Kernel> product,
                                         std::unique_ptr<Kernel> cast, size_t cast_bytes) {
  return std::make_unique<CastingKernel>(std::move(product), std::move(cast), cast_bytes);
}

}  // namespace glueball::plan
