// What the simulated driver is made of. It holds one lock around every use of these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace simulator {

inline constexpr int kDevices = 2;

[[noreturn]] void die(const std::string& reason);
// The number in the variable GLUEBALL_SIMULATOR_<name>.
int64_t setting(const std::string& name, int64_t fallback);
bool is_dry();

size_t total_bytes();
size_t free_bytes(int device);
// Null if there is no room.
void* allocate(size_t bytes, int device);
void* allocate_pinned(size_t bytes);
// False if it was not allocated.
bool deallocate(void* memory);
// Whether the bytes lie in one allocation, of a device or pinned.
bool is_allocated(const void* first, size_t bytes);

// Device memory can be read and written while one of these exists.
class MemoryAccess {
 public:
  MemoryAccess();
  MemoryAccess(const MemoryAccess&) = delete;
  MemoryAccess& operator=(const MemoryAccess&) = delete;
  ~MemoryAccess();
};

struct Extents {
  unsigned x;
  unsigned y;
};

// A kernel that the host's compiler has compiled.
class Kernel {
 public:
  Kernel(const std::string& source, std::string name);
  void run(Extents grid, unsigned threads, const void* parameters) const;

 private:
  void run_block(unsigned threads, bool backwards) const;

  std::string name_;
  void (*entry_)(const void* parameters) = nullptr;
  struct Builtins* builtins_ = nullptr;
};

}  // namespace simulator
