// Softmax and its gradient, with one team for each line. Input 0 may be the output's memory.
#pragma once

#include "cuda/generated/device/team.cuh"

namespace glueball::cuda::device {

template <class T, int kWidth, bool kLogarithm>
void softmax(const LineParameters& p, const T* x, T* y) {
  using R = Real<T>;
  using V = Vector<T, kWidth>;
  const Line line(p);
  const R scale = p.setting;
  const auto fetch = [&](int64_t place, int64_t) { return load<kWidth>(x, place); };

  // One pass finds the maximum and the sum, which is scaled down whenever the maximum rises.
  R highest = std::numeric_limits<R>::lowest();
  R total = 0;
  const auto shifted = [&](R value) { return (value - highest) * scale; };
  const auto rise_to = [&](R value) {
    total *= std::exp(-shifted(value));
    highest = value;
  };
  line.each(fetch, [&](int64_t, const V& values) {
    R candidate = highest;
    for_each_lane<kWidth>([&](int lane) { candidate = std::fmax(candidate, R{values[lane]}); });
    if (candidate > highest) rise_to(candidate);
    for_each_lane<kWidth>([&](int lane) { total += std::exp(shifted(values[lane])); });
  });
  const R overall = line.combine(highest, [](R a, R b) { return std::fmax(a, b); });
  if (overall > highest) rise_to(overall);
  total = line.sum(total);

  const R correction = kLogarithm ? std::log(total) : 1 / total;
  line.each(fetch, [&](int64_t place, const V& values) {
    const auto result = [&](int lane) {
      const R exponent = shifted(values[lane]);
      return kLogarithm ? exponent - correction : std::exp(exponent) * correction;
    };
    store(vector_of<T, kWidth>(result), y, place);
  });
}

template <class T, int kWidth, bool kLogarithm>
void softmax_gradient(const LineParameters& p, const T* dy, const T* y, T* dx) {
  using R = Real<T>;
  using Both = Pair<Vector<T, kWidth>>;
  const Line line(p);
  const R scale = p.setting;
  const auto fetch = [&](int64_t place, int64_t) {
    return Both{load<kWidth>(dy, place), load<kWidth>(y, place)};
  };
  R total = 0;
  line.each<2>(fetch, [&](int64_t, const Both& both) {
    for_each_lane<kWidth>([&](int lane) {
      total = std::fma(R{both.first[lane]}, kLogarithm ? R{1} : R{both.second[lane]}, total);
    });
  });
  total = line.sum(total);
  line.each<2>(fetch, [&](int64_t place, const Both& both) {
    const auto result = [&](int lane) {
      const R gradient = both.first[lane];
      const R output = both.second[lane];
      return scale *
             (kLogarithm ? gradient - std::exp(output) * total : output * (gradient - total));
    };
    store(vector_of<T, kWidth>(result), dx, place);
  });
}

}  // namespace glueball::cuda::device
