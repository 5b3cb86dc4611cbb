// Copies of two-dimensional blocks, on one thread: rows, fills and transposes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace glueball::cpu {

// The distances between neighbouring elements, in elements.
struct BlockStrides {
  int64_t column;
  int64_t row;
};

// The blocks must not overlap.
using BlockCopy = void (*)(const void* source, BlockStrides from, void* target, BlockStrides to,
                           int64_t columns, int64_t rows);

// With `streams`, it may bypass the caches: see `streaming.h`.
BlockCopy block_copy_for(size_t element_bytes, bool streams = false);

}  // namespace glueball::cpu
