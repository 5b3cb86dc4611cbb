// The routines of `spec::Linalg` that are Gaussian elimination, and need no LAPACK.
#pragma once

#include "core/backend.h"
#include "core/specs/linalg.h"

namespace glueball::cpu {

constexpr bool is_elimination(spec::Linalg::Routine routine) {
  return routine <= spec::Linalg::Routine::kLogDeterminant;
}

std::unique_ptr<Kernel> prepare_elimination(spec::Linalg::Routine routine,
                                            const KernelRequest& request);

}  // namespace glueball::cpu
