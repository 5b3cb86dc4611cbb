// Sums of contiguous rows with weights, compiled once for each target: see `simd.h`.
#if defined(GLUEBALL_CPU_WEIGHTED_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_WEIGHTED_ROWS_INL_H
#undef GLUEBALL_CPU_WEIGHTED_ROWS_INL_H
#else
#define GLUEBALL_CPU_WEIGHTED_ROWS_INL_H
#endif

#include "core/thread_pool.h"
#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

template <class T>
struct WeightedRow {
  const T* data;
  T weight;
};

template <class T>
HWY_INLINE void add_weighted_row(WeightedRow<T> row, int64_t width, T* target) {
  if (width == 1) return void(*target += *row.data * row.weight);
  for_each_vector<T>(width, [&](int64_t j, auto part) HWY_ATTR {
    store(hn::MulAdd(load(row.data + j, part), splat(row.weight), load(target + j, part)),
          target + j, part);
  });
}

// Sets `target` to the sum of `row_at(i)` for each i below `count`.
template <class T, class RowAt>
HWY_INLINE void sum_weighted_rows(int64_t count, const RowAt& row_at, int64_t width, T* target) {
  constexpr int64_t kStep = kLanesOf<T>;
  const Vec<T> zero = splat(count == 0 ? T{0} : -T{0});  // so that a weight of 1 copies -0
  int64_t first = 0;
  for (; first + 4 * kStep <= width; first += 4 * kStep) {
    Vec<T> sums[4] = {zero, zero, zero, zero};
    for (int64_t i = 0; i < count; ++i) {
      const WeightedRow<T> row = row_at(i);
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        sums[j] = hn::MulAdd(load(row.data + first + j * kStep), splat(row.weight), sums[j]);
      }
    }
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) store(sums[j], target + first + j * kStep);
  }
  for_each_vector<T>(width - first, [&](int64_t j, auto part) HWY_ATTR {
    Vec<T> sum = zero;
    for (int64_t i = 0; i < count; ++i) {
      const WeightedRow<T> row = row_at(i);
      sum = hn::MulAdd(load(row.data + first + j, part), splat(row.weight), sum);
    }
    store(sum, target + first + j, part);
  });
}

// Into how many tasks to cut a table that rows are added to. Each reads all the positions, and adds
// in order those that fall in its own part, so sums do not depend on the threads.
inline int64_t owners_of_rows(int64_t elements, int64_t width) {
  constexpr int64_t kLeastElements = 1 << 16;
  return width < 8 ? 1 : std::clamp<int64_t>(elements / kLeastElements, 1, thread_count());
}

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
