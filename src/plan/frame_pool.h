// The frames of one function that no call is using. Their arenas are kept for later calls, and
// given back as `core/idle_memory.h` describes.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "core/idle_memory.h"
#include "plan/plan.h"

namespace glueball::plan {

class FramePool {
 public:
  // A recorded call may outlive its function, and so shares the pool.
  struct Returner {
    std::shared_ptr<FramePool> pool;
    void operator()(Frame* frame) const { pool->take_back(std::unique_ptr<Frame>(frame)); }
  };
  using Lease = std::unique_ptr<Frame, Returner>;

  FramePool();
  FramePool(const FramePool&) = delete;
  FramePool& operator=(const FramePool&) = delete;
  ~FramePool();

  // Its arena may be absent or too small, but is never far too large: a small call would then
  // hold on to it, and keep it from growing stale.
  static Lease lease(const std::shared_ptr<FramePool>& pool, const Plan& plan);

 private:
  struct IdleFrame {
    std::unique_ptr<Frame> frame;
    IdleClock::Moment since;
  };
  static constexpr int64_t kFirstPatience = 64;

  void take_back(std::unique_ptr<Frame> frame);
  std::unique_ptr<Frame> take_idle(size_t arena_bytes, Device device);
  static void drop_stale_everywhere();
  static void drop_all_everywhere(Device device);

  static const MemoryCache kCache;

  // Guarded by `FramesLock`.
  std::vector<IdleFrame> idle_;  // the most recently used last
  IdleClock clock_{kFirstPatience};
  std::optional<IdleClock::Moment> dropped_since_;  // of the first to go since a frame was made
  std::list<FramePool*>::iterator place_;           // among all pools
};

}  // namespace glueball::plan
