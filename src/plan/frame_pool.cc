#include "plan/frame_pool.h"

#include "core/locks.h"

namespace glueball::plan {
namespace {

using FramesLock = Lock<struct FramesState, LockLevel::kMiddle>;

// Never destroyed, since threads may outlive `main`.
std::list<FramePool*>& all_pools() {
  static auto& pools = *new std::list<FramePool*>;
  return pools;
}

// The arenas of one call that comes in all sizes then add up to a third more than the largest.
bool is_near(size_t smaller, size_t larger) {
  constexpr size_t kMostRatio = 4;
  constexpr size_t kTrifle = size_t{256} << 10;
  return larger <= std::max(kTrifle, kMostRatio * smaller);
}

}  // namespace

const MemoryCache FramePool::kCache(drop_stale_everywhere, drop_all_everywhere);

FramePool::FramePool() {
  const FramesLock lock;
  place_ = all_pools().insert(all_pools().end(), this);
}

FramePool::~FramePool() {
  const FramesLock lock;
  all_pools().erase(place_);
}

FramePool::Lease FramePool::lease(const std::shared_ptr<FramePool>& pool, const Plan& plan) {
  std::unique_ptr<Frame> frame = pool->take_idle(plan.arena_size().bytes, plan.device());
  return {frame ? frame.release() : new Frame, {pool}};
}

std::unique_ptr<Frame> FramePool::take_idle(size_t arena_bytes, Device device) {
  const FramesLock lock;
  clock_.count_request();
  // One that fits, or else one to outgrow.
  auto chosen = idle_.end();
  for (auto idle = idle_.end(); idle != idle_.begin();) {
    const Frame& frame = *(--idle)->frame;
    const size_t bytes = frame.arena->bytes();
    if (frame.device != device) continue;
    if (!is_near(std::min(bytes, arena_bytes), std::max(bytes, arena_bytes))) continue;
    chosen = idle;
    if (bytes >= arena_bytes) break;
  }
  if (chosen == idle_.end()) {
    if (dropped_since_) clock_.regret(*dropped_since_);
    dropped_since_.reset();
    return nullptr;
  }
  std::unique_ptr<Frame> frame = std::move(chosen->frame);
  idle_.erase(chosen);
  return frame;
}

void FramePool::take_back(std::unique_ptr<Frame> frame) {
  frame->reset();
  if (!frame->arena) return;  // there was no room for it
  // Many frames may be idle at once, so a share of the harmless amount is enough.
  constexpr size_t kWatchedBytes = kHarmlessIdleBytes / 16;
  const bool is_watched = frame->arena->bytes() > kWatchedBytes && frame->device.is_host();

  const FramesLock lock;
  idle_.push_back({std::move(frame), clock_.now()});
  if (is_watched) watch_idle_memory();
  if (!clock_.is_stale(idle_.front().since)) return;
  if (!dropped_since_) dropped_since_ = idle_.front().since;
  std::erase_if(idle_, [this](const IdleFrame& idle) { return clock_.is_stale(idle.since); });
}

void FramePool::drop_stale_everywhere() {
  const FramesLock lock;
  size_t kept = 0;
  for (FramePool* pool : all_pools()) {
    std::erase_if(pool->idle_, [&](const IdleFrame& idle) {
      if (!idle.frame->device.is_host()) return false;
      if (pool->clock_.has_timed_out(idle.since)) return true;
      kept += idle.frame->arena->bytes();
      return false;
    });
  }
  if (kept > kHarmlessIdleBytes) watch_idle_memory();
}

void FramePool::drop_all_everywhere(Device device) {
  const FramesLock lock;
  for (FramePool* pool : all_pools()) {
    std::erase_if(pool->idle_, [&](const IdleFrame& idle) {
      return device.is_host() ? idle.frame->device.is_host() : idle.frame->device == device;
    });
  }
}

}  // namespace glueball::plan
