// Vector kernels are written once with Highway, compiled for each SIMD target, and chosen at run
// time. The baseline may have a single lane, and `kLanes` is a constant on every target. A kernel's
// file includes itself once for each target:
//
//   #include "cpu/simd.h"  // and every other ordinary header
//
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "cpu/scale.cc"
//   #include <hwy/foreach_target.h>
//
//   #include "cpu/simd-inl.h"  // or "cpu/simd_math-inl.h"
//
//   HWY_BEFORE_NAMESPACE();
//   namespace glueball::cpu::HWY_NAMESPACE {
//   void double_all(float* x, int64_t count) {
//     for_each_vector(count, [&](int64_t i, auto part) HWY_ATTR {
//       store(load(x + i, part) * splat(2.0f), x + i, part);
//     });
//   }
//   }  // namespace glueball::cpu::HWY_NAMESPACE
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace glueball::cpu {
//   HWY_EXPORT(double_all);
//   ... HWY_DYNAMIC_DISPATCH(double_all)(x, count) ...
//   }
//   #endif
//
// - Names in HWY_NAMESPACE are shared by all files, so helpers go in an unnamed namespace.
// - A lambda that touches vectors needs HWY_ATTR, and no vector may be a global.
// - To dispatch once, when a kernel is prepared, export a function that returns function pointers.
//   Never keep them in a static: tests switch targets.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace glueball::cpu {

// Highway's numbers for the targets that were compiled and that this processor has, best first.
std::vector<int64_t> simd_targets();
std::string simd_target_name(int64_t target);

// Kernels that are prepared during this scope use `target`. No other thread may be computing.
class SimdTargetScope {
 public:
  explicit SimdTargetScope(int64_t target);
  SimdTargetScope(const SimdTargetScope&) = delete;
  SimdTargetScope& operator=(const SimdTargetScope&) = delete;
  ~SimdTargetScope();
};

}  // namespace glueball::cpu
