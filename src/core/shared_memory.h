// Memory that other processes can map: a file without a name, which the system frees with its last
// descriptor or mapping. A forked child shares it too.
#pragma once

#include "core/buffer.h"

namespace glueball {

// An exposed Buffer, whose `descriptor()` stays open as long as it lives.
Ref<Buffer> make_shared_buffer(size_t bytes, Device device);

// Row-major elements from `offset` bytes into another Buffer's file. It takes over the descriptor.
Array map_shared_array(int descriptor, int64_t offset, const Shape& shape, DType dtype,
                       Device device);

}  // namespace glueball
