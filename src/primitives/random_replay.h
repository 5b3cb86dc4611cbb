// Repeating a forward pass exactly. A key gives the same numbers again, but a twister has moved on,
// so the samples that it gave are kept.
#pragma once

#include <span>
#include <vector>

#include "primitives/random_state.h"

namespace glueball {

// Until the end of the scope, this thread draws the given keys and samples again before any new
// ones.
class RandomReplay {
 public:
  RandomReplay(std::span<const RandomKey> keys, std::span<const Array> samples);
  RandomReplay(const RandomReplay&) = delete;
  RandomReplay& operator=(const RandomReplay&) = delete;
  ~RandomReplay();

 private:
  std::span<const RandomKey> outer_keys_;
  std::span<const Array> outer_samples_;
};

// Until the end of the scope, what this thread draws replaces the contents of `keys` and `samples`.
// Traces that begin inside the scope are left out.
class RandomLog {
 public:
  RandomLog(std::vector<RandomKey>& keys, std::vector<Array>& samples);
  RandomLog(const RandomLog&) = delete;
  RandomLog& operator=(const RandomLog&) = delete;
  ~RandomLog();

 private:
  friend RandomKey draw_random_key(Device device);
  friend void log_samples(const Array& samples);

  std::vector<RandomKey>& keys_;
  std::vector<Array>& samples_;
  const class Tracer* tracer_;
  RandomLog* outer_;
};

bool is_replaying_samples();
Array take_replayed_samples();
void log_samples(const Array& samples);

}  // namespace glueball
