// The CPU's generators, and how a draw is shared among them. All CPU contexts have the same ones.
//
// The files of this folder are compiled without fused multiply-adds: one that changed the last bit
// of a test in a rejection sampler would shift all the numbers after it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/axes.h"
#include "core/locks.h"
#include "core/specs/twisters.h"
#include "core/thread_pool.h"

namespace glueball::cpu {

// MT19937, of Matsumoto and Nishimura (1998).
struct alignas(64) Twister {
  static constexpr int kWords = 624;
  static constexpr int kEchoWords = 16;  // the first ones again, for vectors that wrap around

  void seed(uint32_t value);
  uint32_t word();
  // In [0, 1). A double takes two words.
  template <class Real>
  Real uniform();

  uint32_t state[kWords + kEchoWords];
  int32_t used;
  uint64_t seeding;  // which call of `seed_twisters` it has caught up with
};

// The vector kernels.

// Replaces the state with the next.
void twist(Twister& twister);
void draw_words(Twister& twister, int64_t count, uint32_t* words);
// By the polar method, which makes them in pairs. Without `uses_both`, each takes a pair.
void draw_normals(Twister& twister, int64_t count, bool uses_both, float mean, float deviation,
                  float* samples);
// Each word's `fraction_of`, moved to [low, high).
void words_to_uniform(const uint32_t* words, int64_t count, float low, float high, float* samples);
// Sets a bit for each word from `least` to `most`, and clears the rest of the last byte.
void words_to_bits(const uint32_t* words, int64_t count, uint32_t least, uint32_t most,
                   uint8_t* bits);

template <class Real>
constexpr Real kBelowOne = 1 - std::numeric_limits<Real>::epsilon() / 2;

inline float fraction_of(uint32_t word) {
  return std::min(static_cast<float>(word) * 0x1p-32f, kBelowOne<float>);
}

inline uint32_t Twister::word() {
  if (used == kWords) twist(*this);
  uint32_t x = state[used++];
  x ^= x >> 11;
  x ^= x << 7 & 0x9D2C5680;
  x ^= x << 15 & 0xEFC60000;
  return x ^ x >> 18;
}

template <class Real>
Real Twister::uniform() {
  const uint32_t low = word();
  if constexpr (std::is_same_v<Real, float>)
    return fraction_of(low);
  else
    return std::min((low + word() * 0x1p32) * 0x1p-64, kBelowOne<double>);
}

// Each twister restarts when it is next used, so this takes no time. MXNet starts the serial one
// elsewhere if the seed names a device.
void seed_twisters(uint32_t seed, bool is_for_one_device);

// The right to fill `count` elements from a stream. No other thread draws while it lives.
class Draw {
 public:
  Draw(spec::Stream stream, int64_t count);

  Twister& serial() const { return twister(kSerial); }

  // Calls `body(begin, end)` on pieces of about `grain` elements or more. A piece has its twisters
  // to itself, and starts at a multiple of 8.
  template <class Body>
  void in_pieces(int64_t grain, const Body& body) const {
    parallel_for(count_, round_up(grain, 8 * run_length_), body);
  }
  // Calls `body(twister, first, last)` for each run's share of [begin, end).
  template <class Body>
  void in_runs(int64_t begin, int64_t end, const Body& body) const {
    for (int64_t run = begin / run_length_; begin < end; ++run) {
      const int64_t last = std::min(end, (run + 1) * run_length_);
      body(twister(is_serial_ ? kSerial : run), begin, last);
      begin = last;
    }
  }
  // Calls `body(twister, i)` for each element.
  template <class Body>
  void for_each(const Body& body) const {
    constexpr int64_t kGrain = 1 << 10;
    in_pieces(kGrain, [&](int64_t begin, int64_t end) {
      in_runs(begin, end, [&](Twister& twister, int64_t first, int64_t last) {
        for (int64_t i = first; i < last; ++i) body(twister, i);
      });
    });
  }

  using Hold = Lock<Twister, LockLevel::kMiddle>;
  static constexpr int64_t kLaneCount = 1024;

 private:
  static constexpr int64_t kSerial = kLaneCount;

  static Twister& twister(int64_t number);

  Hold hold_;
  bool is_serial_;
  int64_t count_;
  int64_t run_length_;
};

}  // namespace glueball::cpu
