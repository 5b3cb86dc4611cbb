// Affine warps. As in OpenCV, positions have 10 binary places, of which 5 choose the weights.
#include <algorithm>
#include <cmath>
#include <vector>

#include "core/check.h"
#include "core/scalar/interpolation.h"
#include "data/pictures/picture.h"

namespace glueball {
namespace {

constexpr int kPlaces = 10;
constexpr int kPhaseBits = 5;
constexpr int kPhases = 1 << kPhaseBits;

// Where the pixels of a window lie along one axis of the picture, in steps of a phase.
class Positions {
 public:
  Positions(double per_column, double per_row, double origin, const Window& window, bool snaps)
      : mask_(snaps ? -kPhases : -1) {
    const auto fixed = [](double position) { return std::llrint(position * (1 << kPlaces)); };
    const int64_t half_step = 1 << (kPlaces - 1 - (snaps ? 0 : kPhaseBits));
    for (int64_t x = 0; x < window.size.width; ++x) {
      by_column_.push_back(fixed(per_column * (window.left + x)));
    }
    for (int64_t y = 0; y < window.size.height; ++y) {
      by_row_.push_back(fixed(per_row * (window.top + y) + origin) + half_step);
    }
  }

  int64_t at(int64_t x, int64_t y) const {
    return (by_column_[x] + by_row_[y]) >> (kPlaces - kPhaseBits) & mask_;
  }

 private:
  int64_t mask_;
  std::vector<int64_t> by_column_;
  std::vector<int64_t> by_row_;
};

// Any filter at any position.
class Sampler {
 public:
  Sampler(const Picture& picture, int taps, uint8_t fill)
      : picture_(picture), taps_(taps), fill_(fill) {
    for (int phase = 0; phase < kPhases; ++phase) {
      float total = 0;
      for (int tap = 0; tap < taps; ++tap) {
        const double distance = tap - taps_before() - static_cast<double>(phase) / kPhases;
        total += weights_[phase][tap] = taps == 2   ? 1 - std::abs(distance)
                                        : taps == 4 ? cubic_weight(distance)
                                                    : lanczos_weight(distance);
      }
      for (float& weight : weights_[phase]) weight /= total;
    }
  }

  void sample(int64_t x, int64_t y, uint8_t* target) const {
    const int channels = picture_.channels();
    const int64_t left = (x >> kPhaseBits) - taps_before(), top = (y >> kPhaseBits) - taps_before();
    const int64_t right = std::min(left + taps_, picture_.size().width);
    const int64_t bottom = std::min(top + taps_, picture_.size().height);
    float above_fill[4] = {};
    for (int64_t row = std::max<int64_t>(top, 0); row < bottom; ++row) {
      for (int64_t column = std::max<int64_t>(left, 0); column < right; ++column) {
        const float weight =
            weights_[y & (kPhases - 1)][row - top] * weights_[x & (kPhases - 1)][column - left];
        const uint8_t* pixel = picture_.row(row) + column * channels;
        for (int c = 0; c < channels; ++c) above_fill[c] += weight * (pixel[c] - fill_);
      }
    }
    for (int c = 0; c < channels; ++c) target[c] = to_byte(above_fill[c] + fill_);
  }

 private:
  int taps_before() const { return taps_ / 2 - 1; }

  const Picture& picture_;
  int taps_;
  uint8_t fill_;
  float weights_[kPhases][8] = {};
};

// The usual case, two taps each way and all inside, is done here in integers.
template <int kChannels>
void fill_rows(const Picture& picture, const Positions& xs, const Positions& ys, int taps,
               uint8_t fill, const Picture& result) {
  const Sampler sampler(picture, taps, fill);
  const uint64_t last_column = taps == 2 ? picture.size().width - 1 : 0;
  const uint64_t last_row = picture.size().height - 1;
  const uint8_t* first = picture.row(0);
  const int64_t stride = last_row > 0 ? picture.row(1) - first : 0, width = result.size().width;
  for (int64_t row = 0; row < result.size().height; ++row) {
    uint8_t* __restrict target = result.row(row);
    for (int64_t column = 0; column < width; ++column, target += kChannels) {
      const int64_t x = xs.at(column, row), y = ys.at(column, row);
      const uint64_t left = x >> kPhaseBits, top = y >> kPhaseBits;
      if (left >= last_column || top >= last_row) {
        sampler.sample(x, y, target);
        continue;
      }
      const uint8_t* upper = first + top * stride + left * kChannels;
      const int across = x & (kPhases - 1), down = y & (kPhases - 1);
      const auto blend = [](int from, int to, int phase) {
        return from * kPhases + (to - from) * phase;
      };
#pragma GCC unroll 4
      for (int c = 0; c < kChannels; ++c) {
        const int sum =
            blend(blend(upper[c], upper[kChannels + c], across),
                  blend(upper[stride + c], upper[stride + kChannels + c], across), down);
        target[c] = (sum + kPhases * kPhases / 2) >> 2 * kPhaseBits;
      }
    }
  }
}

}  // namespace

Picture warped(const Picture& picture, const Warp& warp, const Window& window,
               ImageInterpolation method, uint8_t fill) {
  const std::array<double, 4>& m = warp.matrix;
  const double determinant = m[0] * m[3] - m[1] * m[2];
  const double a = m[3] / determinant, b = -m[1] / determinant;
  const double c = -m[2] / determinant, d = m[0] / determinant;
  constexpr double kMostShrinking = 1e6;  // so that positions fit in 64 bits
  require(std::abs(a) + std::abs(b) + std::abs(c) + std::abs(d) < kMostShrinking,
          "the random scale and aspect ratio leave nothing of the picture");

  using enum ImageInterpolation;
  Picture result(window.size, picture.channels());
  const auto [width, height] = picture.size();
  const bool snaps = method == kNearest;
  const Positions xs(a, b, (width - a * warp.width - b * warp.height) / 2, window, snaps);
  const Positions ys(c, d, (height - c * warp.width - d * warp.height) / 2, window, snaps);
  const int channels = picture.channels(), taps = method == kCubic ? 4 : method == kLanczos ? 8 : 2;
  const auto fill_result = channels == 1   ? fill_rows<1>
                           : channels == 3 ? fill_rows<3>
                                           : fill_rows<4>;
  fill_result(picture, xs, ys, taps, fill, result);
  return result;
}

}  // namespace glueball
