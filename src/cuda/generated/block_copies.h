#pragma once

#include <span>

#include "cuda/gpu.h"

namespace glueball::cuda {

struct BlockCopy {
  void* target;
  const void* source;
  size_t bytes;
};

// Needs a Scope.
inline void copy_blocks(Gpu& gpu, std::span<const BlockCopy> copies) {
  for (const auto& [target, source, bytes] : copies) {
    gpu.driver().copy(target, source, bytes, gpu.stream());
  }
}

}  // namespace glueball::cuda
