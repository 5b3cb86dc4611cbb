// Applies Dropout's mask, which has a bit for each element.
#include <cstring>

#include "core/specs/twisters.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/random/scale_by_bits.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

void scale_range(const float* data, bool is_broadcast, const uint8_t* bits, float scale,
                 int64_t begin, int64_t end, float* output) {
  for_each_vector(end - begin, [=](int64_t offset, auto part) HWY_ATTR {
    const auto i = static_cast<uint64_t>(begin + offset);
    uint8_t own[8] = {};
    std::memcpy(own, bits + i / 8, 2);
    if constexpr (kLanes < 8) own[0] >>= i % 8;
    const FloatVec factors = hn::IfThenElseZero(hn::LoadMaskBits(Tag<float>(), own), splat(scale));
    store((is_broadcast ? splat(*data) : load(data + i, part)) * factors, output + i, part);
  });
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(scale_range);

class ScaleByBitsKernel final : public Kernel {
 public:
  ScaleByBitsKernel(const spec::ScaleByBits& spec, const Layout& data)
      : scale_(static_cast<float>(spec.scale)),
        count_(data.size()),
        is_broadcast_(!data.is_row_major()) {}

  void run(const KernelArguments& arguments) const override {
    constexpr int64_t kGrain = 1 << 14;
    parallel_for(count_, kGrain, [&](int64_t begin, int64_t end) {
      const auto scale = HWY_DYNAMIC_DISPATCH(scale_range);
      scale(arguments.input<float>(0), is_broadcast_, arguments.input<uint8_t>(1), scale_, begin,
            end, arguments.output<float>());
    });
  }
  bool can_overwrite(size_t input) const override { return input == 0; }

 private:
  float scale_;
  int64_t count_;
  bool is_broadcast_;
};

std::unique_ptr<Kernel> prepare(const spec::ScaleByBits& spec, const KernelRequest& request) {
  return std::make_unique<ScaleByBitsKernel>(spec, request.input(0));
}

const Registration<spec::ScaleByBits> kScaleByBits(prepare, float32_only);

}  // namespace
}  // namespace glueball::cpu
#endif
