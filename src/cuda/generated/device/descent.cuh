// The optimizer step on many weights. `generated/descent.cc` writes each `Pass` from its rule.
#pragma once

#include "core/scalar/functions.h"
#include "cuda/generated/device/team.cuh"

namespace glueball::cuda::device {

// As in `DescentRule`.
inline constexpr int kWrittenArrays = 4;
inline constexpr int kGradientArray = 4;
inline constexpr int kNoiseArray = 5;
inline constexpr int kDescentArrays = 6;

using SumsOfSquares = Pair<float>;

inline SumsOfSquares sum_over_block(SumsOfSquares own) {
  static_assert(kBlockThreads == 1 << 8);
  return Team({8, 0}).sum(own);
}

// One weight's words: see `DescentParameters`.
template <class Pass>
struct Descent {
  using Gradient = typename Pass::Gradient;
  static constexpr bool kHasHalves = kIsHalf<Gradient>;

  explicit Descent(const uint64_t* words) : count(*words++) {
    const auto next = [&] { return AnyPointer{reinterpret_cast<void*>(*words++)}; };
    for_each_lane<1 + Pass::kStates>([&](int k) { arrays[k] = next(); });
    if constexpr (kHasHalves) half = next();
    gradient = next();
    if constexpr (Pass::kHasNoise) noise = next();
    for_each_lane<Pass::kGiven>([&](int k) { numbers[k] = *static_cast<const float*>(next()); });
    if constexpr (Pass::kHasSums) sums = next();
    if constexpr (Pass::kHasSums && !Pass::kIsMeasuring) {
      numbers[0] = sums->first;
      numbers[1] = sums->second;
    }
    for_each_lane<Pass::kCoefficients>([&](int k) {
      coefficients[k] = std::bit_cast<float>(static_cast<uint32_t>(words[k / 2] >> k % 2 * 32));
    });
  }

  // Returns where the whole vectors in [first, end) end.
  template <int kWidth>
  int64_t run(int64_t first, int64_t end) {
    struct Fetched {
      Vector<float, kWidth> arrays[kDescentArrays];
    };
    stream<2, int64_t>(
        first / kWidth + threadIdx.x, end / kWidth, kBlockThreads,
        [&](int64_t i) {
          Fetched in = {};
          for_each_lane<1 + Pass::kStates>(
              [&](int k) { in.arrays[k] = load<kWidth>(arrays[k], i); });
          const auto given = load<kWidth>(gradient, i);
          in.arrays[kGradientArray] =
              vector_of<float, kWidth>([&](int lane) { return given[lane]; });
          if constexpr (Pass::kHasNoise) in.arrays[kNoiseArray] = load<kWidth>(noise, i);
          return in;
        },
        [&](int64_t i, Fetched in) {
          for_each_lane<kWidth>([&](int lane) {
            float x[kDescentArrays];
            for_each_lane<kDescentArrays>([&](int k) { x[k] = in.arrays[k][lane]; });
            Pass::apply(coefficients, numbers, x);
            for_each_lane<kWrittenArrays>([&](int k) { in.arrays[k][lane] = x[k]; });
          });
          for_each_lane<1 + Pass::kStates>([&](int k) {
            if ((Pass::kWritten >> k & 1) != 0) store(in.arrays[k], arrays[k], i);
          });
          if constexpr (kHasHalves && !Pass::kIsMeasuring) {
            store(vector_of<Gradient, kWidth>([&](int lane) { return in.arrays[0][lane]; }), half,
                  i);
          }
        });
    return end / kWidth * kWidth;
  }

  int64_t count;
  float* arrays[kWrittenArrays] = {};
  Gradient* half = nullptr;
  const Gradient* gradient = nullptr;
  const float* noise = nullptr;
  SumsOfSquares* sums = nullptr;
  float numbers[2] = {};  // a measuring pass adds to them
  float coefficients[Pass::kCoefficients];
};

template <class Pass>
void descend(const DescentParameters& p) {
  const auto found = item_of_block(p.weights);
  Descent<Pass> own(p.words + *found.first);
  int64_t first = found.second * kDescendedElements;
  const int64_t end = lesser(first + kDescendedElements, own.count);
  if (are_aligned(kVectorBytes, own.arrays[0], own.arrays[1], own.arrays[2], own.arrays[3],
                  own.half, own.gradient, own.noise)) {
    first = own.template run<4>(first, end);
  }
  own.template run<1>(first, end);
  if constexpr (Pass::kIsMeasuring) {
    const SumsOfSquares part = sum_over_block({own.numbers[0], own.numbers[1]});
    if (threadIdx.x == 0) own.sums[1 + found.second] = part;
  }
}

// One block for each weight adds up what the measuring pass has left.
template <class Pass>
void total_sums(const DescentParameters& p) {
  const Descent<Pass> own(p.words + p.weights.items[blockIdx.x]);
  SumsOfSquares total = {};
  for (int64_t part = threadIdx.x; part * kDescendedElements < own.count; part += kBlockThreads) {
    total = total + own.sums[1 + part];
  }
  total = sum_over_block(total);
  if (threadIdx.x == 0) own.sums[0] = total;
}

}  // namespace glueball::cuda::device
