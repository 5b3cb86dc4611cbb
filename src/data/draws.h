// Random numbers for shuffling and augmenting. Each example has a stream of its own, so batches do
// not depend on the threads that made them.
#pragma once

#include <numeric>
#include <utility>
#include <vector>

#include "core/scalar/philox.h"

namespace glueball {

class Draws : public RandomStream {
 public:
  static constexpr int64_t kShuffling = 0;

  // `stream` is `kShuffling`, or one more than the example's place in the pass.
  Draws(uint64_t seed, uint64_t pass, int64_t stream) : RandomStream({seed, pass}, stream) {}

  double between(double low, double high) { return low + (high - low) * uniform(); }
  double within(double spread) { return between(-spread, spread); }
  bool happens(double chance) { return uniform() < chance; }
  // Both ends are included.
  int64_t integer(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(bits() % static_cast<uint64_t>(high - low + 1));
  }
  std::vector<int64_t> permutation(int64_t count) {
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[integer(0, i)]);
    return order;
  }
};

}  // namespace glueball
