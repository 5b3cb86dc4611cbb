#pragma once

#include <span>
#include <vector>

#include "primitives/random_state.h"

namespace glueball {

// Until the end of the scope, this thread draws the given keys again before any new ones. A plan
// uses it to repeat a forward pass exactly.
class RandomReplay {
 public:
  explicit RandomReplay(std::span<const RandomKey> keys);
  RandomReplay(const RandomReplay&) = delete;
  RandomReplay& operator=(const RandomReplay&) = delete;
  ~RandomReplay();

 private:
  std::span<const RandomKey> outer_keys_;
};

// Until the end of the scope, the keys that this thread draws replace the contents of `keys`.
class RandomLog {
 public:
  explicit RandomLog(std::vector<RandomKey>& keys);
  RandomLog(const RandomLog&) = delete;
  RandomLog& operator=(const RandomLog&) = delete;
  ~RandomLog();

 private:
  std::vector<RandomKey>* outer_log_;
};

}  // namespace glueball
