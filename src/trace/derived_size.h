// How an operator's body says what it computes from extents, so that a graph with named sizes can
// compute the same. `plan/sizes/carry.h` says what needs no such formula.
//
//   const int64_t half = derived_size([](auto n) { return (n + 1) / 2; }, x.extent(0));
//
// The formula must not branch on its arguments. It may use `least`, `most` and `scaled`, and must
// divide only what is not negative.
#pragma once

#include <atomic>
#include <utility>
#include <vector>

#include "glueball/layout.h"
#include "trace/size.h"

namespace glueball {

struct Derivation {
  Size formula;  // whose names are positions in `arguments`
  Ints arguments;
};

// While it is alive, it is told of each size that this thread derives.
class DerivationLog {
 public:
  explicit DerivationLog(std::vector<Derivation>& entries);
  DerivationLog(const DerivationLog&) = delete;
  DerivationLog& operator=(const DerivationLog&) = delete;
  ~DerivationLog();

  static bool is_open() { return open_count_.load(std::memory_order_relaxed) != 0 && is_mine(); }
  static void add(Derivation derivation);

 private:
  static bool is_mine();

  static constinit std::atomic<int> open_count_;  // on all threads, which is quicker to read
  std::vector<Derivation>* outer_;
};

template <class Formula, class... Extents>
[[gnu::cold, gnu::noinline]] void log_derivation(const Formula& formula, Extents... extents) {
  [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
    DerivationLog::add({formula(Size::named(kPositions, 0)...), {extents...}});
  }
  (std::index_sequence_for<Extents...>());
}

template <class Formula, class... Extents>
int64_t derived_size(const Formula& formula, Extents... extents) {
  if (DerivationLog::is_open()) [[unlikely]] {
    log_derivation(formula, int64_t{extents}...);
  }
  return formula(int64_t{extents}...);
}

// The commonest formulas.
inline int64_t derived_quotient(int64_t size, int64_t divisor) {
  return derived_size([](auto n, auto d) { return n / d; }, size, divisor);
}
inline int64_t derived_quotient_up(int64_t size, int64_t divisor) {
  return derived_size([](auto n, auto d) { return (n + d - 1) / d; }, size, divisor);
}
inline int64_t derived_product(int64_t a, int64_t b) {
  return derived_size([](auto x, auto y) { return x * y; }, a, b);
}

}  // namespace glueball
