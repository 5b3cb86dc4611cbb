#include "core/backend.h"

#include <cstdio>
#include <set>
#include <vector>

#include "core/accelerator.h"
#include "core/check.h"
#include "core/locks.h"

namespace glueball {
namespace {

using SpecsLock = Lock<struct SpecsState, LockLevel::kInner>;
using WarningsLock = Lock<struct WarningsState, LockLevel::kInner>;

Backend* host_backend = nullptr;
Backend* gpu_backend = nullptr;
BlockingScope::Hooks blocking_hooks;
thread_local Device thread_default_device;
void (*warning_handler)(const std::string&) = [](const std::string& message) {
  std::fprintf(stderr, "Warning: %s\n", message.c_str());
};

}  // namespace

void detail::throw_error(ErrorKind kind, const std::string& message) { throw Error(kind, message); }

std::string to_string(Device device) {
  const char* name = device.kind == DeviceKind::kCpu         ? "cpu"
                     : device.kind == DeviceKind::kGpu       ? "gpu"
                     : device.kind == DeviceKind::kCpuPinned ? "cpu_pinned"
                                                             : "cpu_shared";
  return text("{}({})", name, device.id);
}

Device default_device() { return thread_default_device; }
void set_default_device(Device device) { thread_default_device = device; }

int spec_number(std::string_view name) {
  const SpecsLock lock;
  static auto& names = *new std::vector<std::string>;  // threads may outlive `main`
  const auto position = std::find(names.begin(), names.end(), name) - names.begin();
  if (position == std::ssize(names)) names.emplace_back(name);
  return static_cast<int>(position);
}

Backend& backend_for(Device device) { return device.is_host() ? *host_backend : *gpu_backend; }

void install_backend(DeviceKind kind, Backend& backend) {
  (kind == DeviceKind::kGpu ? gpu_backend : host_backend) = &backend;
}

void warn_once(const std::string& message) {
  static std::set<std::string> reported;
  if (const WarningsLock lock; !reported.insert(message).second) return;
  warning_handler(message);
}

void set_warning_handler(void (*handler)(const std::string&)) { warning_handler = handler; }

void BlockingScope::set_hooks(Hooks hooks) { blocking_hooks = hooks; }

bool BlockingScope::excludes_others() {
  return blocking_hooks.is_locked != nullptr && blocking_hooks.is_locked();
}

BlockingScope::BlockingScope()
    : state_(blocking_hooks.enter != nullptr && !UninterruptedScope::is_open()
                 ? blocking_hooks.enter()
                 : nullptr) {}

BlockingScope::~BlockingScope() {
  if (state_ != nullptr) blocking_hooks.leave(state_);
}

}  // namespace glueball
