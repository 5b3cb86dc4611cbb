// Reductions and running sums.
#pragma once

#include "core/scalar/functions.h"
#include "cuda/generated/device/team.cuh"

namespace glueball::cuda::device {

// A reduction turns each Element into a State, combines those in any order, and gives a Result.

template <class T, bool kMultiplies>
struct Accumulation {
  using Element = T;
  using State = Total<T>;
  using Result = T;
  static State identity() { return kMultiplies ? 1 : 0; }
  static State enter(T value, int64_t /*position*/) { return convert<State>(value); }
  static State combine(State a, State b) { return kMultiplies ? a * b : a + b; }
  static Result finish(State total) { return convert<T>(total); }
};

template <class T, bool kIsMax>
struct Extreme {
  using Element = T;
  using State = Real<T>;
  using Result = T;
  static State identity() {
    using Limits = std::numeric_limits<State>;
    if constexpr (std::is_integral_v<T>) {
      return kIsMax ? Limits::min() : Limits::max();
    } else {
      return kIsMax ? -Limits::infinity() : Limits::infinity();
    }
  }
  static State enter(T value, int64_t /*position*/) { return value; }
  static State combine(State a, State b) {
    return kIsMax ? scalar::maximum(a, b) : scalar::minimum(a, b);
  }
  static Result finish(State extreme) { return convert<T>(extreme); }
};

template <class T, bool kIsMax>
struct PositionOfExtreme {
  using Element = T;
  using State = Pair<Real<T>, int64_t>;
  using Result = int64_t;
  static State identity() {
    return {Extreme<T, kIsMax>::identity(), std::numeric_limits<int64_t>::max()};
  }
  static State enter(T value, int64_t position) { return {value, position}; }
  static bool beats(Real<T> a, Real<T> b) {
    return (kIsMax ? a > b : a < b) || (scalar::is_nan(a) && !scalar::is_nan(b));
  }
  static State combine(State a, State b) {
    return beats(b.first, a.first) || (!beats(a.first, b.first) && b.second < a.second) ? b : a;
  }
  static Result finish(State best) { return best.second; }
};

// The first of two passes, which leaves a State for each chunk of a line.
template <class Reduction>
struct OfChunks : Reduction {
  using Result = typename Reduction::State;
  static Result finish(Result state) { return state; }
};

// The second.
template <class Reduction>
struct OfStates : Reduction {
  using Element = typename Reduction::State;
  static Element enter(Element state, int64_t /*position*/) { return state; }
};

inline int64_t offset_of(const Axes& axes, int64_t index) {
  int64_t offset = 0;
#pragma unroll 1
  for (int axis = 0; axis < axes.rank - 1; ++axis) {
    offset += take_digit(index, axes.extents[axis]) * axes.strides[axis];
  }
  return offset + index * axes.strides[axes.rank - 1];
}

// A vector holds kAlong elements of one line, or one element of each of kAcross lines. With
// kIsStraight, a line has only one axis.
template <class Reduction, int kAlong, int kAcross, bool kIsStraight>
void reduce(const ReduceParameters& p, const typename Reduction::Element* source,
            typename Reduction::Result* target) {
  using State = typename Reduction::State;
  constexpr int kWidth = kAlong * kAcross;
  const Team team(p.teams);
  const bool exists = team.line() < p.lines.count;
  if (exists) source += offset_of(p.lines, team.line());
  const int64_t first = blockIdx.y * p.chunk;

  State states[kAcross];
  for_each_lane<kAcross>([&](int lane) { states[lane] = Reduction::identity(); });
  team.share(
      first, exists ? lesser(first + p.chunk, p.along.count) : 0,
      [&](int64_t i) {
        return load<kWidth>(source +
                            (kIsStraight ? i * p.along.strides[0] : offset_of(p.along, i)));
      },
      [&](int64_t i, const auto& values) {
        for_each_lane<kWidth>([&](int lane) {
          State& state = states[lane % kAcross];
          const int64_t position = i * kAlong + lane % kAlong;
          state = Reduction::combine(state, Reduction::enter(values[lane], position));
        });
      });
  for_each_lane<kAcross>([&](int lane) {
    const State all =
        team.combine(states[lane], [](State a, State b) { return Reduction::combine(a, b); });
    if (!exists || team.member() != 0) return;
    target[(blockIdx.y * p.lines.count + team.line()) * kAcross + lane] = Reduction::finish(all);
  });
}

// Returns `total` plus this thread's chunk, and calls `visit(place, running total)` on the way.
template <class Sum, class From, class Visit>
Sum sum_chunk(const ScanParameters& p, const From* source, const Sum* earlier, const Visit& visit) {
  const int64_t inner = p.inner.value;
  int64_t outer = thread_in_grid();
  const int64_t line = take_digit(outer, p.inner);
  const int64_t first = take_digit(outer, p.chunks) * p.chunk;
  const int64_t start = outer * p.length * inner + line;
  Sum total = earlier != nullptr && first != 0 ? earlier[thread_in_grid() - inner] : 0;
  stream<4, int64_t>(
      first, lesser(first + p.chunk, p.length), 1,
      [&](int64_t i) { return source[start + i * inner]; },
      [&](int64_t i, From value) { visit(start + i * inner, total += convert<Sum>(value)); });
  return total;
}

// The sums are (outer, chunks, inner).
template <class Sum, class From>
void sum_chunks(const ScanParameters& p, const From* source, Sum* sums) {
  if (thread_in_grid() >= p.count) return;
  sums[thread_in_grid()] = sum_chunk<Sum>(p, source, nullptr, [](int64_t, Sum) {});
}

// `running_sums` are those of the chunks, or null if there is only one.
template <class Sum, class From, class To>
void scan_chunks(const ScanParameters& p, const From* source, const Sum* running_sums, To* target) {
  if (thread_in_grid() >= p.count) return;
  sum_chunk(p, source, running_sums,
            [&](int64_t place, Sum total) { target[place] = convert<To>(total); });
}

}  // namespace glueball::cuda::device
