#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#pragma GCC visibility push(default)
namespace glueball {

// Objects that are made and dropped on every call come from per-thread free lists.
class Pooled {
 public:
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized delete below is its pair
  static void* operator new(size_t bytes);
  static void operator delete(void* object, size_t bytes) noexcept;
};

// Base of the objects that `Ref` owns.
class RefCounted : public Pooled {
 public:
  RefCounted() = default;
  RefCounted(const RefCounted&) = delete;
  RefCounted& operator=(const RefCounted&) = delete;
  virtual ~RefCounted() = default;

  bool is_shared() const { return count_.load(std::memory_order_acquire) > 1; }
  void retain() const { count_.fetch_add(1, std::memory_order_relaxed); }
  void release() const noexcept;

 private:
  mutable std::atomic<int32_t> count_{1};
};

// An intrusive shared pointer: one word, and no control block to allocate.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(other.object_) {
    if (object_) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(other.detach()) {}
  template <class Derived>
  Ref(Ref<Derived> other) : object_(other.detach()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) object_->release();
  }

  // Takes over the count that a new object starts with.
  static Ref adopt(T* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  static Ref share(T* object) {
    if (object) object->retain();
    return adopt(object);
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref&) const = default;
  T* detach() { return std::exchange(object_, nullptr); }

 private:
  T* object_ = nullptr;
};

template <class T, class... Args>
Ref<T> make_ref(Args&&... args) {
  return Ref<T>::adopt(new T(std::forward<Args>(args)...));
}

}  // namespace glueball
#pragma GCC visibility pop
