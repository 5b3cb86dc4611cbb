// Sorting and searching. Values become unsigned keys of the same order, so that one sort for each
// key width serves every dtype and both directions.
#include <algorithm>
#include <array>
#include <numeric>

#include "core/element_types.h"
#include "core/specs/indexing.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kGrain = 1 << 11;  // elements that are worth a task

template <class Key>
struct Entry {
  Key key;
  Key position;

  bool operator<(const Entry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

template <class Key, class T>
Key key_of(T value) {
  constexpr Key kTopBit = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Key>(value) ^ (std::is_signed_v<T> ? kTopBit : 0);
  } else {
    using Real = std::conditional_t<sizeof(Key) == 4, float, double>;
    const Real real = convert<Real>(value) + Real{0};  // makes -0 equal to 0
    if (real != real) return ~Key{0};                  // NOLINT(misc-redundant-expression)
    const Key bits = std::bit_cast<Key>(real);
    return (bits & kTopBit) != 0 ? ~bits : bits | kTopBit;
  }
}

template <class Key, class T>
void make_entries(const void* x, int64_t row, int64_t length, bool descending,
                  Entry<Key>* entries) {
  const T* values = static_cast<const T*>(x) + row * length;
  const Key flip = descending ? ~Key{0} : 0;
  for (int64_t i = 0; i < length; ++i) {
    entries[i] = {key_of<Key>(values[i]) ^ flip, static_cast<Key>(i)};
  }
}

// Stable. Returns whichever of the two buffers holds the result.
template <class Key>
Entry<Key>* radix_sort(Entry<Key>* entries, Entry<Key>* spare, int64_t length) {
  for (size_t shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    const auto digit = [shift](const Entry<Key>& entry) { return entry.key >> shift & 0xff; };
    std::array<int64_t, 256> starts{};
    for (int64_t i = 0; i < length; ++i) ++starts[digit(entries[i])];
    if (starts[digit(entries[0])] == length) continue;
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    for (int64_t i = 0; i < length; ++i) spare[starts[digit(entries[i])]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

// `entries` has room for twice their number. Returns the first `count` in order.
template <class Key>
const Entry<Key>* order_first(Entry<Key>* entries, int64_t length, int64_t count) {
  if (count * 32 <= length) {
    std::partial_sort(entries, entries + count, entries + length);
  } else if (length <= static_cast<int64_t>(16 * sizeof(Key))) {
    std::sort(entries, entries + length);
  } else {
    return radix_sort(entries, entries + length, length);
  }
  return entries;
}

template <class Key>
std::unique_ptr<Kernel> prepare_with_key(const spec::TopPositions& spec, const Layout& x) {
  const auto fill = visit_dtype(x.dtype, []<class T>() { return &make_entries<Key, T>; });
  const int64_t length = x.shape.back();
  const int64_t rows = x.size() / length;
  const int64_t rows_per_task = std::max<int64_t>(kGrain / length, 1);
  const int64_t tasks = (rows + rows_per_task - 1) / rows_per_task;
  const auto run = [=](const KernelArguments& arguments) {
    parallel_tasks(tasks, [&](int64_t task, int thread) {
      const int64_t slot = tasks <= thread_count() ? task : thread;
      Entry<Key>* entries = static_cast<Entry<Key>*>(arguments.scratch) + 2 * length * slot;
      const int64_t end = std::min(rows, (task + 1) * rows_per_task);
      for (int64_t row = task * rows_per_task; row < end; ++row) {
        fill(arguments.inputs[0], row, length, spec.descending, entries);
        const Entry<Key>* ordered = order_first(entries, length, spec.count);
        int64_t* positions = arguments.output<int64_t>() + row * spec.count;
        for (int64_t i = 0; i < spec.count; ++i) positions[i] = ordered[i].position;
      }
    });
  };
  const int64_t slots = std::min<int64_t>(tasks, thread_count());
  return make_kernel(run, slots * 2 * length * sizeof(Entry<Key>));
}

std::unique_ptr<Kernel> prepare_top_positions(const spec::TopPositions& spec,
                                              const KernelRequest& request) {
  const Layout& x = request.input(0);
  const bool is_narrow = size_of(x.dtype) <= 4 && x.shape.back() <= UINT32_MAX;
  return is_narrow ? prepare_with_key<uint32_t>(spec, x) : prepare_with_key<uint64_t>(spec, x);
}

std::unique_ptr<Kernel> prepare_count_edges_below(const spec::CountEdgesBelow& /*spec*/,
                                                  const KernelRequest& request) {
  const int64_t edge_count = request.input(0).size();
  const int64_t size = request.output().size();
  return make_kernel([=](const KernelArguments& arguments) {
    const auto* edges = arguments.input<double>(0);
    parallel_for(size, kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        arguments.output<int64_t>()[i] =
            std::upper_bound(edges, edges + edge_count, arguments.input<double>(1)[i]) - edges;
      }
    });
  });
}

const Registration<spec::TopPositions> kTopPositions(prepare_top_positions, any_dtype);
const Registration<spec::CountEdgesBelow> kCountEdgesBelow(prepare_count_edges_below, any_dtype);

}  // namespace
}  // namespace glueball::cpu
