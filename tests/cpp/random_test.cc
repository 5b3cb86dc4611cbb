#include "primitives/random.h"

#include <gtest/gtest.h>

#include <random>

#include "core/scalar/philox.h"
#include "cpu/random/distributions.h"
#include "primitives/copies.h"
#include "primitives/dropout.h"
#include "primitives/random_state.h"
#include "simd_targets.h"

namespace glueball {
namespace {

using Words = std::array<uint32_t, 4>;

constexpr int64_t kRaggedCount = 20'011;  // several tasks, and a partial tile

TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_EQ((Philox{0, 0}.block(0)), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ((Philox{UINT64_MAX, UINT64_MAX}.block(UINT64_MAX)),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
}

// The standard fixes the words of std::mt19937, though not its distributions.
std::vector<uint32_t> words_of_lanes(uint32_t seed, int64_t count) {
  const int64_t run = divide_up(count, std::min<int64_t>(divide_up(count, 64), 1024));
  std::vector<uint32_t> words;
  std::mt19937 lane;
  for (int64_t i = 0; i < count; ++i) {
    if (i % run == 0) lane.seed(127 * seed + i / run);
    words.push_back(lane());
  }
  return words;
}

TEST(Twisters, GiveUniformSamplesAndMasksOnEveryTarget) {
  for (const int64_t count : {int64_t{5}, kRaggedCount, 70 * kRaggedCount}) {
    const std::vector<uint32_t> words = words_of_lanes(9, count);
    on_every_simd_target([&] {
      seed_random(9);
      const auto uniform = random_uniform({count}, DType::kFloat32, Device()).to_vector<float>();
      seed_random(9);
      const Array data = arange(1, 1, count, DType::kFloat32, {});
      const auto dropped = dropout(data, 0.75).to_vector<float>();
      int64_t faults = 0;
      for (int64_t i = 0; i < count; ++i) {
        faults += uniform[i] != cpu::fraction_of(words[i]);
        faults += dropped[i] != static_cast<float>(uniform[i] <= 0.25f ? 4 * (i + 1) : 0);
      }
      EXPECT_EQ(faults, 0) << count;
    });
  }
}

TEST(Twisters, GiveThePlainPolarSamplesOnEveryTarget) {
  on_every_simd_target([] {
    for (const bool uses_both : {false, true}) {
      cpu::Twister tuned{};
      tuned.seed(4);
      cpu::Twister plain = tuned;
      std::vector<float> samples(kRaggedCount);
      cpu::draw_normals(tuned, kRaggedCount, uses_both, 0, 1, samples.data());
      for (int64_t i = 0; i < kRaggedCount;) {
        const auto [first, second] = cpu::normal_pair<float>(plain);
        ASSERT_NEAR(samples[i++], first, 1e-5) << i;
        if (!uses_both || i == kRaggedCount) continue;
        ASSERT_NEAR(samples[i++], second, 1e-5) << i;
      }
      EXPECT_EQ(tuned.word(), plain.word());
    }
  });
}

}  // namespace
}  // namespace glueball
