#include "plan/arena.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "core/check.h"

namespace glueball::plan {
namespace {

// Placing a block among all the others takes time in proportion to their number.
constexpr size_t kMostPlacedLowest = 4096;

// Each in turn, at the lowest offset that is free for its whole life.
void place_lowest(std::span<Block*> blocks) {
  std::vector<const Block*> placed;  // by offset
  for (Block* block : blocks) {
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

// For the last blocks of a very large graph: from `offset` on, reusing only places of equal size.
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

// The order decides how well blocks pack. Largest first usually reaches the peak of live bytes.
using Priority = double (*)(double bytes, double first_step, double last_step);
constexpr Priority kPriorities[] = {
    [](double bytes, double /*first*/, double /*last*/) { return bytes; },
    [](double bytes, double first, double last) { return bytes * (last - first + 1); },
    [](double /*bytes*/, double first, double last) { return last - first; },
    [](double /*bytes*/, double /*first*/, double last) { return last; },
    [](double /*bytes*/, double first, double /*last*/) { return -first; },
};

size_t place_in_order(std::span<Block> blocks, Priority priority) {
  std::vector<Block*> order;
  for (Block& block : blocks) order.push_back(&block);
  std::stable_sort(order.begin(), order.end(), [&](const Block* a, const Block* b) {
    return priority(static_cast<double>(a->bytes), a->first_step, a->last_step) >
           priority(static_cast<double>(b->bytes), b->first_step, b->last_step);
  });
  const std::span<Block*> first = std::span(order).first(std::min(order.size(), kMostPlacedLowest));
  place_lowest(first);
  place_by_reuse(std::span(order).subspan(first.size()), end_of(first));
  return end_of(order);
}

}  // namespace

ArenaSize place_blocks(std::span<Block> blocks) {
  int64_t total = 0;
  for (const Block& block : blocks) {
    if (__builtin_add_overflow(total, block.bytes, &total)) {
      fail(ErrorKind::kMemory, "out of memory: the graph's values are too large to address");
    }
  }
  ArenaSize size{SIZE_MAX, peak_live_bytes(blocks)};
  std::vector<Block> attempt(blocks.begin(), blocks.end());
  for (const Priority priority : kPriorities) {
    if (const size_t bytes = place_in_order(attempt, priority); bytes < size.bytes) {
      size.bytes = bytes;
      std::copy(attempt.begin(), attempt.end(), blocks.begin());
    }
    if (size.bytes <= size.peak_live_bytes + size.peak_live_bytes / 32) break;
  }
  return size;
}

}  // namespace glueball::plan
