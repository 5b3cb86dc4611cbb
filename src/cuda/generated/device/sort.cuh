// Sorts rows of entries by key and then position: short runs in shared memory, which are then
// merged in pairs. Also searches in sorted arrays.
#pragma once

#include "cuda/generated/device/basics.cuh"

namespace glueball::cuda::device {

constexpr uint64_t kLastKey = ~uint64_t{0};

inline bool precedes(const Entry& a, const Entry& b) {
  return a.key != b.key ? a.key < b.key : a.position < b.position;
}

// Keys are in the order of their values, with NaN last.
template <class T>
uint64_t key_of(T value) {
  constexpr uint64_t kTopBit = uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kTopBit : 0);
  } else {
    const double real = convert<double>(value);
    const uint64_t bits = real == 0 ? 0 : std::bit_cast<uint64_t>(real);  // -0 equals 0
    return real != real ? kLastKey : (bits & kTopBit) != 0 ? ~bits : bits | kTopBit;
  }
}

template <class T>
void make_entries(const SortParameters& p, const T* values, Entry* entries) {
  int64_t row = thread_in_grid();
  const int64_t position = take_digit(row, p.length);
  if (row >= p.rows) return;
  const uint64_t key = key_of(values[thread_in_grid()]);
  entries[thread_in_grid()] = {p.descending ? ~key : key, position};
}

// A bitonic network in which every comparison ascends. A block holds several short runs.
inline void sort_runs(const SortParameters& p, Entry* entries) {
  __shared__ Entry slots[kSortedInBlock];
  const int run = 1 << p.run_bits;
  const auto place_of = [&](int slot) -> int64_t {
    int64_t row = (int64_t{blockIdx.x} * kSortedInBlock + slot) >> p.run_bits;
    const int64_t i = take_digit(row, p.runs) * run + (slot & (run - 1));
    return row < p.rows && i < p.length.value ? row * p.length.value + i : -1;
  };
  for (int slot = threadIdx.x; slot < kSortedInBlock; slot += kBlockThreads) {
    const int64_t place = place_of(slot);
    slots[slot] = place < 0 ? Entry{kLastKey, std::numeric_limits<int64_t>::max()} : entries[place];
  }
  __syncthreads();
  for (int size = 2; size <= run; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      for (int pair = threadIdx.x; pair < kSortedInBlock / 2; pair += kBlockThreads) {
        const int low = 2 * pair - (pair & (distance - 1));
        const int high = low ^ (distance == size / 2 ? size - 1 : distance);
        const Entry first = slots[low];
        const Entry second = slots[high];
        if (!precedes(second, first)) continue;
        slots[low] = second;
        slots[high] = first;
      }
      __syncthreads();
    }
  }
  for (int slot = threadIdx.x; slot < kSortedInBlock; slot += kBlockThreads) {
    if (const int64_t place = place_of(slot); place >= 0) entries[place] = slots[slot];
  }
}

// An entry's new place is its own in its run, plus the number that precede it in the other.
inline void merge_runs(const SortParameters& p, const Entry* entries, Entry* merged) {
  const int64_t run = int64_t{1} << p.run_bits;
  const int64_t kept = p.kept.value;
  int64_t row = thread_in_grid();
  const int64_t i = take_digit(row, p.length);
  const int64_t within = i & (run - 1);
  if (row >= p.rows || within >= kept) return;
  entries += row * p.length.value;
  const Entry own = entries[i];
  const int64_t other = (i - within) ^ run;
  const int64_t end = lesser(other + lesser(run, kept), p.length.value);
  const int64_t rank =
      within + search(other, end, [&](int64_t j) { return precedes(entries[j], own); }) - other;
  if (rank < kept) merged[row * p.length.value + (i & ~(2 * run - 1)) + rank] = own;
}

inline void take_positions(const SortParameters& p, const Entry* entries, int64_t* positions) {
  int64_t row = thread_in_grid();
  const int64_t i = take_digit(row, p.kept);
  if (row < p.rows) positions[thread_in_grid()] = entries[row * p.length.value + i].position;
}

inline void count_edges_below(const SearchParameters& p, const double* edges, const double* values,
                              int64_t* counts) {
  const int64_t i = thread_in_grid();
  if (i >= p.count) return;
  const double value = values[i];
  counts[i] = search(0, p.edges, [&](int64_t edge) { return !(value < edges[edge]); });
}

}  // namespace glueball::cuda::device
