// Changes of hue, lightness and saturation, for augmenting pictures.
#pragma once

#include <cstdint>

namespace glueball::cpu {

struct HlsShift {
  float turns;       // of the hue, from 0 to 1
  float light;       // in levels
  float saturation;  // 1 is all of its range
};

// In place, on `count` pixels of bytes: red, green, blue, and with 4 `channels` an alpha.
void shift_hls(uint8_t* pixels, int64_t count, int channels, const HlsShift& shift);

}  // namespace glueball::cpu
