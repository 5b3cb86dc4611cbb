// Gives each block of a plan an offset in one arena, so that blocks in use together never overlap.
#pragma once

#include <cstddef>
#include <span>

namespace glueball::plan {

inline constexpr size_t kArenaAlignment = 64;

struct Block {
  size_t bytes = 0;  // a multiple of the alignment
  int first_step = 0;
  int last_step = 0;
  size_t offset = 0;
};

struct ArenaSize {
  size_t bytes = 0;
  size_t peak_live_bytes = 0;  // no placement can take less
};

ArenaSize place_blocks(std::span<Block> blocks);

}  // namespace glueball::plan
