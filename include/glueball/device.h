#pragma once

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace glueball {

// The numbers are MXNet's, as stored in its files.
enum class DeviceKind : int8_t { kCpu = 1, kGpu = 2, kCpuPinned = 3, kCpuShared = 5 };

struct Device {
  DeviceKind kind = DeviceKind::kCpu;
  int32_t id = 0;

  bool is_host() const { return kind != DeviceKind::kGpu; }
  bool operator==(const Device&) const = default;
};

// MXNet's spelling: "cpu(0)".
std::string to_string(Device device);

// Where operators without inputs put their results, per thread.
Device default_device();
void set_default_device(Device device);

}  // namespace glueball
#pragma GCC visibility pop
