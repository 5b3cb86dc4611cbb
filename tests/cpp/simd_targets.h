#pragma once

#include <gtest/gtest.h>

#include "cpu/simd.h"

namespace glueball {

// Runs `body` once on each SIMD target that this processor has. Failures name the target.
template <class Body>
void on_every_simd_target(const Body& body) {
  for (const int64_t target : cpu::simd_targets()) {
    SCOPED_TRACE(cpu::simd_target_name(target));
    const cpu::SimdTargetScope scope(target);
    body();
  }
}

}  // namespace glueball
