// The twister's recurrence, and what float32 samplers make of its words, in vectors.
#include <cstring>

#include "cpu/random/twister.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/random/twister_vectors.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

using Words = Vec<uint32_t>;

HWY_INLINE Words word(uint32_t value) { return splat(value); }

// Rounded at once. GCC forgets `-ffp-contract` in code for another target, and would fuse `a * b`
// with the sum that follows.
HWY_INLINE FloatVec product(FloatVec a, FloatVec b) { return hn::MulAdd(a, b, splat(0.0f)); }

// Each word comes from itself, the next, and the one 397 places on, which may be a new one.
void twist_state(Twister& twister) {
  constexpr int kWords = Twister::kWords;
  constexpr int kReach = 397;
  static_assert(Twister::kEchoWords % kLanes == 0 && kWords % kLanes == 0);
  uint32_t* state = twister.state;
  const auto renew = [state](int i, int far) HWY_ATTR {
    const Words next = load(state + i + 1);
    const Words joined = (load(state + i) & word(0x80000000)) | (next & word(0x7FFFFFFF));
    const Words odd = hn::IfThenElseZero(hn::TestBit(next, word(1)), word(0x9908B0DF));
    store(load(state + far) ^ hn::ShiftRight<1>(joined) ^ odd, state + i);
  };
  int i = 0;
  for (; i < Twister::kEchoWords; i += kLanes) renew(i, i + kReach);
  std::memcpy(state + kWords, state, Twister::kEchoWords * sizeof(uint32_t));
  for (; i + kReach < kWords; i += kLanes) renew(i, i + kReach);
  for (; i < kWords; i += kLanes) renew(i, i + kReach - kWords);
  twister.used = 0;
}

void take_words(Twister& twister, int64_t count, uint32_t* words) {
  while (count > 0) {
    if (twister.used == Twister::kWords) twist_state(twister);
    const int64_t taken = std::min<int64_t>(count, Twister::kWords - twister.used);
    const uint32_t* state = twister.state + twister.used;
    for_each_vector(taken, [state, words](int64_t i, auto part) HWY_ATTR {
      Words x = load(state + i);  // the echo has room for a whole vector
      x ^= hn::ShiftRight<11>(x);
      x ^= hn::ShiftLeft<7>(x) & word(0x9D2C5680);
      x ^= hn::ShiftLeft<15>(x) & word(0xEFC60000);
      store(x ^ hn::ShiftRight<18>(x), words + i, part);
    });
    twister.used += static_cast<int32_t>(taken);
    words += taken;
    count -= taken;
  }
}

// As `fraction_of`. Each half of a word converts exactly, so only their sum rounds.
HWY_INLINE FloatVec fractions(Words words) {
  const auto real = [](Words half) HWY_ATTR {
    return hn::ConvertTo(Tag<float>(), hn::BitCast(Tag<int32_t>(), half));
  };
  const FloatVec sum = hn::MulAdd(real(hn::ShiftRight<16>(words)), splat(0x1p-16f),
                                  real(words & word(0xFFFF)) * splat(0x1p-32f));
  return hn::Min(sum, splat(kBelowOne<float>));
}

void make_uniform(const uint32_t* words, int64_t count, float low, float high, float* samples) {
  const float below_high = std::nextafter(high, low);
  for_each_vector(count, [=](int64_t i, auto part) HWY_ATTR {
    const FloatVec x = product(fractions(load(words + i, part)), splat(high - low)) + splat(low);
    store(hn::Min(x, splat(below_high)), samples + i, part);
  });
}

void make_bits(const uint32_t* words, int64_t count, uint32_t least, uint32_t most, uint8_t* bits) {
  const auto misses = [=](Words x) HWY_ATTR {
    uint8_t bytes[8] = {};
    hn::StoreMaskBits(Tag<uint32_t>(), x - word(least) > word(most - least), bytes);
    uint64_t packed = 0;
    std::memcpy(&packed, bytes, divide_up(kLanes, 8));
    return packed;
  };
  for (; count >= 64; count -= 64, words += 64, bits += 8) {
    uint64_t missed = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 64; i += kLanes) missed |= misses(load(words + i)) << i;
    const uint64_t packed = ~missed;
    std::memcpy(bits, &packed, 8);
  }
  uint64_t rest = 0;
  for (int i = 0; i < count; ++i) rest |= uint64_t{words[i] - least <= most - least} << i;
  std::memcpy(bits, &rest, divide_up(count, 8));
}

constexpr int64_t kMostPoints = 256;

// Finds `count` points in the unit circle. Each round tries only as many as are missing, so that it
// takes no word too many.
void find_points(Twister& twister, int64_t count, float* xs, float* ys) {
  uint32_t words[2 * kMostPoints];
  std::fill_n(words + 2 * (round_up(count, kLanes) - kLanes), 2 * kLanes, 0);
  for (int64_t found = 0; found < count;) {
    const int64_t tries = count - found;
    take_words(twister, 2 * tries, words);
    for (int64_t i = 0; i < tries; i += kLanes) {
      Words first;
      Words second;
      hn::LoadInterleaved2(Tag<uint32_t>(), words + 2 * i, first, second);
      const FloatVec x = fractions(first) * splat(2.0f) - splat(1.0f);
      const FloatVec y = fractions(second) * splat(2.0f) - splat(1.0f);
      const FloatVec square = product(x, x) + product(y, y);
      const auto is_inside = hn::And(hn::And(square > splat(0.0f), square <= splat(1.0f)),
                                     hn::FirstN(Tag<float>(), std::min(tries - i, kLanes)));
      store(hn::Compress(x, is_inside), xs + found);
      store(hn::Compress(y, is_inside), ys + found);
      found += static_cast<int64_t>(hn::CountTrue(Tag<float>(), is_inside));
    }
  }
}

void make_normals(Twister& twister, int64_t count, bool uses_both, float mean, float deviation,
                  float* samples) {
  float xs[kMostPoints + kLanes];
  float ys[kMostPoints + kLanes];
  const int64_t yield = uses_both ? 2 : 1;
  for (int64_t done = 0; done < count; done += yield * kMostPoints) {
    const int64_t wanted = std::min(count - done, yield * kMostPoints);
    const int64_t points = divide_up(wanted, yield);
    find_points(twister, points, xs, ys);
    std::fill_n(xs + points, kLanes, 0.5f);
    std::fill_n(ys + points, kLanes, 0.5f);
    for (int64_t i = 0; i < points; i += kLanes) {
      const FloatVec x = load(xs + i);
      const FloatVec y = load(ys + i);
      const FloatVec square = product(x, x) + product(y, y);
      const FloatVec stretch = hn::Sqrt(splat(-2.0f) * simd::log(square) / square);
      store(product(x * stretch, splat(deviation)) + splat(mean), xs + i);
      store(product(y * stretch, splat(deviation)) + splat(mean), ys + i);
    }
    if (!uses_both) {
      std::copy_n(ys, wanted, samples + done);
      continue;
    }
    for (int64_t i = 0; i < wanted; ++i) samples[done + i] = (i % 2 == 0 ? ys : xs)[i / 2];
  }
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(twist_state);
HWY_EXPORT(take_words);
HWY_EXPORT(make_normals);
HWY_EXPORT(make_uniform);
HWY_EXPORT(make_bits);

}  // namespace

void twist(Twister& twister) { HWY_DYNAMIC_DISPATCH(twist_state)(twister); }

void draw_words(Twister& twister, int64_t count, uint32_t* words) {
  HWY_DYNAMIC_DISPATCH(take_words)(twister, count, words);
}

void draw_normals(Twister& twister, int64_t count, bool uses_both, float mean, float deviation,
                  float* samples) {
  HWY_DYNAMIC_DISPATCH(make_normals)(twister, count, uses_both, mean, deviation, samples);
}

void words_to_uniform(const uint32_t* words, int64_t count, float low, float high, float* samples) {
  HWY_DYNAMIC_DISPATCH(make_uniform)(words, count, low, high, samples);
}

void words_to_bits(const uint32_t* words, int64_t count, uint32_t least, uint32_t most,
                   uint8_t* bits) {
  HWY_DYNAMIC_DISPATCH(make_bits)(words, count, least, most, bits);
}

}  // namespace glueball::cpu
#endif
