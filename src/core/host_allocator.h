// Host memory. Freed blocks are kept for reuse, since fresh pages cost more than most kernels that
// fill them. What is kept is bounded by the recent peak of what is in use, and goes back as
// `core/idle_memory.h` describes.
#pragma once

#include <cstddef>

namespace glueball {

// 64-byte aligned. Throws if there is no room.
void* allocate_host(size_t bytes);
void free_host(void* memory, size_t bytes) noexcept;
// Throws as `allocate_host` would, for memory that comes from elsewhere.
void check_room_on_host(size_t bytes);

void drop_stale_host_memory();
void drop_cached_host_memory();

struct HostMemory {
  size_t in_use = 0;
  size_t peak_in_use = 0;
  size_t cached = 0;
};
HostMemory host_memory();

}  // namespace glueball
