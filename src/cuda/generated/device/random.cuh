// Samplers. Each element reads the words of the generator that it reads on the CPU.
#pragma once

#include "core/scalar/samplers.h"
#include "cuda/generated/device/basics.cuh"

namespace glueball::cuda::device {

// In [0, 1), from the top kBits of a word.
template <int kBits = 24>
float fraction(uint32_t word) {
  return static_cast<float>(word >> (32 - kBits)) * (1.0f / static_cast<float>(1U << kBits));
}

// Writes the four elements that belong to one block of the generator.
template <class Value>
void store_block(const FillParameters<float>& p, float* target, int64_t block, const Value& value) {
  const auto values = vector_of<float, 4>(value);
  if (4 * block + 4 <= p.count && are_aligned(kVectorBytes, target)) {
    return store(values, target, block);
  }
  for_each_lane<4>([&](int lane) {
    if (4 * block + lane < p.count) target[4 * block + lane] = values[lane];
  });
}

inline void random_uniform(const FillParameters<float>& p, const uint64_t* key, float* target) {
  const auto words = Philox::from(key).block(thread_in_grid());
  store_block(p, target, thread_in_grid(), [&](int lane) {
    return std::fmin(std::fma(fraction(words[lane]), p.second - p.first, p.first), p.below_second);
  });
}

inline void random_mask(const FillParameters<float>& p, const uint64_t* key, float* target) {
  const auto words = Philox::from(key).block(thread_in_grid());
  store_block(p, target, thread_in_grid(),
              [&](int lane) { return fraction(words[lane]) < p.first ? p.second : 0; });
}

// The Box-Muller transform. Of every 16 blocks, the first 8 give radii and the rest angles.
inline void random_normal(const FillParameters<float>& p, const uint64_t* key, float* target) {
  const int64_t block = thread_in_grid() / 8 * 16 + thread_in_grid() % 8;
  const auto radii = Philox::from(key).block(block);
  const auto angles = Philox::from(key).block(block + 8);
  float radius[4];
  float sine[4];
  float cosine[4];
  for_each_lane<4>([&](int lane) {
    const float positive = fraction<31>(radii[lane]) + 0x1p-32f;
    radius[lane] = std::sqrt(std::fabs(2 * std::log(positive))) * p.second;
    sincospif(2 * fraction(angles[lane]) - 1, &sine[lane], &cosine[lane]);
  });
  store_block(p, target, block, [&](int i) { return std::fma(radius[i], cosine[i], p.first); });
  store_block(p, target, block + 8, [&](int i) { return std::fma(radius[i], sine[i], p.first); });
}

template <bool kIsNormal>
void random_doubles(const FillParameters<double>& p, const uint64_t* key, double* target) {
  const int64_t i = thread_in_grid();
  if (i >= p.count) return;
  RandomStream bits(Philox::from(key), i);
  target[i] = kIsNormal ? p.first + p.second * bits.normal()
                        : lesser(p.first + (p.second - p.first) * bits.uniform(), p.below_second);
}

inline void random_integers(const FillParameters<int64_t>& p, const uint64_t* key,
                            int64_t* target) {
  const int64_t i = thread_in_grid();
  if (i < p.count) target[i] = draw_integer({Philox::from(key), i}, p.first, p.second);
}

template <class T, bool kIsGamma>
void random_per_element(const DrawParameters& p, const uint64_t* key, const T* parameters,
                        T* target) {
  const int64_t i = thread_in_grid();
  if (i >= p.count) return;
  const double parameter = convert<double>(parameters[i]);
  if (!(parameter >= 0 && scalar::is_finite(parameter))) return raise(p.alarm, i);
  RandomStream bits(Philox::from(key), i);
  target[i] = convert<T>(kIsGamma ? draw_gamma(bits, parameter) : draw_poisson(bits, parameter));
}

// `sums` are the running sums of each row of weights.
template <class T>
void check_weights(const DrawParameters& p, const T* weights, const double* sums) {
  int64_t row = thread_in_grid();
  if (row >= p.count) return;
  const double sum = sums[row];
  const bool is_weight = convert<double>(weights[row]) >= 0;
  const bool is_last = take_digit(row, p.per_row) == p.categories - 1;
  if (!is_weight || (is_last && !(sum > 0 && scalar::is_finite(sum)))) raise(p.alarm, row);
}

inline void random_categories(const DrawParameters& p, const uint64_t* key, const double* sums,
                              int64_t* target) {
  const int64_t i = thread_in_grid();
  if (i >= p.count) return;
  int64_t row = i;
  take_digit(row, p.per_row);
  sums += row * p.categories;
  const double point = RandomStream(Philox::from(key), i).uniform() * sums[p.categories - 1];
  target[i] = search(0, p.categories - 1, [&](int64_t j) { return !(point < sums[j]); });
}

}  // namespace glueball::cuda::device
