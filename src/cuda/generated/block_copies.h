#pragma once

#include <span>

#include "cuda/gpu.h"

namespace glueball::cuda {

struct BlockCopy {
  void* target;
  const void* source;
  size_t bytes;
};

// Makes many copies, of any alignment, in few launches. None may overlap another's target.
void copy_blocks(Gpu& gpu, std::span<const BlockCopy> copies);

}  // namespace glueball::cuda
