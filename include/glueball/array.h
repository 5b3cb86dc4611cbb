// The array model: Array -> Storage -> Buffer.
//
// - A Buffer is memory. Many Storages may read one Buffer; none writes to it while it is shared.
//   So what copies in MXNet (`.T`, strided slices, `copy()`) is O(1) here until someone writes.
// - A Storage is an alias group: a write through one of its arrays is seen through all of them.
//   Only `Array::alias` adds a member, and a Storage with several members is row-major.
// - An abstract array has a layout but no Storage. Operators run on those while a plan is traced.
// - A Storage may hold a SparseForm, and then gets a Buffer only when dense elements are asked for.
//   So all code works on sparse arrays. A write drops the form.
//
// Any number of threads may read a dense array. Writing to it or aliasing it needs exclusive
// access.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "glueball/device.h"
#include "glueball/dtype.h"
#include "glueball/error.h"
#include "glueball/layout.h"
#include "glueball/ref.h"

#pragma GCC visibility push(default)
namespace glueball {

class Array;
class Buffer;

// The numbers are MXNet's, as stored in its files.
enum class StorageKind : int8_t { kDense = 0, kRowSparse = 1, kCsr = 2 };

// An array's values without their zeros. It is immutable.
class SparseForm : public RefCounted {
 public:
  virtual Array expand() const = 0;
};

// Thrown on reading an abstract array. A function that does so cannot be planned, and runs eagerly.
struct NeedsValues : std::exception {
  const char* what() const noexcept override { return "an abstract array has no values"; }
};

// A handle: copies of it are the same array. `const` protects the handle, not the elements.
class Array {
 public:
  // What the layers above attach to an array.
  struct Annotations {
    Ref<RefCounted> tape_node;  // the autograd node that produced it
    int32_t tape_output = 0;
    int32_t traced_value = -1;  // its number in the graph being traced
    uint32_t call_result = 0;   // its number among the values of a `CallRecorder`
    bool is_parameter = false;  // rarely changes, so work derived from it is worth keeping
    StorageKind storage_kind = StorageKind::kDense;  // what users see, whatever the Storage holds
  };

  // A null handle, which stands for an absent argument.
  Array() = default;

  // Uninitialised elements. `layout` must be dense.
  static Array empty(Layout layout, Device device = {});
  static Array empty(const Shape& shape, DType dtype, Device device = {});
  // Copies row-major elements from the host.
  static Array from_host(const void* elements, const Shape& shape, DType dtype, Device device = {});
  template <class T>
  static Array from_vector(const std::vector<T>& elements, const Shape& shape, Device device = {}) {
    check_element_count(elements.size(), shape);
    return from_host(elements.data(), shape, dtype_of<T>(), device);
  }
  static Array scalar(Scalar value, DType dtype, Device device = {});
  // Uses row-major memory that others may write, and calls `release` when done with it.
  static Array wrap(void* elements, const Shape& shape, DType dtype, Device device,
                    std::function<void()> release);
  static Array from_sparse(Ref<SparseForm> form, const Shape& shape, DType dtype, Device device);
  static Array abstract(Layout layout, Device device);

  explicit operator bool() const { return static_cast<bool>(state_); }
  bool is(const Array& other) const { return state_ == other.state_; }

  const Layout& layout() const { return state_->layout; }
  const Shape& shape() const { return layout().shape; }
  // A negative axis counts from the end. It must be in range.
  int64_t extent(int axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  int rank() const { return layout().rank(); }
  int64_t size() const { return layout().size(); }
  DType dtype() const { return layout().dtype; }
  Device device() const { return state_->device; }
  bool is_abstract() const { return !state_->storage; }
  Annotations& annotations() const { return state_->annotations; }

  // The first element, to be read by `layout()`.
  const void* data() const;
  // How many bytes into `buffer()` it lies.
  int64_t buffer_offset() const;
  const Ref<Buffer>& buffer() const;
  const SparseForm* sparse_form() const {
    return is_abstract() ? nullptr : state_->storage->sparse_form.get();
  }
  // Copies the elements to the host, row-major.
  void to_host(void* elements) const;
  template <class T>
  std::vector<T> to_vector() const {
    check_dtype(dtype_of<T>());
    std::vector<T> elements(size());
    to_host(elements.data());
    return elements;
  }
  // The value of an array of one element.
  Scalar item() const;

  // The one way to write. It unshares the Buffer and gives it a new version, and returns the first
  // element. It may make `layout()` dense, so read that afterwards.
  void* begin_write() const;
  // The same, for a caller that writes every element and reads none.
  void* begin_overwrite() const;
  // Takes the values of an array of the same shape and dtype, by sharing its Buffer if it can.
  void overwrite_with(const Array& source) const;
  // Gives up its memory and reads as zeros, unless an alias or another library sees that memory.
  void discard_values() const;
  // Makes it row-major memory that others may write from now on, which `buffer()` keeps alive.
  void* expose() const;

  // The rest know nothing of autograd or tracing; operators use the primitives instead.

  // A copy-on-write array that starts `offset` elements from this one's first.
  Array view(Layout layout, int64_t offset = 0) const;
  Array lazy_copy() const { return view(layout()); }
  // A real copy, in a dense layout of the same shape and dtype.
  Array copy(Layout layout) const;
  // A member of the same Storage: row-major elements from `offset` on, under `shape`.
  Array alias(const Shape& shape, int64_t offset = 0) const;
  bool is_alias_of(const Array& other) const { return state_->storage == other.state_->storage; }

 private:
  struct Storage final : RefCounted {
    Storage(Ref<Buffer> buffer, std::byte* base, size_t bytes);
    ~Storage() override;

    Ref<Buffer> buffer;
    std::byte* base;  // the group's first element
    size_t bytes;     // its size, were it dense
    Ref<SparseForm> sparse_form;
  };
  struct State final : RefCounted {
    State(Layout&& layout, Device device) : layout(std::move(layout)), device(device) {}

    Layout layout;
    Device device;
    Ref<Storage> storage;
    int64_t offset = 0;  // bytes from the Storage's base
    Annotations annotations;
  };

  Array(Layout&& layout, Device device, Ref<Storage> storage, int64_t offset);
  static void check_element_count(size_t count, const Shape& shape);
  void check_dtype(DType expected) const;
  void make_dense() const;
  bool is_whole_storage() const;
  void take_memory_of(const Array& other) const;
  void* unshare(bool keep_values) const;

  Ref<State> state_;
};

using ArrayList = SmallVector<Array, 4>;

// A borrowed list of arrays, for parameters only: `f({a, b})` lives until `f` returns.
class Arrays : public std::span<const Array> {
 public:
  using std::span<const Array>::span;
  Arrays(std::span<const Array> arrays) : std::span<const Array>(arrays) {}
  Arrays(std::initializer_list<Array> arrays)
      : std::span<const Array>(arrays.begin(), arrays.size()) {}
  ArrayList to_list() const { return {begin(), end()}; }
};

// "float32 (2, 3)".
std::string to_string(const Array& array);

}  // namespace glueball
#pragma GCC visibility pop
