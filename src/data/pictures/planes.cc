#include "data/pictures/planes.h"

#include <algorithm>
#include <cmath>

namespace glueball {

PlaneWriter::PlaneWriter(Settings& settings, const Shape& shape, DType dtype, bool draws_contrast)
    : size_{shape[2], shape[1]},
      channels_(static_cast<int>(shape[0])),
      dtype_(dtype == DType::kUInt8 || dtype == DType::kInt8 ? dtype : DType::kFloat32) {
  const double scale = settings.get("scale", 1.0);
  for (int c = 0; c < 4; ++c) {
    const std::string channel(1, "rgba"[c]);
    const double deviation = settings.get("std_" + channel, 1.0);
    means_[c] = settings.get("mean_" + channel, 0.0);
    gains_[c] = deviation > 0 ? scale / deviation : scale;
  }
  if (!draws_contrast) return;
  contrast_spread_ = settings.get("max_random_contrast", 0.0);
  illumination_spread_ = settings.get("max_random_illumination", 0.0);
}

// `convert(level, mean, channel)` gives an element.
template <class T, class Convert>
void PlaneWriter::write_as(const Example& example, T* planes, const Convert& convert) const {
  const Picture& picture = example.picture;
  const auto [width, height] = picture.size();
  const int64_t plane = size_.width * size_.height, channels = channels_;
  const int64_t step = example.needs_mirroring ? -1 : 1, first = step < 0 ? width - 1 : 0;
  if (picture.size() != size_) std::fill_n(planes, channels * plane, T{0});
  for (int c = 0; c < channels; ++c) {
    T converted[256];
    for (int level = 0; level < 256; ++level) converted[level] = convert(level, means_[c], c);
    for (int64_t y = 0; y < height; ++y) {
      const uint8_t* levels = picture.row(y) + c;
      const int64_t start = c * plane + y * size_.width;
      T* __restrict target = planes + start + first;
      if (mean_picture_.empty()) {
#pragma GCC unroll 4
        for (int64_t x = 0; x < width; ++x) target[x * step] = converted[levels[x * channels]];
      } else {
        const float* means = &mean_picture_[start];
        for (int64_t x = 0; x < width; ++x) {
          target[x * step] = convert(levels[x * channels], means[x], c);
        }
      }
    }
  }
}

void PlaneWriter::write(const Example& example, Draws& draws, void* batch, int64_t slot) const {
  const int64_t start = slot * channels_ * size_.width * size_.height;
  if (dtype_ == DType::kUInt8) {
    return write_as(example, static_cast<uint8_t*>(batch) + start,
                    [](int level, float, int) { return static_cast<uint8_t>(level); });
  }
  if (dtype_ == DType::kInt8) {
    return write_as(example, static_cast<int8_t*>(batch) + start, [](int level, float mean, int) {
      return static_cast<int8_t>(std::min(std::max(-128.0f, level - std::round(mean)), 127.0f));
    });
  }
  const auto contrast = static_cast<float>(1 + draws.within(contrast_spread_));
  const auto illumination = static_cast<float>(draws.within(illumination_spread_));
  write_as(example, static_cast<float*>(batch) + start,
           [contrast, illumination, gains = gains_](int level, float mean, int c) {
             return ((level - mean) * contrast + illumination) * gains[c];
           });
}

}  // namespace glueball
