// Threads that work on one line of elements together. Every sum is taken in a fixed order, with no
// atomics, so results repeat.
#pragma once

#include "cuda/generated/device/basics.cuh"

namespace glueball::cuda::device {

class Team {
 public:
  explicit Team(Teams teams) : spacing_(1 << teams.spacing_bits), size_(1 << teams.size_bits) {
    const int thread = threadIdx.x;
    const int span_bits = teams.spacing_bits + teams.size_bits;
    member_ = thread >> teams.spacing_bits & (size_ - 1);
    line_ = int64_t{blockIdx.x} * (kBlockThreads >> teams.size_bits) +
            (thread >> span_bits << teams.spacing_bits) + (thread & (spacing_ - 1));
  }

  // It may be past the last line, if those do not fill the block.
  int64_t line() const { return line_; }
  int member() const { return member_; }

  // Shares [first, end) among the members. See `stream`.
  template <int kDepth = 4, class Fetch, class Use>
  void share(int64_t first, int64_t end, const Fetch& fetch, const Use& use) const {
    stream<kDepth, int64_t>(first + member_, end, size_, fetch, use);
  }

  // Gives every member the combination of all their values. All threads of the block must call it.
  template <class T, class Combine>
  T combine(T value, const Combine& function) const {
    const int span = spacing_ * size_;
    for (int distance = spacing_; distance < lesser(span, kWarpThreads); distance *= 2) {
      value = function(value, exchange(value, distance));
    }
    if (span <= kWarpThreads || size_ == 1) return value;

    __shared__ T values[kBlockThreads];
    values[threadIdx.x] = value;
    __syncthreads();
    const int step = larger(spacing_, kWarpThreads);
    const T* own = values + (threadIdx.x & ~(span - step));
    value = own[0];
    for (int other = step; other < span; other += step) value = function(value, own[other]);
    __syncthreads();
    return value;
  }

  template <class T>
  T sum(T value) const {
    return combine(value, [](T a, T b) { return a + b; });
  }

 private:
  template <class T>
  static T exchange(const T& value, int distance) {
    constexpr int kWords = (sizeof(T) + 3) / 4;
    uint32_t words[kWords] = {};
    memcpy(words, &value, sizeof(T));
    for_each_lane<kWords>([&](int i) { words[i] = __shfl_xor_sync(~0U, words[i], distance); });
    T other;
    memcpy(&other, words, sizeof(T));
    return other;
  }

  int spacing_;
  int size_;
  int member_;
  int64_t line_;
};

// One team's line of a row-major (outer, length, inner).
class Line : public Team {
 public:
  explicit Line(const LineParameters& p)
      : Team(p.teams), length_(line() < p.lines ? p.length : 0), step_(p.inner.value) {
    int64_t outer = line();
    start_ = take_digit(outer, p.inner);
    start_ += outer * p.length * step_;
  }

  bool exists() const { return length_ != 0; }
  int64_t start() const { return start_; }

  // Calls `use(place, fetch(place, i))` for this member's share. The place is in the array, and i
  // is in the line. A line is short enough for passes after the first to find it in the cache.
  template <int kDepth = 4, class Fetch, class Use>
  void each(const Fetch& fetch, const Use& use) const {
    share<kDepth>(
        0, length_, [&](int64_t i) { return fetch(start_ + i * step_, i); },
        [&](int64_t i, const auto& fetched) { use(start_ + i * step_, fetched); });
  }

 private:
  int64_t length_;
  int64_t step_;
  int64_t start_;
};

}  // namespace glueball::cuda::device
