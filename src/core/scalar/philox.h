// Philox4x32-10, the counter-based generator of Random123: 128 random bits for each counter.
//
// Its key is the seed. The high half of its counter is the number of the draw, and the low half is
// the place within that draw.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace glueball {

struct Philox {
  static constexpr int kRounds = 10;
  static constexpr uint32_t kMultipliers[2] = {0xD2511F53, 0xCD9E8D57};
  static constexpr uint32_t kKeySteps[2] = {0x9E3779B9, 0xBB67AE85};

  uint64_t seed;
  uint64_t draw;

  // From the elements of a key array.
  static Philox from(const uint64_t* key) { return {key[0], key[1]}; }

  std::array<uint32_t, 4> block(uint64_t place) const {
    std::array<uint32_t, 4> x = {low(place), high(place), low(draw), high(draw)};
    uint32_t key0 = low(seed);
    uint32_t key1 = high(seed);
#pragma GCC unroll 10
    for (int round = 0; round < kRounds; ++round) {
      const uint64_t first = uint64_t{kMultipliers[0]} * x[0];
      const uint64_t second = uint64_t{kMultipliers[1]} * x[2];
      x = {high(second) ^ x[1] ^ key0, low(second), high(first) ^ x[3] ^ key1, low(first)};
      key0 += kKeySteps[0];
      key1 += kKeySteps[1];
    }
    return x;
  }

  static uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }
  static uint32_t high(uint64_t value) { return static_cast<uint32_t>(value >> 32); }
};

// The bits that belong to one element of a draw, for samplers that need any number of them.
class RandomStream {
 public:
  RandomStream(const Philox& philox, int64_t element) : philox_(philox), place_(element) {}

  uint64_t bits() {
    if (used_ == 4) {
      words_ = philox_.block(place_);
      place_ += kBlockStride;
      used_ = 0;
    }
    used_ += 2;
    return words_[used_ - 2] | uint64_t{words_[used_ - 1]} << 32;
  }
  // In [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  // In (0, 1], for logarithms.
  double positive_uniform() { return 1 - uniform(); }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(positive_uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  // 2^64 over the golden ratio, whose multiples stay far from the places of other elements.
  static constexpr uint64_t kBlockStride = 0x9E3779B97F4A7C15;

  Philox philox_;
  uint64_t place_;
  std::array<uint32_t, 4> words_{};
  int used_ = 4;
};

}  // namespace glueball
