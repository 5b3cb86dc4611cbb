#include <algorithm>
#include <cmath>

#include "core/scalar/interpolation.h"
#include "cpu/hues.h"
#include "data/pictures/picture.h"

namespace glueball {
namespace {

template <class Visit>
void for_each_pixel(const Picture& picture, const Visit& visit) {
  const int channels = picture.channels();
  for (int64_t y = 0; y < picture.size().height; ++y) {
    uint8_t* const end = picture.row(y) + picture.row_bytes();
    for (uint8_t* pixel = picture.row(y); pixel != end; pixel += channels) visit(pixel);
  }
}

bool is_grey(const Picture& picture) { return picture.channels() < 3; }

}  // namespace

void rescale(const Picture& picture, double gain, const std::array<double, 3>& offsets) {
  uint8_t levels[3][256];
  for (int c = 0; c < 3; ++c) {
    for (int level = 0; level < 256; ++level) levels[c][level] = to_byte(level * gain + offsets[c]);
  }
  if (is_grey(picture)) return for_each_pixel(picture, [&](uint8_t* p) { *p = levels[0][*p]; });
  for_each_pixel(picture, [&](uint8_t* rgb) {
    rgb[0] = levels[0][rgb[0]];
    rgb[1] = levels[1][rgb[1]];
    rgb[2] = levels[2][rgb[2]];
  });
}

double mean_grey(const Picture& picture) {
  int64_t total = 0;
  const bool has_colour = !is_grey(picture);
  for_each_pixel(picture, [&](uint8_t* pixel) { total += has_colour ? grey_of(pixel) : *pixel; });
  return static_cast<double>(total) / (picture.size().width * picture.size().height);
}

void saturate(const Picture& picture, double gain) {
  if (is_grey(picture)) return;
  // By how far a level lies from its grey, and then by where that leaves it.
  constexpr int kMost = 255;
  int16_t distances[2 * kMost + 1];
  uint8_t clipped[3 * kMost + 1];
  for (int i = -kMost; i <= kMost; ++i) {
    distances[i + kMost] = std::lround(std::clamp<double>(i * gain, -kMost, kMost)) + kMost;
  }
  for (int i = -kMost; i <= 2 * kMost; ++i) clipped[i + kMost] = std::clamp(i, 0, kMost);
  for_each_pixel(picture, [&](uint8_t* rgb) {
    const int grey = grey_of(rgb);
    const auto moved = [&](int level) { return clipped[grey + distances[level - grey + kMost]]; };
    rgb[0] = moved(rgb[0]);
    rgb[1] = moved(rgb[1]);
    rgb[2] = moved(rgb[2]);
  });
}

void shift_hls(const Picture& picture, double hue, double light, double saturation) {
  if (hue == 0 && light == 0 && saturation == 0) return;
  if (is_grey(picture)) return rescale(picture, 1, {light, light, light});
  const cpu::HlsShift shift = {static_cast<float>(hue / 180 - std::floor(hue / 180)),
                               static_cast<float>(light), static_cast<float>(saturation / 255)};
  for (int64_t y = 0; y < picture.size().height; ++y) {
    cpu::shift_hls(picture.row(y), picture.size().width, picture.channels(), shift);
  }
}

}  // namespace glueball
