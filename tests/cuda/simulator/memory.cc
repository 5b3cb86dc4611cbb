// Device memory: one range of addresses, which is closed except while work runs.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>

#include "parts.h"

namespace simulator {
namespace {

constexpr size_t kRangeBytes = size_t{1} << 40;
constexpr size_t kPageBytes = 1 << 16;  // a multiple of any system's
constexpr size_t kRedBytes = 256;       // which is also the alignment
constexpr size_t kMostPoisonedBytes = 4 << 20;
constexpr unsigned char kPoison = 0xFF;  // NaN, in every floating dtype
constexpr int kPinned = -1;

struct Allocation {
  size_t bytes;
  int device;
};

struct Memory {
  unsigned char* start = static_cast<unsigned char*>(
      mmap(nullptr, kRangeBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  size_t used = 0;
  int accesses = 0;
  std::map<const unsigned char*, Allocation> allocations;
  std::multimap<size_t, unsigned char*> spare_slots;
  std::array<size_t, kDevices> allocated_bytes{};
};

// Never destroyed, since arrays may outlive static objects.
Memory& memory() {
  static auto* const kMemory = new Memory;
  return *kMemory;
}

size_t rounded(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// A slot is an allocation and its red zones.
size_t slot_bytes(size_t bytes) { return rounded(bytes, kRedBytes) + 2 * kRedBytes; }

void protect(int protection) {
  if (mprotect(memory().start, rounded(memory().used, kPageBytes), protection) != 0) {
    die("cannot protect the device's memory");
  }
}

bool is_poison(const unsigned char* first, const unsigned char* end) {
  return std::all_of(first, end, [](unsigned char byte) { return byte == kPoison; });
}

}  // namespace

MemoryAccess::MemoryAccess() {
  if (memory().accesses++ == 0) protect(PROT_READ | PROT_WRITE);
}

MemoryAccess::~MemoryAccess() {
  if (--memory().accesses == 0) protect(PROT_NONE);
}

size_t total_bytes() { return setting("MEMORY", int64_t{16} << 30); }

size_t free_bytes(int device) { return total_bytes() - memory().allocated_bytes[device]; }

void* allocate(size_t bytes, int device) {
  if (bytes > free_bytes(device)) return nullptr;
  Memory& all = memory();
  const size_t size = slot_bytes(bytes);
  unsigned char* slot = all.start + all.used;
  if (const auto spare = all.spare_slots.find(size); spare != all.spare_slots.end()) {
    slot = all.spare_slots.extract(spare).mapped();
  } else if ((all.used += size) > kRangeBytes) {
    die("the device's addresses have run out");
  }
  unsigned char* first = slot + kRedBytes;
  const MemoryAccess access;
  std::memset(slot, kPoison, kRedBytes + (is_dry() ? 0 : std::min(bytes, kMostPoisonedBytes)));
  std::fill(first + bytes, slot + size, kPoison);
  all.allocations[first] = {bytes, device};
  all.allocated_bytes[device] += bytes;
  return first;
}

void* allocate_pinned(size_t bytes) {
  void* first = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (first == MAP_FAILED) return nullptr;
  memory().allocations[static_cast<unsigned char*>(first)] = {bytes, kPinned};
  return first;
}

bool deallocate(void* address) {
  Memory& all = memory();
  auto* first = static_cast<unsigned char*>(address);
  const auto found = all.allocations.find(first);
  if (found == all.allocations.end() || found->second.device == kPinned) return false;
  const auto [bytes, device] = all.allocations.extract(found).mapped();
  unsigned char* slot = first - kRedBytes;
  const MemoryAccess access;
  if (!is_poison(slot, first) || !is_poison(first + bytes, slot + slot_bytes(bytes))) {
    die("something wrote outside an allocation of " + std::to_string(bytes) + " bytes");
  }
  all.spare_slots.emplace(slot_bytes(bytes), slot);
  all.allocated_bytes[device] -= bytes;
  return true;
}

bool is_allocated(const void* address, size_t bytes) {
  const auto* first = static_cast<const unsigned char*>(address);
  const auto after = memory().allocations.upper_bound(first);
  if (after == memory().allocations.begin()) return false;
  const auto& [start, allocation] = *std::prev(after);
  return first + bytes <= start + allocation.bytes;
}

}  // namespace simulator
