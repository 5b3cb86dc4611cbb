#include "core/host_allocator.h"

#include <sys/mman.h>
#if defined(__linux__)
#include <sys/sysinfo.h>
#endif
#if __has_include(<malloc.h>)
#include <malloc.h>
#endif

#include <bit>
#include <cstdlib>
#include <limits>
#include <optional>
#include <utility>

#include "core/check.h"
#include "core/control_groups.h"
#include "core/idle_memory.h"
#include "core/locks.h"
#include "core/profiler.h"

namespace glueball {
namespace {

using AllocatorLock = Lock<struct AllocatorState, LockLevel::kInner>;

constexpr size_t kAlignment = 64;
// From this size, blocks are mapped, so that freeing one really returns it to the system.
constexpr size_t kMappedBytes = size_t{128} << 10;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kMostCached = size_t{1} << 30;
constexpr int64_t kFirstPatience = 256;

// Eight sizes for each doubling, so that a block wastes at most an eighth.
struct SizeClass {
  static constexpr int kStepBits = 3;
  static constexpr int kCount = 64 << kStepBits;

  explicit SizeClass(size_t request) {
    const size_t last = std::max(request, kAlignment) - 1;
    const int shift = std::max<int>(std::bit_width(last) - 1 - kStepBits, 6);
    index = ((shift - 6) << kStepBits) + (last >> shift);
    bytes = ((last >> shift) + 1) << shift;
  }

  size_t index;
  size_t bytes;
};

// The most that the process could ever hold. The system would promise more, and then kill it.
size_t memory_limit() {
  size_t limit = std::numeric_limits<int64_t>::max();
#if defined(__linux__)
  struct sysinfo machine {};
  if (sysinfo(&machine) != 0) return limit;
  limit = size_t{machine.totalram} * machine.mem_unit;
  if (const auto granted = granted_memory_bytes()) limit = std::min<size_t>(limit, *granted);
  limit += size_t{machine.totalswap} * machine.mem_unit;
#endif
  return limit;
}

void* request_from_system(size_t bytes) {
  if (bytes < kMappedBytes) return std::aligned_alloc(kAlignment, bytes);
  const size_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapping =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  if (slack == 0) return mapping;

  // Huge pages fault in several times faster and spare the TLB, but must be aligned.
  auto* start = static_cast<std::byte*>(mapping);
  const size_t before = -reinterpret_cast<uintptr_t>(start) % kHugePage;
  if (before != 0) munmap(start, before);
  munmap(start + before + bytes, slack - before);
#ifdef MADV_HUGEPAGE
  madvise(start + before, bytes, MADV_HUGEPAGE);
#endif
  return start + before;
}

void return_to_system(void* memory, size_t bytes) {
  if (bytes < kMappedBytes) return std::free(memory);
  munmap(memory, bytes);
}

class Allocator {
 public:
  void* allocate(size_t request) {
    const SizeClass size(request);
    const AllocatorLock lock;
    clock_.count_request();
    void* memory = take_cached(size);
    if (memory == nullptr && has_room_for(request)) memory = take_new(size);
    if (memory == nullptr) refuse(request);
    usage_.in_use += size.bytes;
    usage_.peak_in_use = std::max(usage_.peak_in_use, usage_.in_use);
    return memory;
  }

  void free(void* memory, size_t request) {
    const SizeClass size(request);
    const AllocatorLock lock;
    usage_.in_use -= size.bytes;
    if (size.bytes > kMostCached) return return_to_system(memory, size.bytes);
    usage_.cached += size.bytes;
    auto* block = new (memory) FreeBlock{size, clock_.now()};
    by_size_[size.index].push(block, &FreeBlock::same_size);
    by_age_.push(block, &FreeBlock::any_size);
    if (usage_.cached <= kHarmlessIdleBytes) return;
    shrink_cache_to(kMostCached);
    drop_stale_blocks();
  }

  void check_room_for(size_t request) {
    const AllocatorLock lock;
    if (!has_room_for(request)) refuse(request);
  }

  void drop_stale() {
    const AllocatorLock lock;
    drop_stale_blocks();
  }

  void drop_all() {
    const AllocatorLock lock;
    shrink_cache_to(0);
  }

  HostMemory usage() {
    const AllocatorLock lock;
    return usage_;
  }

 private:
  [[noreturn]] void refuse(size_t request) const {
    fail(ErrorKind::kMemory, "out of memory: cannot allocate {} bytes, with {} in use", request,
         usage_.in_use);
  }

  // A kept block holds its own bookkeeping, so that freeing never allocates.
  struct FreeBlock;
  struct Links {
    FreeBlock* newer = nullptr;
    FreeBlock* older = nullptr;
  };
  struct FreeBlock {
    SizeClass size;
    IdleClock::Moment idle_since;
    Links same_size;
    Links any_size;
  };
  static_assert(sizeof(FreeBlock) <= kAlignment);

  struct List {
    FreeBlock* newest = nullptr;
    FreeBlock* oldest = nullptr;

    void push(FreeBlock* block, Links FreeBlock::*links) {
      (block->*links).older = newest;
      (newest != nullptr ? (newest->*links).newer : oldest) = block;
      newest = block;
    }
    void remove(FreeBlock* block, Links FreeBlock::*links) {
      const auto [newer, older] = block->*links;
      (newer != nullptr ? (newer->*links).older : newest) = older;
      (older != nullptr ? (older->*links).newer : oldest) = newer;
    }
  };

  void unlink(FreeBlock* block) {
    by_size_[block->size.index].remove(block, &FreeBlock::same_size);
    by_age_.remove(block, &FreeBlock::any_size);
    usage_.cached -= block->size.bytes;
  }

  void* take_cached(SizeClass size) {
    FreeBlock* block = by_size_[size.index].newest;  // the likeliest to be in the processor's cache
    if (block != nullptr) unlink(block);
    return block;
  }

  // The limit is read only for large requests, and each time, since a container's can change.
  bool has_room_for(size_t request) {
    constexpr size_t kCheckedBytes = size_t{256} << 20;
    if (request < kCheckedBytes) return true;
    const size_t limit = memory_limit();
    if (request > limit || usage_.in_use > limit - request) return false;
    shrink_cache_to(limit - request - usage_.in_use);
    return true;
  }

  void* take_new(SizeClass size) {
    if (const auto since = std::exchange(dropped_since_[size.index], {})) clock_.regret(*since);
    const size_t bytes = size.bytes;
    // A loop's blocks of different sizes are not all in use at once, so allow half as much again.
    const size_t in_use = usage_.in_use + bytes;
    const size_t peak = std::max(usage_.peak_in_use, in_use);
    shrink_cache_to(peak + peak / 2 + kHarmlessIdleBytes - in_use);
    if (void* memory = request_from_system(bytes)) return memory;
    shrink_cache_to(0);
    return request_from_system(bytes);
  }

  void shrink_cache_to(size_t bytes) {
    while (usage_.cached > bytes) {
      FreeBlock* block = by_age_.oldest;
      unlink(block);
      return_to_system(block, block->size.bytes);
    }
  }

  void drop_stale_blocks() {
    while (usage_.cached > kHarmlessIdleBytes) {
      FreeBlock* block = by_age_.oldest;
      if (!clock_.is_stale(block->idle_since)) return watch_idle_memory();
      // Small blocks cost little to get again, and so teach the clock nothing.
      auto& since = dropped_since_[block->size.index];
      if (!since && block->size.bytes >= kMappedBytes) since = block->idle_since;
      unlink(block);
      return_to_system(block, block->size.bytes);
    }
  }

  IdleClock clock_{kFirstPatience};
  // Of the first block of each size to be dropped as stale since one was last fetched.
  std::optional<IdleClock::Moment> dropped_since_[SizeClass::kCount];
  List by_size_[SizeClass::kCount];
  List by_age_;
  HostMemory usage_;
};

// Neither constructed nor destroyed at run time, so arrays in static storage can rely on it.
constinit Allocator allocator;
static_assert(std::is_trivially_destructible_v<Allocator>);

void report_use() {
  if (!profiler::is_on(profiler::kMemory)) return;
  profiler::add(profiler::kMemory, "Memory: cpu/0", profiler::now(), allocator.usage().in_use);
}

}  // namespace

void* allocate_host(size_t bytes) {
  void* memory = allocator.allocate(bytes);
  report_use();
  return memory;
}

void free_host(void* memory, size_t bytes) noexcept {
  allocator.free(memory, bytes);
  report_use();
}

void check_room_on_host(size_t bytes) { allocator.check_room_for(bytes); }

void drop_stale_host_memory() { allocator.drop_stale(); }

void drop_cached_host_memory() {
  allocator.drop_all();
#if defined(__GLIBC__)
  malloc_trim(0);  // small blocks have only gone back to the heap
#endif
}

HostMemory host_memory() { return allocator.usage(); }

}  // namespace glueball
