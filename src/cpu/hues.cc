#include "cpu/hues.h"

#include <algorithm>

#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/hues.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

using ByteTag = hn::Rebind<uint8_t, Tag<float>>;
using Bytes = hn::Vec<ByteTag>;

HWY_INLINE FloatVec widened(Bytes bytes) {
  return hn::ConvertTo(Tag<float>(), hn::PromoteTo(Tag<int32_t>(), bytes));
}

HWY_INLINE void shift_vector(uint8_t* pixels, int channels, const HlsShift& shift) {
  Bytes r, g, b, alpha = hn::Zero(ByteTag());
  channels == 3 ? hn::LoadInterleaved3(ByteTag(), pixels, r, g, b)
                : hn::LoadInterleaved4(ByteTag(), pixels, r, g, b, alpha);
  const FloatVec red = widened(r), green = widened(g), blue = widened(b);
  const FloatVec zero = splat(0.0f), one = splat(1.0f), white = splat(255.0f);
  const FloatVec high = hn::Max(hn::Max(red, green), blue);
  const FloatVec low = hn::Min(hn::Min(red, green), blue);
  const FloatVec chroma = high - low;
  const FloatVec sixths =
      hn::IfThenElse(high == red, green - blue,
                     hn::IfThenElse(high == green, blue - red + splat(2.0f) * chroma,
                                    red - green + splat(4.0f) * chroma));
  const FloatVec turns = sixths / (splat(6.0f) * hn::Max(chroma, one)) + splat(shift.turns);
  const FloatVec room = hn::Max(white - hn::Abs(high + low - white), one);
  const FloatVec middle = clamp(splat(0.5f) * (high + low) + splat(shift.light), zero, white);
  const FloatVec reach =
      clamp(chroma / room + splat(shift.saturation), zero, one) * hn::Min(middle, white - middle);
  // A channel is highest within a sixth of a turn of its own hue, and lowest beyond a third.
  const auto level = [&](float own_hue) HWY_ATTR {
    const FloatVec away = turns - splat(own_hue);
    const FloatVec distance = hn::Abs(away - hn::Round(away));
    const FloatVec side = clamp(splat(3.0f) - splat(12.0f) * distance, splat(-1.0f), one);
    return hn::DemoteTo(ByteTag(), hn::NearestInt(hn::MulAdd(reach, side, middle)));
  };
  r = level(0);
  g = level(1 / 3.0f);
  b = level(2 / 3.0f);
  channels == 3 ? hn::StoreInterleaved3(r, g, b, ByteTag(), pixels)
                : hn::StoreInterleaved4(r, g, b, alpha, ByteTag(), pixels);
}

void shift_pixels(uint8_t* pixels, int64_t count, int channels, const HlsShift& shift) {
  for (; count >= kLanes; count -= kLanes, pixels += kLanes * channels) {
    shift_vector(pixels, channels, shift);
  }
  if (count == 0) return;
  uint8_t rest[4 * kLanes] = {};
  std::copy_n(pixels, count * channels, rest);
  shift_vector(rest, channels, shift);
  std::copy_n(rest, count * channels, pixels);
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(shift_pixels);

void shift_hls(uint8_t* pixels, int64_t count, int channels, const HlsShift& shift) {
  HWY_DYNAMIC_DISPATCH(shift_pixels)(pixels, count, channels, shift);
}

}  // namespace glueball::cpu
#endif
