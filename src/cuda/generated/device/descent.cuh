// The optimizer step on many weights. See `core/specs/descent.h` for the rules.
#pragma once

#include "core/scalar/functions.h"
#include "cuda/generated/device/basics.cuh"

namespace glueball::cuda::device {

// Adam is the rule with two states.
template <int kStates, bool kIsNesterov>
void descend_element(const DescentParameters& p, const DescentItem& own, float gradient,
                     float& weight, float& first, float& second) {
  const float scaled = p.rescale * gradient;
  if constexpr (kStates == 2) {
    const float g = scalar::clip(std::fma(own.decay, weight, scaled), -p.bound, p.bound);
    first = std::fma(p.momentum, first, p.share1 * g);
    second = std::fma(p.beta2, second, p.share2 * g * g);
    weight -= own.rate * first / (std::sqrt(second) + p.epsilon);
  } else {
    const float step =
        own.rate * std::fma(own.decay, weight, scalar::clip(scaled, -p.bound, p.bound));
    first = kStates == 1 ? std::fma(p.momentum, first, -step) : -step;
    weight += kIsNesterov ? std::fma(p.momentum, first, -step) : first;
  }
}

// Returns where the whole vectors in [first, end) end.
template <int kWidth, int kStates, bool kIsNesterov>
int64_t descend_range(const DescentParameters& p, const DescentItem& own, int64_t first,
                      int64_t end) {
  struct Fetched {
    Vector<float, kWidth> gradient, weight, states[2];
  };
  stream<2, int64_t>(
      first / kWidth + threadIdx.x, end / kWidth, kBlockThreads,
      [&](int64_t i) {
        Fetched in = {load<kWidth>(own.gradient, i), load<kWidth>(own.weight, i)};
        for_each_lane<kStates>([&](int k) { in.states[k] = load<kWidth>(own.states[k], i); });
        return in;
      },
      [&](int64_t i, Fetched in) {
        for_each_lane<kWidth>([&](int lane) {
          descend_element<kStates, kIsNesterov>(p, own, in.gradient[lane], in.weight[lane],
                                                in.states[0][lane], in.states[1][lane]);
        });
        store(in.weight, own.weight, i);
        for_each_lane<kStates>([&](int k) { store(in.states[k], own.states[k], i); });
      });
  return end / kWidth * kWidth;
}

template <int kStates, bool kIsNesterov>
void descend(const DescentParameters& p) {
  const auto found = item_of_block(p.weights);
  const DescentItem own = *found.first;
  int64_t first = found.second * kDescendedElements;
  const int64_t end = lesser(first + kDescendedElements, own.count);
  if (are_aligned(kVectorBytes, own.gradient, own.weight, own.states[0], own.states[1])) {
    first = descend_range<4, kStates, kIsNesterov>(p, own, first, end);
  }
  descend_range<1, kStates, kIsNesterov>(p, own, first, end);
}

}  // namespace glueball::cuda::device
