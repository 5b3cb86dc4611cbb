#include "core/buffer.h"

#include <vector>

#include "core/locks.h"

namespace glueball {
namespace {

using PackedCopiesLock = Lock<struct PackedCopiesState, LockLevel::kMiddle>;

// Enough for the matrices of a deep RNN's flat parameters.
constexpr size_t kMostPackedCopies = 64;

std::atomic<uint64_t> last_version{0};
thread_local int64_t buffers_made = 0;

}  // namespace

struct Buffer::Extras {
  struct PackedCopy {
    const void* source;
    Layout layout;
    std::string format;
    Ref<Buffer> buffer;
  };

  std::function<void()> release;
  std::vector<PackedCopy> packed_copies;
  int descriptor = -1;
};

Buffer::Buffer(size_t bytes, Device device) : data_(inline_), bytes_(bytes), device_(device) {
  ++buffers_made;
  if (bytes > kInlineBytes || !device.is_host()) {
    data_ = static_cast<std::byte*>(backend_for(device).allocate(bytes, device.id));
  }
}

Buffer::Buffer(void* data, size_t bytes, Device device, std::function<void()> release)
    : data_(static_cast<std::byte*>(data)),
      bytes_(bytes),
      device_(device),
      is_exposed_(true),
      extras_(new Extras{release ? std::move(release) : [] {}, {}}) {}

Buffer::~Buffer() {
  if (extras_ != nullptr && extras_->release) {
    extras_->release();
  } else if (data_ != inline_) {
    backend_for(device_).free(data_, bytes_, device_.id);
  }
  delete extras_;
}

void Buffer::expose() {
  note_write();
  is_exposed_ = true;
}

int Buffer::descriptor() const { return is_exposed_ && extras_ ? extras_->descriptor : -1; }

void Buffer::set_descriptor(int descriptor) { extras_->descriptor = descriptor; }

uint64_t Buffer::version() const {
  if (is_exposed_) return ++last_version;
  uint64_t version = version_.load(std::memory_order_relaxed);
  if (version != 0) return version;
  const uint64_t fresh = ++last_version;
  return version_.compare_exchange_strong(version, fresh) ? fresh : version;
}

void Buffer::note_write() {
  version_.store(0, std::memory_order_relaxed);
  if (extras_ != nullptr) extras_->packed_copies.clear();
}

Ref<Buffer> Buffer::packed(const Array& array, const Kernel& kernel, const Packing& packing) {
  // Held while packing too, so that threads which start together pack once.
  const PackedCopiesLock lock;
  if (extras_ == nullptr) extras_ = new Extras;
  auto& copies = extras_->packed_copies;
  for (const auto& copy : copies) {
    if (copy.source == array.data() && copy.format == packing.format &&
        copy.layout == array.layout()) {
      return copy.buffer;
    }
  }
  Ref<Buffer> buffer = aligned_buffer(packing.bytes, device_);
  kernel.pack(packing, array.data(), buffer->data());
  if (is_exposed_) return buffer;
  if (copies.size() == kMostPackedCopies) copies.erase(copies.begin());
  copies.push_back({array.data(), array.layout(), packing.format, buffer});
  return buffer;
}

int64_t Buffer::count_made() { return buffers_made; }

}  // namespace glueball
