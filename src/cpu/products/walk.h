#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "glueball/small_vector.h"

namespace glueball::cpu {

// A sequence of offsets made by nested loops, such as the pixels of an image or the taps and
// channels of a window. It is what makes a convolution a matrix product without copying anything.
class Walk {
 public:
  struct Loop {
    int64_t count;
    int64_t stride;
  };

  // The single offset 0.
  Walk() = default;
  // Outermost first.
  Walk(std::initializer_list<Loop> loops) {
    for (const Loop& loop : loops) nest(loop);
  }

  // Adds an innermost loop.
  void nest(Loop loop) {
    size_ *= loop.count;
    if (loop.count <= 1) return;
    if (!loops_.empty() && loops_.back().stride == loop.count * loop.stride) {
      loops_.back() = {loops_.back().count * loop.count, loop.stride};
    } else {
      loops_.push_back(loop);
    }
  }

  int64_t size() const { return size_; }

  int64_t operator[](int64_t index) const {
    if (loops_.empty()) return 0;
    int64_t offset = 0;
    for (size_t i = loops_.size() - 1; i > 0; index /= loops_[i--].count) {
      offset += index % loops_[i].count * loops_[i].stride;
    }
    return offset + index * loops_[0].stride;
  }

  // Writes `count` offsets, from number `first` on.
  void list(int64_t first, int64_t count, int64_t* offsets) const {
    if (count == 0) return;
    const Loop inner = loops_.empty() ? Loop{1, 0} : loops_.back();
    int64_t run = inner.count - (loops_.size() > 1 ? first % inner.count : first);
    for (int64_t done = 0; done < count; run = inner.count) {
      int64_t offset = (*this)[first + done];
      for (const int64_t end = std::min(count, done + run); done < end; offset += inner.stride) {
        offsets[done++] = offset;
      }
    }
  }

 private:
  SmallVector<Loop, 4> loops_;
  int64_t size_ = 1;
};

inline std::vector<int64_t> multiples(int64_t count, int64_t stride) {
  std::vector<int64_t> offsets(count);
  Walk{{count, stride}}.list(0, count, offsets.data());
  return offsets;
}

}  // namespace glueball::cpu
