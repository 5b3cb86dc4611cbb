#include "plan/arena.h"

#include <algorithm>
#include <map>
#include <vector>

namespace glueball::plan {
namespace {

// Placing a block among all the others takes time in proportion to their number.
constexpr size_t kMostPlacedBySize = 4096;

// Largest first, each at the lowest offset that is free for its whole life. This usually reaches
// the peak of live bytes.
void place_by_size(std::span<Block*> largest_first) {
  std::vector<const Block*> placed;  // by offset
  for (Block* block : largest_first) {
    block->offset = 0;
    for (const Block* other : placed) {
      if (other->last_step < block->first_step || block->last_step < other->first_step) continue;
      if (block->offset + block->bytes <= other->offset) break;
      block->offset = std::max(block->offset, other->offset + other->bytes);
    }
    const auto lies_before = [](const Block* a, const Block* b) { return a->offset < b->offset; };
    placed.insert(std::upper_bound(placed.begin(), placed.end(), block, lies_before), block);
  }
}

// For the small blocks of a very large graph: from `offset` on, reusing only places of equal size.
void place_by_reuse(std::span<Block*> blocks, size_t offset) {
  std::stable_sort(blocks.begin(), blocks.end(),
                   [](const Block* a, const Block* b) { return a->first_step < b->first_step; });
  std::map<size_t, std::multimap<int, size_t>> places;  // by size, then by the last step in use
  for (Block* block : blocks) {
    auto& candidates = places[block->bytes];
    if (!candidates.empty() && candidates.begin()->first < block->first_step) {
      block->offset = candidates.extract(candidates.begin()).mapped();
    } else {
      block->offset = offset;
      offset += block->bytes;
    }
    candidates.emplace(block->last_step, block->offset);
  }
}

size_t end_of(std::span<Block* const> blocks) {
  size_t end = 0;
  for (const Block* block : blocks) end = std::max(end, block->offset + block->bytes);
  return end;
}

size_t peak_live_bytes(std::span<const Block> blocks) {
  std::vector<size_t> changes;  // unsigned, so a release wraps and the running sum wraps back
  for (const Block& block : blocks) {
    changes.resize(std::max<size_t>(changes.size(), block.last_step + 2));
    changes[block.first_step] += block.bytes;
    changes[block.last_step + 1] -= block.bytes;
  }
  size_t live = 0;
  size_t peak = 0;
  for (const size_t change : changes) peak = std::max(peak, live += change);
  return peak;
}

}  // namespace

ArenaSize place_blocks(std::span<Block> blocks) {
  std::vector<Block*> order;
  for (Block& block : blocks) order.push_back(&block);
  std::stable_sort(order.begin(), order.end(),
                   [](const Block* a, const Block* b) { return a->bytes > b->bytes; });
  const std::span<Block*> large = std::span(order).first(std::min(order.size(), kMostPlacedBySize));
  place_by_size(large);
  place_by_reuse(std::span(order).subspan(large.size()), end_of(large));
  return {end_of(order), peak_live_bytes(blocks)};
}

}  // namespace glueball::plan
