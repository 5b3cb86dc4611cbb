// What the simulated driver is made of. It holds one lock around every use of these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace simulator {

inline constexpr int kDevices = 2;
inline constexpr int kPinned = -1;  // in place of a device

[[noreturn]] void die(const std::string& reason);
// The number in the variable GLUEBALL_SIMULATOR_<name>.
int64_t setting(const std::string& name, int64_t fallback);
bool is_dry();

size_t total_bytes();
size_t free_bytes(int device);
// 0 if there is no room.
uintptr_t allocate(size_t bytes, int device);
// False if it was not allocated.
bool deallocate(uintptr_t address);
// Where the host keeps the bytes, or null unless they lie in one allocation.
void* find(uintptr_t address, size_t bytes);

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
