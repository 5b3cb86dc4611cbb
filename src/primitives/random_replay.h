#pragma once

#include <span>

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

}  // namespace glueball
