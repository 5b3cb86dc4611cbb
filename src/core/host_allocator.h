// Host memory. Freed blocks are kept for reuse, since fresh pages cost more than most kernels that
// fill them. What is kept is bounded by the recent peak of what is in use.
#pragma once

#include <cstddef>

namespace glueball {

// 64-byte aligned. Throws if there is no room.
void* allocate_host(size_t bytes);
void free_host(void* memory, size_t bytes) noexcept;

struct HostMemory {
  size_t in_use = 0;
  size_t peak_in_use = 0;
  size_t cached = 0;
};
HostMemory host_memory();

}  // namespace glueball
