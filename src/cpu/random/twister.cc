#include "cpu/random/twister.h"

#include <random>

namespace glueball::cpu {
namespace {

// Guarded by `Draw::Hold`. The pages of twisters that are never used are never touched.
constinit Twister twisters[Draw::kLaneCount + 1] = {};
constinit uint64_t seedings = 0;
constinit uint32_t first_lane_seed = 0;
constinit uint32_t serial_seed = 0;

void restart(uint32_t seed, bool is_for_one_device) {
  first_lane_seed = 127 * seed;
  serial_seed = is_for_one_device ? seed : first_lane_seed;
  ++seedings;
}

}  // namespace

void Twister::seed(uint32_t value) {
  for (uint32_t i = 0; i < kWords; ++i) {
    state[i] = value;
    value = 1812433253 * (value ^ value >> 30) + i + 1;
  }
  used = kWords;
}

void seed_twisters(uint32_t seed, bool is_for_one_device) {
  const Draw::Hold hold;
  restart(seed, is_for_one_device);
}

Draw::Draw(spec::Stream stream, int64_t count)
    : is_serial_(stream == spec::Stream::kSerial), count_(count) {
  constexpr int64_t kUsualRun = 64;
  const int64_t elements = std::max<int64_t>(count, 1);
  const int64_t runs = is_serial_ ? 1 : std::min(divide_up(elements, kUsualRun), kLaneCount);
  run_length_ = divide_up(elements, runs);
  if (seedings == 0) restart(std::random_device()(), false);
}

Twister& Draw::twister(int64_t number) {
  Twister& found = twisters[number];
  if (found.seeding != seedings) {
    found.seed(number == kSerial ? serial_seed : first_lane_seed + static_cast<uint32_t>(number));
    found.seeding = seedings;
  }
  // All the lanes together overflow the second-level cache. Another thread may own the next one, so
  // its place is guessed: lanes mostly advance together.
  if (number + 1 < kLaneCount) {
    const Twister& next = twisters[number + 1];
    __builtin_prefetch(&next.used);
    for (int i = 0; i <= 64; i += 16)
      __builtin_prefetch(&next.state[(found.used + i) % Twister::kWords]);
  }
  return found;
}

}  // namespace glueball::cpu
