#include "primitives/random.h"

#include <gtest/gtest.h>

#include "core/scalar/philox.h"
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

// Returns the generator that the next draw will use.
Philox restart() {
  seed_random(0x0123456789abcdef);
  const RandomKey key = draw_random_key({});
  seed_random(0x0123456789abcdef);
  return Philox::from(key.data());
}

uint32_t word(const Philox& philox, int64_t index) { return philox.block(index / 4)[index % 4]; }
double fraction(const Philox& philox, int64_t index) {
  return (word(philox, index) >> 8) * 0x1p-24;
}

TEST(Samplers, ReadTheSameWordsOnEveryTarget) {
  on_every_simd_target([] {
    const Philox philox = restart();
    const auto uniform = random_uniform({kRaggedCount}, DType::kFloat32, {}).to_vector<float>();
    restart();
    const Layout layout = Layout::row_major({kRaggedCount}, DType::kFloat32);
    const auto mask = random_mask(layout, {}, 0.25, 4).to_vector<float>();
    for (int64_t i = 0; i < kRaggedCount; ++i) {
      ASSERT_EQ(uniform[i], fraction(philox, i)) << i;
      ASSERT_EQ(mask[i], uniform[i] < 0.25 ? 4 : 0) << i;
    }
  });
}

TEST(Samplers, FollowBoxAndMullerOnEveryTarget) {
  on_every_simd_target([] {
    const Philox philox = restart();
    const auto normal = random_normal({kRaggedCount}, DType::kFloat32, {}).to_vector<float>();
    constexpr int64_t kPartnerDistance = 32;
    for (int64_t i = 0; i < kRaggedCount; ++i) {
      const int64_t first = i & ~kPartnerDistance;
      const double radius = std::sqrt(-2 * std::log(((word(philox, first) >> 1) + 0.5) * 0x1p-31));
      const double angle =
          2 * std::numbers::pi * (fraction(philox, first + kPartnerDistance) - 0.5);
      ASSERT_NEAR(normal[i], radius * (i == first ? std::cos(angle) : std::sin(angle)), 2e-5) << i;
    }
  });
}

}  // namespace
}  // namespace glueball
