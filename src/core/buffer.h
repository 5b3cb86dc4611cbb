#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "core/backend.h"
#include "glueball/array.h"

namespace glueball {

// A block of memory on one device, and what has been derived from its present contents.
//
// A weight that kernels read only packed would be in memory twice. So a Buffer *sheds* its pages
// when a packed copy has all its elements, and fills them again, at the same address, when someone
// asks for `data()`. It never sheds while an address that it has *lent* may still be in use.
class Buffer final : public RefCounted {
 public:
  // Up to this size, host elements lie inside the Buffer, aligned only to 16 bytes.
  static constexpr size_t kInlineBytes = 48;

  Buffer(size_t bytes, Device device);
  // Memory that someone else owns, and may write.
  Buffer(void* data, size_t bytes, Device device, std::function<void()> release);
  ~Buffer() override;

  std::byte* data() const {
    if (presence_.load(std::memory_order_acquire) != Presence::kLent) [[unlikely]] {
      lend();
    }
    return data_;
  }
  // The same place, to count from but not to read.
  std::byte* origin() const { return data_; }
  size_t bytes() const { return bytes_; }

  // Writes to exposed memory go unseen, so it is never shared lazily and nothing is derived from
  // it.
  bool is_exposed() const { return is_exposed_; }
  void expose();
  // Of the file that it maps, if other processes can map that too. Otherwise -1.
  int descriptor() const;
  void set_descriptor(int descriptor);

  // Equal versions mean equal contents: no two Buffers, and no two states of one, share a version.
  uint64_t version() const;
  void note_write();

  // `array`, which lies in this Buffer, as `kernel` wants it packed. Kept until the next write.
  Ref<Buffer> packed(const Array& array, const Kernel& kernel, const Packing& packing);
  // Says that nobody still uses an address from `data()`, nor asks for one meanwhile.
  void end_loans();
  // The same from one who has no use for `data()`, and says so on each use of a packed copy. After
  // enough of those in a row, it sheds again.
  void note_packed_use();

  // How many elements are in use, if it has been appended to: see `primitives/append.h`.
  std::atomic<int64_t>& filled_elements() { return filled_elements_; }

  // How many Buffers this thread has made.
  static int64_t count_made();

 private:
  struct Extras;  // what few Buffers need
  enum class Presence : uint8_t { kLent, kUnlent, kShed };

  void lend() const;
  // With the lock.
  void restore() const;
  void shed();

  std::byte* data_;
  size_t bytes_;
  Device device_;
  bool is_exposed_ = false;
  mutable std::atomic<Presence> presence_ = Presence::kLent;
  mutable std::atomic<uint64_t> version_{0};  // 0 until someone asks
  Extras* extras_ = nullptr;
  std::atomic<int64_t> filled_elements_{0};
  alignas(16) std::byte inline_[kInlineBytes];
};

// Whether kernels may keep a packed copy of the array.
inline bool is_constant(const Array& array) {
  return array.annotations().is_parameter && (array.is_abstract() || !array.buffer()->is_exposed());
}

// Whether a write to one may reach the other. Lazy copies never do: the write unshares them.
inline bool may_overlap(const Array& a, const Array& b) {
  return a.is_alias_of(b) || (a.buffer()->is_exposed() && b.buffer()->is_exposed());
}

// Memory for a kernel's scratch or packed input, which is always 64-byte aligned.
inline Ref<Buffer> aligned_buffer(size_t bytes, Device device) {
  return make_ref<Buffer>(std::max(bytes, Buffer::kInlineBytes + 1), device);
}

}  // namespace glueball
