#include "cpu/simd.h"

#include <hwy/targets.h>

namespace glueball::cpu {

std::vector<int64_t> simd_targets() { return hwy::SupportedAndGeneratedTargets(); }

std::string simd_target_name(int64_t target) { return hwy::TargetName(target); }

SimdTargetScope::SimdTargetScope(int64_t target) { hwy::SetSupportedTargetsForTest(target); }

SimdTargetScope::~SimdTargetScope() { hwy::SetSupportedTargetsForTest(0); }

}  // namespace glueball::cpu
