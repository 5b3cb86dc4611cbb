#include "cpu/simd.h"

#include <hwy/targets.h>

namespace glueball::cpu {

std::vector<int64_t> simd_targets() {
  // A sole target is used unasked. Highway 1.0 denies NEON to a Raspberry Pi 4, for lack of AES.
  if constexpr (HWY_TARGETS == HWY_STATIC_TARGET) return {HWY_STATIC_TARGET};
  return hwy::SupportedAndGeneratedTargets();
}

std::string simd_target_name(int64_t target) { return hwy::TargetName(target); }

SimdTargetScope::SimdTargetScope(int64_t target) { hwy::SetSupportedTargetsForTest(target); }

SimdTargetScope::~SimdTargetScope() { hwy::SetSupportedTargetsForTest(0); }

}  // namespace glueball::cpu
