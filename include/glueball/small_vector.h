#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)
namespace glueball {

// A vector that holds up to N elements without allocating. Shapes and argument lists are built on
// every call, where one allocation would cost as much as a small kernel.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): `= default` would zero it
  explicit SmallVector(size_t count) { resize(count); }
  SmallVector(size_t count, const T& value) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  template <std::forward_iterator Iterator>
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) { copy_from(other); }
  SmallVector(SmallVector&& other) noexcept { take_from(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      copy_from(other);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take_from(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  T& front() { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& front() const { return data_[0]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(size_t capacity) {
    if (capacity > capacity_) [[unlikely]] {
      grow(capacity);
    }
  }
  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) [[unlikely]] {
      return grow_and_push(T(std::forward<Args>(args)...));  // the arguments may be elements
    }
    T* element = new (end()) T(std::forward<Args>(args)...);
    ++size_;
    return *element;
  }
  void push_back(const T& value) { emplace_back(value); }
  void push_back(T&& value) { emplace_back(std::move(value)); }
  void pop_back() { data_[--size_].~T(); }
  template <class Iterator>
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  void append(Iterator first, Iterator last) {
    for (; first != last; ++first) emplace_back(*first);
  }
  T* insert(const T* position, T value) {
    const ptrdiff_t index = position - data_;
    emplace_back(std::move(value));
    std::rotate(begin() + index, end() - 1, end());
    return begin() + index;
  }
  T* erase(const T* first, const T* last) {
    T* target = begin() + (first - data_);
    truncate(std::move(target + (last - first), end(), target) - data_);
    return target;
  }
  T* erase(const T* position) { return erase(position, position + 1); }
  void resize(size_t count) {
    truncate(count);
    reserve(count);
    for (; size_ < count; ++size_) new (end()) T();
  }
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it may be an element, which growing moves
  void resize(size_t count, T value) {
    truncate(count);
    reserve(count);
    for (; size_ < count; ++size_) new (end()) T(value);
  }
  void clear() { truncate(0); }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  T* local() { return reinterpret_cast<T*>(local_); }
  bool is_local() const { return data_ == reinterpret_cast<const T*>(local_); }

  void truncate(size_t count) {
    while (size_ > count) pop_back();
  }
  void release() {
    clear();
    if (!is_local()) [[unlikely]] {
      ::operator delete(data_);
      data_ = local();
      capacity_ = N;
    }
  }
  // All of the inline block, so that there is no branch. A word at a time, since it has usually
  // just been written so, and a wider load would have to wait for those stores to finish.
  void copy_block(const SmallVector& other) {
    if constexpr (sizeof(T) == sizeof(uint64_t)) {  // NOLINT(bugprone-sizeof-expression)
#pragma GCC unroll 8
      for (size_t offset = 0; offset < sizeof(local_); offset += sizeof(uint64_t)) {
        uint64_t word = 0;
        std::memcpy(&word, other.local_ + offset, sizeof(word));
        asm("" : "+r"(word));  // or the compiler joins the moves again
        std::memcpy(local_ + offset, &word, sizeof(word));
      }
    } else {
      std::memcpy(local_, other.local_, sizeof(local_));
    }
  }
  void copy_from(const SmallVector& other) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      if (is_local() && other.is_local()) [[likely]] {
        copy_block(other);
        size_ = other.size_;
        return;
      }
    }
    copy_elements(other);
  }
  [[gnu::noinline]] void copy_elements(const SmallVector& other) {
    reserve(other.size_);
    append(other.begin(), other.end());
  }
  void take_from(SmallVector& other) noexcept {
    if (!other.is_local()) [[unlikely]] {
      data_ = std::exchange(other.data_, other.local());
      capacity_ = std::exchange(other.capacity_, N);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      copy_block(other);
    } else {
      std::uninitialized_move(other.begin(), other.end(), data_);
      std::destroy(other.begin(), other.end());
    }
    size_ = std::exchange(other.size_, 0);
  }
  [[gnu::noinline]] void grow(size_t capacity) {
    capacity = std::max<size_t>(capacity, size_t{2} * capacity_);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
    T* larger = static_cast<T*>(::operator new(capacity * sizeof(T)));
    const uint32_t size = size_;
    std::uninitialized_move(begin(), end(), larger);
    release();
    data_ = larger;
    size_ = size;
    capacity_ = static_cast<uint32_t>(capacity);
  }
  [[gnu::noinline]] T& grow_and_push(T value) {
    grow(size_ + 1);
    return *new (data_ + size_++) T(std::move(value));
  }

  T* data_ = local();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) std::byte local_[N * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
};

}  // namespace glueball
#pragma GCC visibility pop
