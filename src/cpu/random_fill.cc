// Samplers with fixed parameters. Float32 takes one word of the generator for each element, in
// vectors; every target reads the same words.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/scalar/samplers.h"
#include "core/specs/random.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/random_fill.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTile = 64;  // words that are made at a time

#if HWY_TARGET == HWY_SCALAR
class Words {
 public:
  Words(const Philox& philox, int64_t first_word) : philox_(philox), place_(first_word / 4) {}

  void make_tile(uint32_t* words) {
    for (int64_t i = 0; i < kTile; i += 4) {
      std::memcpy(words + i, philox_.block(place_++).data(), 4 * sizeof(uint32_t));
    }
  }

 private:
  Philox philox_;
  int64_t place_;
};
#else
// Each word sits in the low half of a 64-bit lane. The multiplication ignores the high half.
class Words {
 public:
  Words(const Philox& philox, int64_t first_word)
      : places_(hn::Iota(Tag<uint64_t>(), first_word / 4)),
        draw_{splat(philox.draw), splat(philox.draw >> 32)} {
    for (uint64_t round = 0; round < Philox::kRounds; ++round) {
      keys_[round][0] = splat(philox.seed + round * Philox::kKeySteps[0]);
      keys_[round][1] = splat((philox.seed >> 32) + round * Philox::kKeySteps[1]);
    }
  }

  // Rounds are the outer loop, so that the blocks' long chains of multiplications overlap.
  void make_tile(uint32_t* words) {
    for (int64_t block = 0; block < kTile / 4; block += kVectors * kStep) {
      Wide x[kVectors][4];
#pragma GCC unroll 4
      for (auto& word : x) {
        word[0] = places_;
        word[1] = hn::ShiftRight<32>(places_);
        word[2] = draw_[0];
        word[3] = draw_[1];
        places_ += splat<uint64_t>(kStep);
      }
#pragma GCC unroll 10
      for (const auto& key : keys_) {
#pragma GCC unroll 4
        for (auto& word : x) {
          const Wide first = multiply(word[0], Philox::kMultipliers[0]);
          const Wide second = multiply(word[2], Philox::kMultipliers[1]);
          word[0] = hn::ShiftRight<32>(second) ^ (word[1] ^ key[0]);
          word[1] = second;
          word[2] = hn::ShiftRight<32>(first) ^ (word[3] ^ key[1]);
          word[3] = first;
        }
      }
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) {
        uint64_t pairs[2 * kStep];
        hn::StoreInterleaved2(join(x[v][0], x[v][1]), join(x[v][2], x[v][3]), Tag<uint64_t>(),
                              pairs);
        std::memcpy(words + 4 * (block + v * kStep), pairs, sizeof(pairs));
      }
    }
  }

 private:
  using Wide = Vec<uint64_t>;
  using Narrow = Tag<uint32_t>;
  static constexpr int64_t kStep = kLanesOf<uint64_t>;
  static constexpr int64_t kVectors = 2;

  static HWY_INLINE Wide multiply(Wide x, uint32_t factor) {
    return hn::MulEven(hn::BitCast(Narrow(), x), splat(factor));
  }
  static HWY_INLINE Wide join(Wide low, Wide high) {
    const auto both =
        hn::OddEven(hn::BitCast(Narrow(), hn::ShiftLeft<32>(high)), hn::BitCast(Narrow(), low));
    return hn::BitCast(Tag<uint64_t>(), both);
  }

  Wide places_;
  Wide draw_[2];
  Wide keys_[Philox::kRounds][2];
};
#endif

// In [0, 1), from the top `kBits` of each word.
template <int kBits = 24>
HWY_INLINE FloatVec fractions(const uint32_t* words) {
  const auto top = hn::BitCast(Tag<int32_t>(), hn::ShiftRight<32 - kBits>(load(words)));
  return hn::ConvertTo(Tag<float>(), top) * splat(1.0f / static_cast<float>(1u << kBits));
}

// The Box-Muller transform: the first half of the words give radii, and the second half angles.
void make_normal(const uint32_t* words, float mean, float deviation, float* out) {
  using simd::detail::polynomial;
  constexpr int64_t kHalf = kTile / 2;
  for (int64_t i = 0; i < kHalf; i += kLanes) {
    const FloatVec positive = fractions<31>(words + i) + splat(0x1p-32f);
    const FloatVec radius = hn::Sqrt(hn::Abs(simd::log(positive) * splat(2.0f))) * splat(deviation);
    // Half of the angle is within a quarter turn, where Taylor's series are short.
    const FloatVec x =
        (fractions(words + kHalf + i) - splat(0.5f)) * splat(std::numbers::pi_v<float>);
    const FloatVec sine = x * polynomial(x * x, 1.0f, -1 / 6.0f, 1 / 120.0f, -1 / 5040.0f,
                                         1 / 362880.0f, -1 / 39916800.0f);
    const FloatVec cosine = polynomial(x * x, 1.0f, -1 / 2.0f, 1 / 24.0f, -1 / 720.0f, 1 / 40320.0f,
                                       -1 / 3628800.0f, 1 / 479001600.0f);
    store(hn::MulAdd(radius, (cosine - sine) * (cosine + sine), splat(mean)), out + i);
    store(hn::MulAdd(radius, (sine + sine) * cosine, splat(mean)), out + kHalf + i);
  }
}

// `begin` is a multiple of the tile.
void fill_random_floats(const spec::RandomFill& spec, const Philox& philox, int64_t begin,
                        int64_t end, float* output) {
  using Distribution = spec::RandomFill::Distribution;
  const auto first = static_cast<float>(spec.first.real());
  const auto second = static_cast<float>(spec.second.real());
  const float below_second = std::nextafter(second, first);
  Words source(philox, begin);
  HWY_ALIGN uint32_t words[kTile];
  HWY_ALIGN float partial_tile[kTile];
  for (int64_t start = begin; start < end; start += kTile) {
    source.make_tile(words);
    float* out = start + kTile <= end ? output + start : partial_tile;
    if (spec.distribution == Distribution::kNormal) {
      make_normal(words, first, second, out);
    } else if (spec.distribution == Distribution::kUniform) {
      for (int64_t i = 0; i < kTile; i += kLanes) {
        const FloatVec x = hn::MulAdd(fractions(words + i), splat(second - first), splat(first));
        store(hn::Min(x, splat(below_second)), out + i);
      }
    } else {
      for (int64_t i = 0; i < kTile; i += kLanes) {
        store(hn::IfThenElseZero(fractions(words + i) < splat(first), splat(second)), out + i);
      }
    }
    if (out == partial_tile) std::copy_n(partial_tile, end - start, output + start);
  }
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(fill_random_floats);

constexpr int64_t kGrain = 1 << 13;  // a multiple of the tile

void fill_wide(const spec::RandomFill& spec, const Philox& philox, int64_t begin, int64_t end,
               void* output) {
  using Distribution = spec::RandomFill::Distribution;
  const double first = spec.first.real();
  const double second = spec.second.real();
  const double below_second = std::nextafter(second, first);
  const int64_t low = spec.first.integer();
  const int64_t high = spec.second.integer();
  for (int64_t i = begin; i < end; ++i) {
    RandomStream stream(philox, i);
    if (spec.distribution == Distribution::kIntegers) {
      static_cast<int64_t*>(output)[i] = draw_integer(stream, low, high);
    } else {
      static_cast<double*>(output)[i] =
          spec.distribution == Distribution::kNormal
              ? first + second * stream.normal()
              : std::min(first + (second - first) * stream.uniform(), below_second);
    }
  }
}

std::unique_ptr<Kernel> prepare_random_fill(const spec::RandomFill& spec,
                                            const KernelRequest& /*request*/) {
  return make_kernel([spec](const KernelArguments& arguments) {
    const Philox philox = Philox::from(arguments.input<uint64_t>(0));
    parallel_for(spec.layout.size(), kGrain, [&](int64_t begin, int64_t end) {
      if (spec.layout.dtype != DType::kFloat32) {
        return fill_wide(spec, philox, begin, end, arguments.outputs[0]);
      }
      HWY_DYNAMIC_DISPATCH(fill_random_floats)(spec, philox, begin, end, arguments.output<float>());
    });
  });
}

const Registration<spec::RandomFill> kRandomFill(prepare_random_fill, any_dtype);

}  // namespace
}  // namespace glueball::cpu
#endif
